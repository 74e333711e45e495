ui:
  kind:
    train: 训练
  race:
    running: 竞赛第 {round} 轮（共 {rounds} 轮），还剩 {count} 个候选。
    won: '{settings} 在 {count} 个候选中胜出。评选用的 {rows:,} 行不参与最终评分。'
    close: '{settings} 在 {count} 个候选中胜出，但领先幅度在噪声范围内。评选用的 {rows:,} 行不参与最终评分。'
    alone: 时间内没有可比较的第二个候选，因此直接训练，未进行竞赛。
    defaults: 给定的设置
    after: '训练到 1/{parts}'
    whole: 完整训练
    winner: 胜出
    failed: 失败
    about: 每个数字是候选在评选用的行上的评分，越高越好。胜出者随后重新完整训练，这些行也用于训练。
  slurm:
    waiting: Slurm 作业 {id} 在队列中排第 {place} 位（{reason}）。
    job: Slurm 作业 {id}：{state} {reason}
fields:
  train:
    model:
      title: 基座模型
      help: 模型库名称、文件夹、工作区中的模型，或要继续训练的适配器。
    preset:
      title: 训练强度
      help: 决定轮数和秩，除非你另行设置。timed 按时间预算决定。
    time_budget:
      title: 分钟数
      help: 在这段时间内让尽可能多的设置竞赛，最后得到检查过的最佳模型。选“限时内最佳”（timed）时默认为 15。
    deploy:
      title: 完成后合并并部署
      help: 上一步通过检查后，才会开始下一步。
    replay:
      title: 回放比例
      help: 用于防止遗忘：混入基座模型自己对通用问题的回答，这里填它们占全部行的比例，例如 0.2。
    score:
      title: 任务得分
      help: 在留出数据上计算。默认按答案的形式选择，前提是耗时不超过训练的十分之一。
    epochs:
      title: 轮数
      help: 遍历数据的次数。
    max_steps:
      title: 步数
      help: 恰好训练这么多步，不论轮数。
    batch_size:
      title: 批大小
      help: 每个优化步使用的行数。
    gradient_accumulation:
      title: 梯度累积
      help: 把每个批次分成这么多份。默认按内存自动决定。
    learning_rate:
      title: 学习率
      help: 默认根据模型宽度、权重大小和批大小确定。
    schedule:
      title: 学习率调度
      help: 预热之后学习率如何下降。
    warmup_fraction:
      title: 预热比例
      help: 学习率上升阶段占总步数的比例。
    weight_decay:
      title: 权重衰减
      help: AdamW 把权重拉向零的力度。
    max_grad_norm:
      title: 梯度裁剪
      help: 梯度范数的上限；0 表示关闭。
    lora_rank:
      title: LoRA 秩
      help: 适配器的容量。
    lora_alpha:
      title: LoRA 缩放系数
      help: 即 alpha，默认为 32，与秩无关。
    lora_dropout:
      title: LoRA 丢弃率
      help: 作用于适配器输入的 dropout。
    lora_targets:
      title: LoRA 目标层
      help: 用逗号分隔的层名，例如 q_proj,v_proj 或 experts。默认为所有线性层和专家。
    precision:
      title: 精度
      help: NVIDIA 显卡上默认 16 位，其他设备默认 float32；支持 bfloat16 的 CPU 会用它做矩阵乘法。
    activation_checkpointing:
      title: 激活重计算
      help: 更省内存，但每步更慢。“按需”只重计算放不下的层，内存不足时默认如此。
    eval_steps:
      title: 验证间隔
      help: 每隔多少步计算一次留出损失。
    save_steps:
      title: 保存间隔
      help: 每隔多少步保存一个可恢复的检查点。
    pass_tokens:
      title: 单次词元数
      help: 一次通过模型的词元上限。
    padded_batches:
      title: 使用填充批次
      help: 完整计算每一行，而不是把相同的开头只算一次。
    beta:
      title: 偏好强度
      help: 用于 DPO 和 KTO。越大越贴近起点。
    method:
      title: 训练方法
      help: LoRA 适配器、它的两种变体，或对语言模型做全量微调。
    quantize:
      title: 4 位加载
      help: 即 QLoRA。默认仅在显存放不下时使用。
    processes:
      title: 进程数
      help: 每台机器上的进程数。默认每个设备一个。
    sharding:
      title: 分片
      help: fsdp 把每层切开；layers 把各层分给各卡。默认仅在显存不足时使用。
    nodes:
      title: 机器数
      help: 每台机器运行同一条命令，只有序号不同。
    node_rank:
      title: 本机序号
      help: 从 0 开始。结果保存在 0 号机器上。
    rendezvous:
      title: 会合地址
      help: 0 号机器的 主机:端口，须每台机器都能访问。
    keep_checkpoints:
      title: 保留检查点数
      help: 保留最近的几个，每个都可合并或对话。
    keep_best:
      title: 保留最佳
      help: 以留出损失最低的检查点作为结果；如果指定了任务得分或按奖励训练，则取得分最高的。
    patience:
      title: 提前停止
      help: 连续这么多次评估没有更好就停止，并保留最佳。
    sweep:
      title: 参数扫描
      help: 例如 learning_rate=1e-4,3e-4 或 model=A,B。每种组合参加竞赛，胜出者成为最终模型。
    report_to:
      title: 同时记录到
      help: TensorBoard 文件写入任务文件夹；Weights & Biases 使用其自己的登录。
    teacher:
      title: 蒸馏用的教师模型
      help: 用于蒸馏：分词器相同的模型，通常更大。
    reward:
      title: 奖励
      help: 用于 GRPO，每行一个：指标名、regex:正则、length:词元数、judge 或 文件.py。写成 0.5*名称 可以设置权重。
    group_size:
      title: 每组回答数
      help: 对每个提示采样多少个回答。
    max_reply_tokens:
      title: 回答长度上限
      help: 以词元计，更长的回答会被截断。
    reward_timeout:
      title: 奖励的时限
      help: 一个奖励处理一组回答最多可用的秒数。
    judge_url:
      title: 评审模型网址
      help: 兼容 OpenAI 的接口。数据和回答会发送给它。
    judge_model:
      title: 评审模型名称
      help: 该网址有多个模型时必须填写。
    learning_rate_factor:
      title: 学习率倍数
      help: 默认学习率要乘以这个数。
    slurm_partition:
      title: Slurm 分区
      help: 通过 sbatch 在该分区上训练。
    slurm_gpus:
      title: 每个节点的 GPU 数
      help: 用于 Slurm。填 0 表示用节点的 CPU 训练。
    slurm_time:
      title: Slurm 时间上限
      help: 例如 4:00:00。到达上限的任务会重新提交并继续训练。
    slurm_flags:
      title: sbatch 参数
      help: 例如 --account=lab --mem=64G。
