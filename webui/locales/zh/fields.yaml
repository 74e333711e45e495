common:
  data:
    title: 数据
    help: 表格、JSON 或文本文件，zip，文件夹，或模型库中的数据集 ID。
  prompt_column:
    title: 问题列
    help: 仅在列名不明确时需要。
  answer_column:
    title: 答案列
    help: 仅在列名不明确时需要。
  skip_bad_rows:
    title: 跳过问题行
    help: 即使超过五分之一的行无法使用，也继续训练。
  devices:
    title: 设备
    help: cuda:0、mps、cpu，或多个如 cuda:0,cuda:1。默认选最空闲的。
  trust_remote_code:
    title: 运行模型自带的代码
    help: 有些模型附带 Python 代码。请仅在信任作者时允许。
  name:
    title: 名称
    help: 结果的名称。
  base:
    title: 基座模型
    help: 默认使用训练该适配器时的基座。
  system:
    title: 系统提示词
    help: 用于所有没有自带系统提示词的行。
  plain_template:
    title: 简单模板
    help: '用 User:/Assistant: 模板代替模型自带的模板。适用于未经指令微调的模型。'
  max_length:
    title: 长度上限
    help: 超过这么多词元的行会被截断。默认最多 4,096。
  eval_fraction:
    title: 验证集比例
    help: 不参与训练的行，最多 500 行。
  seed:
    title: 随机种子
    help: 固定抽样、划分、顺序和初始权重。
  model:
    title: 基座模型
    help: 按该模型的模板显示数据。
  data_part:
    title: 读取哪一部分
    help: 有多个时，指定工作表、文件夹或 zip 中的文件，或 dataset_info.json 的条目。
  raw_text:
    title: 纯文本
    help: 不套用对话模板，直接学习文本（或问题列）。
  encoding:
    title: 编码
    help: 如 gbk 或 big5。默认根据内容判断。
  data_rows:
    title: 取用行数
    help: 行数（如 1000）或倍数（如 0.5x、2x）。
  mix:
    title: 更多数据
    help: 其他数据，每个写作 来源、来源#1000、来源#2x 或 来源::部分。
  identity_name:
    title: 模型的名字
    help: 添加一些行，教模型记住这个名字。
  identity_author:
    title: 模型的作者
    help: 模型应当说自己由谁开发。
  identity_name_zh:
    title: 中文名字
    help: 默认与上面的名字相同。
  identity_author_zh:
    title: 中文作者
    help: 默认与上面的作者相同。
  identity_rows:
    title: 身份数据行数
    help: 默认为其他数据的十分之一，介于 100 到 1,000。
  eval_data:
    title: 验证数据
    help: 从这份数据取验证集，而不是按比例划分。
  objective:
    title: 学习方式
    help: sft：学习回答。dpo：学习一好一差的成对回答。kto：学习标了好坏的回答。
  add_tokens:
    title: 新增词元
    help: 每个词或标记成为一个词元，并参与训练。
  whole_images:
    title: 整图输入
    help: 不把图片切块。快得多，但小字会看不清。
  source:
    title: 模型下载来源
    help: “离线”只使用本机已有的模型。
  mirror:
    title: 镜像
    help: Hugging Face 镜像的地址。你的令牌也会发送给它。
  dataset:
    title: 数据集
    help: 纠正后的回答会添加到这个文件。
train:
  model:
    title: 基座模型
    help: 模型库名称、文件夹、工作区中的模型，或要继续训练的适配器。
  preset:
    title: 训练强度
    help: 决定轮数和秩，除非你另行设置。
  deploy:
    title: 完成后合并并部署
    help: 上一步通过检查后，才会开始下一步。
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
    help: 默认根据模型宽度确定。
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
    help: 即 alpha，默认为秩的两倍。
  lora_dropout:
    title: LoRA 丢弃率
    help: 作用于适配器输入的 dropout。
  lora_targets:
    title: LoRA 目标层
    help: 用逗号分隔的层名，例如 q_proj,v_proj 或 experts。默认为所有线性层和专家。
  precision:
    title: 精度
    help: NVIDIA 显卡上默认 16 位，其他设备默认 float32。
  activation_checkpointing:
    title: 激活重计算
    help: 更省内存，但每步更慢。默认仅在内存不足时开启。
  eval_steps:
    title: 验证间隔
    help: 每隔多少步计算一次验证损失。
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
    help: 以验证损失最低的检查点作为结果。
  patience:
    title: 提前停止
    help: 验证损失连续这么多次评估未下降就停止，并保留最佳。
  sweep:
    title: 参数扫描
    help: 例如 learning_rate=1e-4,3e-4 或 lora_rank=8,32，每种组合训练一次。
  report_to:
    title: 同时记录到
    help: TensorBoard 文件写入任务文件夹；Weights & Biases 使用其自己的登录。
