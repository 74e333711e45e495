no_template:
  any:
    message: '{model} 没有对话模板，因此使用简单的“User: / Assistant:”模板。'
    fix: 该模板会随结果一起保存。使用指令模型所需的数据更少。
model_unsupported:
  mlx:
    message: '{adapter} 是 MLX 适配器，而 Tuneproof 加载的是 PEFT 适配器。'
    fix: 请先用 mlx_lm.fuse 把它做成完整模型，再选择该模型。
  not_peft:
    message: '{adapter} 的 adapter_config.json 中没有 peft_type，说明它不是 PEFT 保存的。'
    fix: 请用训练它的工具合并，再选择合并后的模型。
  classifier:
    message: '{adapter} 是分类器的适配器（{task}）。它的输出头给出的是分数，不生成文本。'
    fix: 请选择为生成文本而训练的适配器。
  start:
    message: '{adapter} 的初始化（{start}）以随机或依赖数据的方式改动了基座权重，无法从基座重建。'
    fix: 请在训练时用 PEFT 的 path_initial_model_for_weight_conversion 把它重新保存为普通的 LoRA。
  any:
    message: '{model} 的类型是“{type}”，不是因果语言模型。'
    fix: 请选择文本生成模型。
  template:
    message: 此模型的对话模板不会写出回答。
    fix: 请勾选“简单模板”，或换一个模型。
  distil_images:
    message: "带图片的数据不能用于蒸馏。"
    fix: "请让教师模型写出答案，再用它们训练。"
    button: "让它写出答案"
  packed_experts:
    message: '{type} 模型的专家在 Tuneproof 的 4 位层中算出的结果与其自身的层不一致。'
    fix: '请用 --quantize none 训练。'
remote_code:
  any:
    message: 该模型需要运行其文件夹中自带的 Python 代码。
    fix: 请仅在信任作者时允许。
    button: 允许并运行
merge_unsupported:
  option:
    message: 该适配器使用了 {option}，PEFT 无法合并这类适配器。
    fix: 请直接部署适配器，不要合并。
  quantised:
    message: '{base} 以量化形式存储，这里没有它的原始权重。'
    fix: 请把未量化的模型指定为基座。
  kind:
    message: '{kind} 适配器不改变权重，因此无法合并。'
    fix: 请通过 PEFT 直接使用。
  combine:
    message: '{adapter} 不是普通的 LoRA，无法加权或组合。'
    fix: 请单独合并它。
  experts:
    message: '{adapter} 微调了混合专家模型的专家层，PEFT 无法对这类适配器加权或组合。'
    fix: 请单独合并它，或在训练时让 LoRA 目标层不包含专家层。
  bias:
    message: 适配器带有自己的偏置（lora_bias），而基座的层没有可供合并的偏置。
    fix: 请直接部署适配器，不要合并。
experts_untrained:
  any:
    message: 专家层占该模型的 {share:.0%}，本次不会训练。
    fix: 如需训练专家层，请用 LoRA 或 rsLoRA 重新开始一次训练，并且不要设置 LoRA dropout。
precision_raised:
  serves_adapter:
    message: 合并后的模型以 float32 部署约需 {needed:.0f} GB，而 GPU 只有 {total:.0f} GB。因此改为在基座上部署它的适配器，约需 {unmerged:.0f} GB。
  too_large:
    message: 合并后的模型以 float32 部署约需 {needed:.0f} GB，而 GPU 只有 {total:.0f} GB。
    fix: 直接部署适配器可在 16 位基座上保留全部更新，约需 {unmerged:.0f} GB。
    button: 部署适配器
  any:
    message: 已保存为 {dtype}：若舍入到基座的 {base}，更新只能保留 {kept:.0%}。
    fix: 请按配置文件所写，以 {dtype} 加载。
