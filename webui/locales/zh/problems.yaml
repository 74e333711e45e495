invalid_option:
  missing:
    message: 缺少“{option}”。
    fix: 请填写。
  unknown:
    message: 没有 {option} 这个选项。
    fix: 请对照 --help 检查拼写。
  above:
    message: “{option}”为 {value}。
    fix: 它必须大于 {limit}。
  at_least:
    message: “{option}”为 {value}。
    fix: 它不能小于 {limit}。
  below:
    message: “{option}”为 {value}。
    fix: 它必须小于 {limit}。
  at_most:
    message: “{option}”为 {value}。
    fix: 它不能大于 {limit}。
  choice:
    message: “{option}”不能是 {value}。
    fix: 可选值：{limit}。
  whole:
    message: “{option}”为 {value}。
    fix: 它必须是整数。
  number:
    message: “{option}”为 {value}。
    fix: 它必须是数字，例如 0.5 或 1e-4。
  name:
    message: “{option}”不能是“{value}”。
    fix: 请使用最多 {limit} 个文字、数字、点、短横线或下划线，并以文字或数字开头。
  other:
    message: “{option}”不能是 {value}。
    fix: 请查看该选项的说明。
  device:
    message: 本机没有设备“{value}”。
    fix: 请从中选择一个：{known}。
  accumulation:
    message: '{batch} 行的批次无法均分为 {parts} 份。'
    fix: 请选择能整除批大小的累积份数。
  targets:
    message: 该模型没有名为“{value}”的线性层。
    fix: 可用的层：{known}。
  url:
    message: 无法检查该地址。
    fix: '请使用形如 http:'
    button: 127.0.0.1:8000/v1 的地址，不要包含密码或查询参数。
  config:
    message: 无法把 {path} 读作选项（{cause}）。
    fix: '请每行写一个“名称: 值”。'
name_taken:
  any:
    message: 名称 {name} 已被使用。
    fix: 请换一个，例如 {free}。
unknown_job:
  any:
    message: 没有任务 {job}。
    fix: 可用“tuneproof jobs”查看列表。
not_resumable:
  any:
    message: '{job} 无法继续：当前状态为 {status}。'
    fix: 只有已停止、已中断或失败的任务可以继续。
newer_format:
  any:
    message: '{path} 由更新版本的 Tuneproof 写入（格式 {found}，当前支持 {known}）。'
    fix: 请升级 Tuneproof。文件未被改动。
workspace_unusable:
  any:
    message: 无法使用工作区 {path}：{cause}。
    fix: 请把 TUNEPROOF_HOME 设为可写的文件夹。
missing_file:
  data:
    message: 找不到文件 {path}。
    fix: 请检查路径，或重新上传。
  model:
    message: '{folder} 中缺少 {file}。'
    fix: 请选择完整的模型文件夹，或重新生成该模型。
    button: 重新合并
  pickle:
    message: '{folder} 中只有 pickle 格式的权重，加载时可能执行代码。'
    fix: 请转换为 {file}，或换一个模型。
    button: 重新合并
  not_adapter:
    message: '{model} 不是适配器文件夹。'
    fix: 请选择训练结果，或含有 adapter_config.json 的文件夹。
  is_adapter:
    message: '{model} 是适配器，而这里需要完整的模型。'
    fix: 请先合并，再选择合并后的模型。
damaged_file:
  json:
    message: '{path} 已损坏（{cause}）。'
    fix: 请恢复该文件，或重新生成模型。
    button: 重新合并
  weights:
    message: '{path} 不完整或已损坏（{cause}）。'
    fix: 请重新复制或下载。
    button: 重新合并
too_large:
  data:
    message: '{file} 有 {size} MB，超过了 {limit} MB 的上限。'
    fix: 请只使用其中一部分。
unreadable_data:
  system:
    message: 无法打开 {file}：{cause}。
    fix: 请检查文件权限。
  format:
    message: '{file} 是 {format} 文件。'
    fix: 请另存为 CSV、JSON 或 JSONL。
  binary:
    message: '{file} 不是文本文件。'
    fix: 请另存为 CSV、JSON 或 JSONL。
  encoding:
    message: '{file} 第 {line} 行含有不符合 {encoding} 编码的字节。'
    fix: 请修正该行，或把文件另存为 UTF-8。
  json:
    message: '{file} 第 {line} 行不是有效的 JSON（{cause}）。'
    fix: 请修正该行。
  cut:
    message: '{file} 在第 {line} 行的记录之后结束，缺少右方括号。'
    fix: 文件可能不完整，请重新导出。
  columns:
    message: '{file} 只有一列。'
    fix: 请提供一列问题和一列答案。
  repeated:
    message: '{file} 第 {line} 行有两列都叫“{column}”。'
    fix: 请重命名其中一列。