merge:
  adapter:
    title: 适配器
    help: 训练结果，或任意 PEFT 文件夹。
  dtype:
    title: 精度
    help: 默认与基座相同；若会损失微调效果，则自动提高。
  original_weights:
    title: 合并进原始权重
    help: 用于 QLoRA：不合并进训练时所用的 4 位权重。
  weight:
    title: 权重
    help: 适配器的强度。
  combine:
    title: 更多适配器
    help: 同一基座上要叠加的其他适配器，写成 适配器 或 适配器#0.5。
deploy:
  model:
    title: 模型
    help: 合并后的模型、适配器、文件夹或模型库 ID。
  name:
    title: API 名称
    help: 客户端请求时使用的名称。默认与模型同名。
  engine:
    title: 引擎
    help: 默认在 NVIDIA 显卡上用 vLLM，GGUF 用 llama.cpp，其余用内置引擎。
  port:
    title: 端口
    help: 网关的端口。默认沿用上次的端口。
  force:
    title: 检查未通过也发布
    help: 未通过的结论会一直显示。
  adapters:
    title: 更多适配器
    help: 同一基座上的其他适配器，各自以自己的名称提供服务。
  max_length:
    title: 上下文长度
    help: 一次请求的词元上限。默认取放得下的最大值。
  max_requests:
    title: 并发请求数
    help: 超出的请求会收到 429。默认 64，vLLM 为 512。
  engine_flags:
    title: 引擎参数
    help: 传给 vLLM 或 llama-server 的额外参数，优先于自动生成的参数。
  image_hosts:
    title: 图片主机
    help: 允许抓取其图片网址的主机。默认只接受 data URL。
verify:
  target:
    title: 模型或地址
    help: 工作区中的模型、文件夹，或以 /v1 结尾的地址。
  adapter:
    title: 适配器
    help: 模型没有参考记录时，用来对照的适配器。
  served_name:
    title: API 名称
    help: 向该地址请求的模型。默认为它列出的第一个。
  data:
    title: 数据
    help: 适配器没有参考记录时，用来对比的问题。
chat:
  model:
    title: 模型
    help: 部署、合并后的模型、适配器、文件夹或模型库 ID。
export:
  model:
    title: 模型
    help: 合并后的模型、适配器、文件夹或模型库 ID。
  format:
    title: 格式
    help: gguf 用于 llama.cpp 和 Ollama，onnx 用于 ONNX Runtime，fp8 和 int4 用于 vLLM。
  quant:
    title: GGUF 量化
    help: 默认 q8_0。选择 all 会导出三种，便于比较。
  data:
    title: 校准数据
    help: 用于 fp8 和 int4。默认使用训练数据。
eval:
  model:
    title: 模型
    help: 模型、适配器、部署，或以 /v1 结尾的网址。
  data:
    title: 数据
    help: 带答案的问题。默认使用训练时的验证数据。
  limit:
    title: 行数
    help: 只评测开头的这么多行。
  system:
    title: 系统提示词
    help: 默认使用训练时的系统提示词。
  base:
    title: 对比对象
    help: 默认是训练所用的基座模型。
  metric:
    title: 主要指标
    help: 默认按答案的形式选择。
  max_tokens:
    title: 回答长度上限
    help: 默认按每条标准答案的长度确定。
  judge_url:
    title: 评审模型网址
    help: 兼容 OpenAI 的接口。数据和回答会发送给它。
  judge_model:
    title: 评审模型名称
    help: 默认是该网址的第一个模型。
  served_name:
    title: 接口中的名称
    help: 向网址请求的模型名。默认是它的第一个。
publish:
  model:
    title: 模型
    help: 适配器、合并后的模型或导出结果。
  repo:
    title: 仓库
    help: 模型库上的 所有者/名称。
  public:
    title: 公开
    help: 默认只有你能看到。
  with_reference:
    title: 附带参照
    help: 让别人也能检查它。参照和系统提示词会引用你的数据。