out_of_memory:
  needs_smaller:
    message: 训练 {model} 约需 {needed:.1f} GB，而 GPU 只有 {total:.1f} GB，因此没有开始。
    fix: 这张 GPU 放得下 {smaller}。若仍想尝试，请自行选择量化方式。
    button: 训练较小的模型
  needs_shorter:
    message: 用这些数据训练 {model} 约需 {needed:.1f} GB，而 GPU 只有 {total:.1f} GB，因此没有开始。
    fix: 每行不超过 {limit:,} 个词元就放得下。若仍想尝试，请自行选择量化方式。
    button: 按此长度上限训练
  needs_lora:
    message: 用此方法训练 {model} 约需 {needed:.1f} GB，而 GPU 只有 {total:.1f} GB，因此没有开始。
    fix: 改用 LoRA 就放得下。若仍想尝试，请自行选择量化方式。
    button: 用 LoRA 训练
  serving:
    message: 部署微调后的 {model} 约需 {needed:.1f} GB，而本机 GPU 只有 {total:.1f} GB，因此没有开始。
    fix: 请换更小的模型，或只在这里训练，再到其他机器上部署。
    button: 只训练，不部署
  device:
    message: 设备内存不足。
    fix: 请关闭占用它的其他程序，或换用更小的模型。训练时可增大累积份数或降低长度上限。
  batch:
    message: 最长的一批（{rows} × {tokens:,} 个词元）放不进内存。已提前试运行，没有损失。
    fix: 请每次只处理一行并开启激活重计算。如仍不行，请降低长度上限。
    button: 用更少的内存训练
  kernel:
    message: 本机内存耗尽，内核终止了任务进程（SIGKILL）。
    fix: 请关闭其他程序后继续，或换用更小的模型、增大累积份数。
  context:
    message: 剩余显存只能缓存 {fits} 个词元，小于所要求的上下文长度。
    fix: 请缩短上下文，或交给 Tuneproof 决定。
    button: 用更短的上下文部署
  engine:
    message: 设备内存放不下模型及其缓存。
    fix: 请缩短上下文、使用更多显卡，或导出为更低位宽。
  taken:
    message: vLLM 要使用的内存被其他程序占用。
    fix: 请停止该程序后继续。nvidia-smi 可以列出显卡上的程序。
  estimate:
    message: 此训练约需 {needed:.1f} GB，而设备只有 {total:.1f} GB，仍会尝试。
    fix: 请换更小的模型、降低长度上限，或使用更多显卡。
  retry:
    message: 内存不足，改为每次前向 {tokens:,} 个词元继续训练，批大小不变。
  recomputing:
    message: 内存不足，已开启激活重计算继续训练，批大小不变。
not_finite:
  gradients:
    message: '{steps:,} 步中有 {count:,} 步的梯度超出了 float16 的范围，这些步没有学到任何东西，训练已停止。'
    fix: 请用 float32 训练，或在支持 bfloat16 的 GPU 上用 bfloat16。
    button: 用 float32 训练
  skipped:
    message: '{steps:,} 步中有 {count:,} 步的梯度超出了 float16 的范围，这些步没有学到任何东西。'
    fix: 请增加步数，或用 float32 训练，或在支持 bfloat16 的 GPU 上用 bfloat16。
  loss:
    message: 第 {step} 步的损失不再是有效数值，训练已停止。
    fix: 请降低学习率，或改用 bfloat16 或 float32 训练。
  output:
    message: 模型在 {precision} 下的输出不是有效数值：权重已损坏，或超出了该精度的范围。
    fix: 请重新生成模型；如仍出现，请改用 float32。
  weights:
    message: '{model} 的权重中有无效数值。'
    fix: 它的文件已损坏，请重新下载或重新生成。
  merged:
    message: '{tensor} 中有 {dtype} 无法表示的数值。'
    fix: 请以 float32 合并。若仍失败，说明适配器已损坏。
  unsafe:
    message: '{model} 在 float16 下会溢出。'
    fix: 请使用 bfloat16 或 float32 训练。
    button: 用安全的精度训练
slow_path:
  gradients:
    message: 共享开头时，第一批的梯度相差 {difference:.0%}，因此改用填充批次训练，速度较慢但结果准确。
  layers:
    message: 该模型含有 {layer} 层，各行无法共用相同的开头。将使用填充批次训练，速度较慢，但学到的内容相同。
  attention:
    message: 该模型需要 {kind} 注意力，各行无法共用相同的开头。将使用填充批次训练，速度较慢，但学到的内容相同。
  error:
    message: 该模型不接受共用开头的输入（{cause}）。将使用填充批次训练，速度较慢，但学到的内容相同。
  differs:
    message: 共用开头时，第一个批次的损失偏差了 {difference:.2g} 奈特。因此改用填充批次训练，速度较慢，但结果准确。
  logits_differ:
    message: 分片计算的损失与模型自身算出的不一致，因此改为整体计算，较长的回答会比估算占用更多内存。
  logits:
    message: 这个模型的损失无法分片计算（{cause}），因此较长的回答会比估算占用更多内存。
  serving:
    message: 对这个模型，内置引擎无法使用连续批处理（{cause}），请求多时会比较慢。
    fix: 需要更高并发请使用 vLLM 部署。
  images:
    message: 含图片的数据会逐行通过模型。