no_rows:
  empty:
    message: '{file} 中没有数据。'
    fix: 请添加问题和答案。
  all_bad:
    message: '{file} 的 {total:,} 行全部无法使用。第一处：{first}'
    fix: 请修正文件，或指定正确的列。
ambiguous_columns:
  ask:
    message: 无法确定 {file} 中哪列是问题、哪列是答案。现有的列：{columns}。
    fix: 请手动选择（--prompt-column 和 --answer-column）。
  absent:
    message: '{file} 中没有“{column}”列。'
    fix: 现有的列：{columns}。
bad_row:
  total:
    message: '{file} 中有 {count:,} 行被跳过，剩余 {left:,} 行。'
  many:
    message: '{file} 的 {total:,} 行中有 {count:,} 行无法使用。第一处：{first}'
    fix: 请修正文件，或跳过这些行（--skip-bad-rows）。
    button: 跳过并训练
  no_question:
    message: '{file} 第 {line} 行没有问题（“{column}”列为空）。'
  no_answer:
    message: '{file} 第 {line} 行没有答案（“{column}”列为空）。'
  cells:
    message: '{file} 第 {line} 行有 {found} 个单元格，但只有 {expected} 列；含分隔符的单元格需要加引号。'
  quote:
    message: '{file} 第 {line} 行的引号没有闭合。'
  json:
    message: '{file} 第 {line} 行不是有效的 JSON（{cause}）。'
  not_object:
    message: '{file} 第 {line} 行不是 JSON 对象。'
  not_message:
    message: '{file} 第 {line} 行中有消息不是对象。'
  nested:
    message: '{file} 第 {line} 行的“{column}”格式不正确。'
  role:
    message: '{file} 第 {line} 行含有未知角色“{role}”。'
  no_turn:
    message: '{file} 第 {line} 行没有助手的回答。'
  no_user:
    message: '{file} 第 {line} 行没有用户消息。'
  empty_message:
    message: '{file} 第 {line} 行的第 {number} 条消息为空。'
  media:
    message: '{file} 第 {line} 行含有图片或音频，而目前只能训练文本。'
  surrogate:
    message: '{file} 第 {line} 行含有不完整的 Unicode 字符。'
  template:
    message: 模型的对话模板不接受 {file} 第 {line} 行（{cause}）。
  tools:
    message: '{file} 第 {line} 行含有工具调用，而该模型的对话模板不支持。'
  untrained:
    message: '{file} 第 {line} 行的所有回答都被标记为不参与训练。'
  too_long:
    message: '{file} 第 {line} 行的问题已占满 {limit:,} 个 token 的上限，答案被完全截掉。'
row_too_long:
  cut:
    message: 有 {count:,} 行超过 {limit:,} 个 token，答案的结尾被截掉。
    fix: 最长的一行有 {longest:,} 个 token。如果模型的上下文允许，请调高长度上限。
no_trainable_tokens:
  cut:
    message: '{limit:,} 个 token 的上限截掉了所有答案，模型将学不到任何内容。'
    fix: 如果模型的上下文允许，请调高到 {longest:,}。
    button: 调高上限并训练
  rows:
    message: 没有任何一行可用于训练该模型。第一处：{first}
    fix: 请修正数据，或换一个模型。
no_template:
  any:
    message: '{model} 没有对话模板，因此使用简单的“User: / Assistant:”模板。'
    fix: 该模板会随结果一起保存。使用指令模型所需的数据更少。
model_unavailable:
  nowhere:
    message: “{model}”既不是工作区中的模型，也不是文件夹或模型库 ID。
    fix: 请检查拼写。模型库 ID 的格式为 owner/name。
  base:
    message: 适配器 {adapter} 的基座是“{model}”，但本机上没有它。
    fix: 请在合并时手动指定基座模型（--base）。
  gated:
    message: '{model} 需要授权。'
    fix: 请在模型页面接受许可，然后运行“hf auth login”或设置 HF_TOKEN。
  unknown:
    message: 模型库中没有 {model}，或者它是私有的。
    fix: 请检查拼写。私有模型需要设置 HF_TOKEN。
  network:
    message: 无法下载 {model}：连接不到模型库，或模型库不提供该模型。
    fix: 请检查 ID 和网络，把 HF_ENDPOINT 设为镜像站，或改用本地文件夹。
  weights:
    message: 无法下载 {model} 的 {file}。
    fix: 请检查网络后继续。没有 safetensors 权重的模型不会被加载。
model_unsupported:
  any:
    message: '{model} 的类型是“{type}”，不是因果语言模型。'
    fix: 请选择文本生成模型。
  template:
    message: 该模型的对话模板会丢弃纯文本内容，一些视觉模型就是这样。
    fix: 请选择文本模型。
remote_code:
  any:
    message: 该模型需要运行其文件夹中自带的 Python 代码。
    fix: 请仅在信任作者时允许。
    button: 允许并运行
merge_unsupported:
  quantised:
    message: '{base} 已量化，无法把更新加到它的权重上。'
    fix: 请直接部署适配器，或指定未量化的基座。
  kind:
    message: '{kind} 适配器不改变权重，因此无法合并。'
    fix: 请通过 PEFT 直接使用。
precision_raised:
  any:
    message: 已保存为 {dtype}：若舍入到基座的 {base}，更新只能保留 {kept:.0%}。
    fix: 请按配置文件所写，以 {dtype} 加载。
waiting:
  after:
    message: 等待 {job} 完成并通过检查。
  wait:
    message: 正在等待设备，排在 {job} 之后。
  evict:
    message: 正在卸载 {job} 以腾出空间。
  blocked:
    message: 部署 {job} 占用了此任务所需的内存。
    fix: 可以先暂停它，运行此任务，再自动恢复（“tuneproof make-room”）。
cancelled:
  after:
    message: 未运行，因为 {job} 没有完成并通过检查。
    fix: 继续那个任务后，此任务会重新排队。
  gave_way:
    message: 已卸载，以便为 {job} 腾出空间。
    fix: 下次发送消息时会重新加载。
  replaced:
    message: '{job} 已通过检查并接替了这个名称。'
  stopped:
    message: '{job} 已停止。'
    fix: 再次发送消息即可重新加载模型。
killed:
  worker:
    message: 任务进程被 {signal} 终止。
    fix: 可以继续此任务，训练会从最近的检查点恢复。如果没有人发送 SIGKILL，通常是内存耗尽。
  model:
    message: 模型进程被 {signal} 终止。
    fix: 可以继续此任务。如果没有人发送 SIGKILL，通常是内存耗尽。
  supervisor:
    message: 任务因机器重启或其监管进程被终止而中断。
    fix: 可以继续此任务，训练会从最近的检查点恢复。
out_of_memory:
  device:
    message: 设备内存不足。
    fix: 请关闭占用它的其他程序，或换用更小的模型。训练时可增大累积份数或降低长度上限。
disk_full:
  any:
    message: 磁盘已满。
    fix: 请清理空间后继续。
  ahead:
    message: 合并后的模型需要 {needed:.1f} GB，而 {path} 只剩 {free:.1f} GB。
    fix: 请清理空间后继续。
cuda_mismatch:
  unusable:
    message: 本机有 {device} 设备，但 torch {torch} 无法使用它。
    fix: 请更新驱动，或删除 .venv 后重新运行 ./run.sh，也可以选择 cpu 设备。
  error:
    message: 当前的 torch 版本与显卡或驱动不匹配（{cause}）。
    fix: 请更新驱动，或删除 .venv 后重新运行 ./run.sh。
port_in_use:
  gateway:
    message: 端口 {port} 已被其他程序占用。
    fix: 请停止该程序，或改用端口 {free}。
    button: 使用端口 {free} 部署
  bind:
    message: 无法打开端口 {port}：{cause}。
    fix: 请停止占用它的程序，或换一个端口。
  impostor:
    message: 在 {url} 应答的是另一个服务，而不是本次部署。
    fix: 请停止它，或换一个端口部署。
unexpected_error:
  any:
    message: 任务遇到了 Tuneproof 不认识的错误：{cause}
    fix: 出错位置见错误详情。可以继续任务重试，如再次出现请反馈。
  exit:
    message: 任务进程以状态 {status} 退出，且没有给出原因。
    fix: 日志末尾可能有线索。可以继续任务重试。
not_finite:
  loss:
    message: 第 {step} 步的损失不再是有效数值，训练已停止。
    fix: 请降低学习率，或改用 bfloat16 或 float32 训练。
  output:
    message: 模型在 {precision} 下的输出不是有效数值：权重已损坏，或超出了该精度的范围。
    fix: 请重新生成模型；如仍出现，请改用 float32。
  merged:
    message: '{tensor} 中有 {dtype} 无法表示的数值。'
    fix: 请以 float32 合并。若仍失败，说明适配器已损坏。
adapter_mismatch:
  empty:
    message: 适配器的张量为空，常见于分片训练保存时没有汇总权重。
    fix: 请重新保存或训练。
  half:
    message: 适配器中 {layer} 的两个矩阵只有一个。
    fix: 请重新保存或训练。
  shapes:
    message: 适配器的层与 {base} 不匹配。
    fix: 请指定训练时使用的基座模型。
  names:
    message: 适配器的 {total:,} 个张量与 {base} 的层对不上：有 {count:,} 个名称没有对应项，例如 {example}。
    fix: 请指定训练时使用的基座模型。