made_to_fit:
  serves_adapter:
    message: GPU 放不下合并后的模型，因此不做合并，直接在量化基座上部署适配器，约需 {needed:.1f} GB。
  serves_int4:
    message: GPU 放不下合并后的模型，因此先导出为 4 位再部署，约需 {needed:.1f} GB。
  nf4:
    message: 模型用 16 位放不下，已改用 4 位加载（QLoRA）：约占 {total:.1f} GB 中的 {needed:.1f} GB。
  sharded:
    message: 模型在一张卡上放不下，已分到 {count} 张卡：每张约占 {total:.1f} GB 中的 {needed:.1f} GB。
kept_best:
  any:
    message: 结果取自留出损失最低的第 {step:,} 步。训练共进行了 {planned:,} 步中的 {last:,} 步。
out_of_time:
  stopped:
    message: 为了不超出时间预算，训练在 {planned:,} 步中的第 {last:,} 步停止。
    fix: 训练速度比测速时慢。请增加分钟数，或在机器空闲时运行。
  overrun:
    message: 任务比 {minutes:g} 分钟的预算多用了 {seconds:,} 秒。
    fix: 下载、加载和检查模型不会被缩短。请增加分钟数。
reward_failed:
  load:
    message: "无法加载奖励文件 {file}：{cause}"
    fix: "请修改后继续任务。"
  slow_load:
    message: "奖励文件在 {seconds} 秒内没有加载完。"
    fix: "请检查文件顶层是否有会一直等待的代码，然后继续任务。"
  unclear:
    message: "{file} 中的 {name} 写成了奖励函数，又被 {user} 调用，无法判断它是奖励还是辅助函数。"
    fix: "请用 {file}:函数名 逐个指定奖励，或让辅助函数的名称以下划线开头。"
  no_function:
    message: "奖励文件 {file} 中没有函数 {name}(completions, **kwargs)。"
    fix: "请按 TRL 的写法定义一个函数，为每个回答返回一个数。"
  raised:
    message: "奖励 {name} 在 {file} 第 {line} 行（“{prompt}”）出错：{cause}"
    fix: "详情中列出了各个回答。请修改后继续任务。"
  hangs:
    message: "奖励 {name} 在 {file} 第 {line} 行（“{prompt}”）用时超过 {seconds:g} 秒。"
    fix: "详情中列出了各个回答。请修改后继续任务，或放宽时限（--reward-timeout）。"
no_signal:
  flat:
    message: "在第 {step:,} 步停止：{count:,} 组回答中，每组内的奖励都完全相同（平均 {reward:.3g}），无法分出好坏。"
    fix: "如果回答全错，请先做一次简短的监督训练，再从它的适配器继续；也可以为部分正确加一个奖励，或增大每组回答数。如果回答全对，请换更难的数据。"
    button: "先做监督训练"
  cut:
    message: "在第 {step:,} 步停止：{share:.0%} 的回答在 {limit:,} 个词元处被截断，奖励看不到完整的答案。"
    fix: "请放宽回答长度（--max-reply-tokens）、在系统提示词中要求简短回答，或先做一次简短的监督训练。"
    button: "放宽回答长度"
  no_reward:
    message: "{count:,} 个回答都没有得到奖励：每个奖励都返回了 None。"
    fix: "请对照数据的各列检查奖励。"
  settled:
    message: "训练在第 {step:,} 步提前结束：对同一提示的各个回答得到的奖励已完全相同（平均 {reward:.3g}），这些数据已没有可学的了。"
  dead:
    message: "奖励 {name} 从未区分过同一提示的两个回答，因此没有起到任何作用。"
    fix: "请对照试跑的回答检查它。如果没有回答能得到它，请为接近目标的回答也给一些奖励。"
  gamed:
    message: "奖励上升了，验证得分却没有。模型可能找到了不完成任务也能拿奖励的办法。"
    fix: "请查看得分最高的回答，并把奖励改得更严格。"
  sampler:
    message: "在第 {step:,} 步，采样时的对数概率与训练时相差 {gap:.2g}，超出了舍入误差。这意味着回答并不完全出自正在训练的模型。"
    fix: "请改用填充批次（--padded-batches），或使用 float32。"