wrong_base:
  shapes:
    message: 适配器与 {used} 不匹配；它是在 {trained} 上训练的。
    fix: 请与训练时的基座合并。
    button: 与该基座合并
  behaviour:
    message: 它的回答与训练后的模型不同。它基于 {used}，而适配器是在 {trained} 上训练的。
    fix: 请使用训练时的基座。
    button: 与该基座合并
weights_mismatch:
  missing:
    message: '{model} 有 {count:,} 个张量缺失或形状错误（例如 {example}），加载后会变成随机数。'
    fix: 请重新生成或下载该模型。
    button: 重新合并
  stale:
    message: '{folder} 中除了其他权重还有 {file}，不同引擎会加载不同的文件。'
    fix: 请删除残留的文件。
    button: 重新合并
config_mismatch:
  no_type:
    message: '{folder} 中的 config.json 没有写明模型类型。'
    fix: 请从基座模型恢复该文件。
    button: 重新合并
  value:
    message: 它的回答与训练后的模型不同，且配置中 {name} = {got}，而训练时为 {wanted}。
    fix: 请恢复基座的 config.json。
    button: 重新合并
prompt_mismatch:
  tokens:
    message: 提示词从第 {position} 个 token 起与训练时不同：现在是 {got}，训练时是 {wanted}。
    fix: 请恢复训练时的对话模板和分词器。
    button: 重新合并
  date:
    message: 该模型的模板会写入当天日期，现在提示词中是 {got}，训练时是 {wanted}。
    fix: 日期不同通常没有影响。
never_stops:
  no_token:
    message: 该模型的分词器没有可用于结束回答的 token。
    fix: 请在 tokenizer_config.json 中设置 eos_token。
    button: 重新合并
  stop_set:
    message: 它的模板用 token {token} 结束回答，但停止符中没有这个 token。
    fix: 请把 {token} 加入 generation_config.json 的 eos_token_id。
    button: 重新合并
  served:
    message: 所有回答在 {tokens} 个 token 内都没有结束，而训练后的模型会自行结束。
    fix: 请恢复它的停止符和对话模板。
    button: 重新合并
  trained:
    message: 训练后的模型在 {tokens} 个 token 内没有结束回答，而数据中的答案要短得多。
    fix: 请延长训练，或改用指令模型。
not_checked:
  stopping:
    message: 回答在 {tokens} 个 token 内都未结束，因此无法确认模型会自行停止。
    fix: 请在“对话”中试一试。
  no_reference:
    message: 该模型没有参考记录，因此无法检查提示词、微调保留率和偏差。
    fix: 在这里训练或合并的模型都带有参考记录。
  url:
    message: 对网址只能运行冒烟对话。
    fix: 如需完整检查，请检查模型文件夹。
barely_trained:
  any:
    message: 适配器几乎没有改变模型（{signal:.2g} nat），不足以判断微调是否保留。
    fix: 请延长训练或提高学习率。
tuning_lost:
  nothing_learned:
    message: 适配器没有带来任何变化：加载后模型与基座相同。
    fix: 请增加步数或提高学习率，重新训练。
    button: 重新合并
  like_base:
    message: 模型只保留了 {kept:.0%} 的微调效果：它的回答更像基座。
    fix: 请以 float32 重新合并，或直接部署适配器。
    button: 重新合并
  base_weights:
    message: 模型只保留了 {kept:.0%} 的微调效果：它的权重就是基座的权重，不含适配器的更新。
    fix: 请重新合并适配器。
    button: 重新合并
  weakened:
    message: 模型保留了 {kept:.0%} 的微调效果。
    fix: 请以 float32 合并，或直接部署适配器。
tuning_changed:
  scale:
    message: 模型既不像训练后的模型，也不像基座：微调效果为 {kept:.0%}。原因不明。
    fix: 请用适配器重新生成。
    button: 重新合并
  drift:
    message: 模型与训练后的模型相差 {drift:.2g} nat，而 {precision} 的舍入只能解释 {allowed:.2g}。原因不明。
    fix: 请用适配器重新生成。
    button: 重新合并
api_error:
  status:
    message: 服务返回了 {status}：{cause}
    fix: 更多信息见它的日志。
  unreachable:
    message: '{url} 上的服务没有响应（{cause}）。'
    fix: 请确认它正在运行。
  shape:
    message: 服务对 {path} 的响应不符合 OpenAI 格式（{cause}）。
    fix: 请确认地址以 /v1 结尾。
  no_models:
    message: '{url} 上的服务没有列出任何模型。'
    fix: 请先部署模型，或指定模型名称。
  finish_reason:
    message: 回答的 finish_reason 为 {reason}，OpenAI 客户端会拒绝它。
    fix: 请升级该服务，或改用内置引擎部署。
  empty:
    message: 所有回答都是空的。
    fix: 请检查训练数据和对话模板。
  stream:
    message: 温度为 0 时，流式回答（“{streamed}”）与非流式回答不同。
    fix: 请检查该服务的流式输出。
