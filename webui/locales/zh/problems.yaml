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
    fix: 请使用形如 http://127.0.0.1:8000/v1 的地址，不要包含密码或查询参数。
  config:
    message: 无法把 {path} 读作选项（{cause}）。
    fix: '请每行写一个“名称: 值”。'
  amount:
    message: '{option}不能是“{value}”。'
    fix: 请填写行数（如 1000）或倍数（如 0.5x）。
  encoding:
    message: '{option}不能是“{value}”。'
    fix: 请填写编码名称，如 utf-8、gbk、big5 或 cp1252。
  mix:
    message: 混入的数据需要你做选择。{cause}
    fix: 请在名称后加上 ::部分名，或把列名改为“问题”和“答案”。
  engine:
    message: 引擎不接受这些参数：{cause}
    fix: 请对照引擎的 --help 检查引擎参数。
  builtin_flags:
    message: 填写了引擎参数，但内置引擎不接受任何参数。
    fix: 请选择 vLLM，或删除这些参数。
  reserved:
    message: 不能使用引擎参数 {flag}：端口、名称和密钥由网关管理。
    fix: 请使用 --port、--name 和“tuneproof keys”。模型库令牌请设置 HF_TOKEN。
  quoting:
    message: 无法解析引擎参数（{cause}）。
    fix: 请确认引号都已闭合。
  quant:
    message: 格式为 {format}，却指定了 GGUF 量化。
    fix: 请去掉该选项，或选择 gguf。
  calibration:
    message: 工作区中没有训练 {model} 所用的数据。
    fix: 请提供一些典型数据作为校准数据（--data）。
  key:
    message: 没有名为“{name}”的密钥。
    fix: 请从列表中选择。
  address:
    message: '{option} 必须是主机加端口，例如 10.0.0.1:29500，现在是“{value}”。'
  together:
    message: '{one} 不能与 {other} 同时使用。'
    fix: 请去掉其中一个。
  continued:
    message: '{adapter} 是适配器，会按原有结构继续训练，因此不能设置 {option}。'
    fix: 请去掉该选项，或先合并再训练。
  quantised:
    message: '{model} 已经量化，不能使用 {option}。'
    fix: 请在其上训练 LoRA，或改用未量化的模型。
  nodes:
    message: 多机训练需要同时给出 --nodes、--rendezvous 地址，且每台机器的 --node-rank 小于 --nodes。
  processes:
    message: '{count} 个进程需要同样多的 GPU，而现在只有 {devices} 个。'
  sharding:
    message: FSDP 至少需要两个进程。
    fix: 请选择多个设备，或设置 --processes。
  sweep:
    message: “{value}”不是有效的扫描（最多 {most} 次训练）。
    fix: 请写成 名称=值,值，名称可以是：{known}。
  held_out:
    message: 此工作区中没有 {model} 的验证数据。
    fix: 请指定用于评估的数据文件。
  repo:
    message: “{value}”不是有效的仓库名。
    fix: 请写成 所有者/名称。
name_taken:
  any:
    message: 名称 {name} 已被使用。
    fix: 请换一个，例如 {free}。
  key:
    message: 已有名为 {name} 的密钥。
    fix: 请换一个名称，或先吊销该密钥。
  twice:
    message: 这个部署中有两个模型都叫 {name}。
    fix: 每个适配器只列一次，或另取一个 API 名称。
unknown_job:
  any:
    message: 没有任务 {job}。
    fix: 可用“tuneproof jobs”查看列表。
  or_model:
    message: 没有名为 {name} 的模型或任务。
    fix: 可以用 "tuneproof models" 和 "tuneproof jobs" 查看。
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
  entry:
    message: 条目“{entry}”指向 {file}，但它不在 dataset_info.json 所在的文件夹中。
    fix: 请提供整个文件夹（路径或 zip），或直接提供数据文件。
  hub_data:
    message: 没有文件 {data}，模型库中也没有你可以读取的同名数据集。
    fix: 请检查拼写。私有数据集需要设置 HF_TOKEN。
  gated_data:
    message: 数据集 {data} 需要授权。
    fix: 请先在其页面上接受条款，再设置 HF_TOKEN。
  unreachable_data:
    message: 没有文件 {data}，也无法从模型库获取同名数据集。
    fix: 请检查拼写和网络，或把 HF_ENDPOINT 设为镜像，或手动下载其文件。
  exported:
    message: '{model} 是导出或量化后的模型，只能用于推理。'
    fix: 请选择导出它之前的模型。
damaged_file:
  json:
    message: '{path} 已损坏（{cause}）。'
    fix: 请恢复该文件，或重新生成模型。
    button: 重新合并
  weights:
    message: '{path} 不完整或已损坏（{cause}）。'
    fix: 请重新复制或下载。
    button: 重新合并
  gguf:
    message: llama.cpp 无法加载该文件：{cause}
    fix: 请重新导出或下载。
  download:
    message: 下载的 {file} 已损坏：校验和与模型库登记的不一致。
    fix: 点“继续”重新下载。
too_large:
  data:
    message: '{file} 有 {size:,} MB，上限为 {limit:,} MB。'
    fix: 请把它拆分，然后提供各部分所在的文件夹。
  unpacked:
    message: '{file} 解压后超过 {limit:,} MB，这是该大小文件的上限。'
    fix: 请自行解压，或另存为 CSV 或 JSONL。
  row:
    message: '{file} 第 {line} 行超过 {limit:,} 个字符。'
    fix: 请拆分该行，或检查是否缺少换行、引号或括号。
  files:
    message: '{file} 中的文件超过 {limit:,} 个。'
    fix: 请直接提供数据文件。
unreadable_data:
  system:
    message: 无法打开 {file}：{cause}。
    fix: 请检查文件权限。
  format:
    message: '{file} 是 {format} 文件。'
    fix: 请另存为 Excel、CSV、JSON 或纯文本。
  binary:
    message: '{file} 不是文本、Excel、Parquet、gzip 或 zip 文件。'
    fix: 请另存为 Excel、CSV、JSON 或纯文本。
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
    fix: 请提供问题列和答案列；若要直接学习文本，请把表头写成“text”。
  repeated:
    message: '{file} 第 {line} 行有两列都叫“{column}”。'
    fix: 请重命名其中一列。
  damaged:
    message: '{file} 不完整、已损坏或已加密（{cause}）。'
    fix: 请重新复制或保存，且不要设置密码。
  workbook:
    message: 无法把 {file} 作为工作簿读取（{cause}）。
    fix: 请重新保存为 .xlsx 或 CSV，且不要设置密码。
no_rows:
  empty:
    message: '{file} 中没有数据。'
    fix: 请添加问题和答案。
  all_bad:
    message: '{file} 的 {total:,} 行全部无法使用。第一处：{first}'
    fix: 请修正文件，或指定正确的列。
  no_files:
    message: '{file} 中没有数据文件。'
    fix: 请放入表格、JSON 或文本文件。
  one_sided:
    message: KTO 需要好、坏两类回答，而 {file} 只有一类。
    fix: 请添加取值为 true/false 的“label”列，或“rejected”列。
  no_reply:
    message: 还没有可保存的内容。
    fix: 请先获得一条回答，再写下更好的回答。
ambiguous_columns:
  ask:
    message: 无法确定 {file} 中哪列是问题、哪列是答案。现有的列：{columns}。
    fix: 请手动选择（--prompt-column 和 --answer-column）。
  absent:
    message: '{file} 中没有“{column}”列。'
    fix: 现有的列：{columns}。
  text:
    message: 无法确定 {file} 的哪一列是文本。它包含：{columns}。
    fix: 请把它选为问题列（--prompt-column）。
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
    message: '{file} 第 {line} 行含有音频或视频，无法训练。'
  surrogate:
    message: '{file} 第 {line} 行含有不完整的 Unicode 字符。'
  template:
    message: 模型的对话模板不接受 {file} 第 {line} 行（{cause}）。
  tools:
    message: '{file} 第 {line} 行含有工具调用，而该模型的对话模板不支持。'
  untrained:
    message: '{file} 第 {line} 行的所有回答都被标记为不参与训练。'
  too_long:
    message: '{file} 第 {line} 行的问题已占满 {limit:,} 个词元的上限，答案被完全截掉。'
  system:
    message: 模型的对话模板会丢弃 {file} 第 {line} 行的系统提示词。
  encoding:
    message: '{file} 第 {line} 行含有与其余部分编码不一致的字节。'
  no_text:
    message: '{file} 第 {line} 行没有文本（“{column}”列为空）。'
  weight:
    message: '{file} 第 {line} 行有一条消息的权重为 {weight}，而权重只能是 0 或 1。'
  image_marks:
    message: '{file} 第 {line} 行有 {marks} 个 <image> 标记，但有 {count} 张图片。'
  image_outside:
    message: '{file} 第 {line} 行的图片 {path} 不在数据所在的文件夹中。'
  image_missing:
    message: '{file} 第 {line} 行的图片 {path} 在数据的文件夹或压缩包中不存在。'
  no_vision:
    message: '{file} 第 {line} 行含有图片，而此模型不接受图片。'
    fix: 请选择视觉模型；部分模型需要先运行“./run.sh install vision”。
  image_place:
    message: '{file} 第 {line} 行的回答或系统提示词里有图片，只有提问可以带图片。'
  image_unreadable:
    message: '{file} 第 {line} 行的图片无法读取：{cause}。'
  image_large:
    message: '{file} 第 {line} 行的图片超过 {megabytes} MB 或 {pixels} 百万像素。'
  image_cut:
    message: '{file} 第 {line} 行连同图片占 {tokens:,} 个词元，而上限是 {limit:,}。'
  no_pair:
    message: '{file} 第 {line} 行不是偏好数据。DPO 需要在较好的回答之外给出“rejected”回答，KTO 需要问题和回答。'
  same_pair:
    message: '{file} 第 {line} 行的两个回答相同。'
  unscored:
    message: 以工具调用或差评回答结尾的行未评分：{count:,} 行。
row_too_long:
  cut:
    message: 有 {count:,} 行超过 {limit:,} 个词元，答案的结尾被截掉。
    fix: 最长的一行有 {longest:,} 个词元。如果模型的上下文允许，请调高长度上限。
  unasked:
    message: 问题超出模型上下文、按答错计算的行：{count:,}。
  images:
    message: 因 {limit:,} 个词元的上限会截断图片而略去 {count:,} 行。
    fix: 请把上限提高到 {longest:,}，或勾选“整图输入”。
  all_images:
    message: '{limit:,} 个词元的上限会截断每一行的图片。'
    fix: 请提高到 {longest:,}，或勾选“整图输入”。
    button: 提高上限后训练
no_trainable_tokens:
  cut:
    message: '{limit:,} 个词元的上限截掉了所有答案，模型将学不到任何内容。'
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
    message: '{model} 需要申请访问。'
    fix: 请先在模型页面接受许可，再到“设置”中填写令牌，或设置 HF_TOKEN。
  unknown:
    message: 模型库中没有 {model}，或者它是私有的。
    fix: 请检查拼写。私有模型需要设置 HF_TOKEN。
  network:
    message: 无法下载 {model}：连不上模型库，或模型库不提供它。
    fix: 请检查名称和网络，在“设置”中选择镜像或魔搭，或指定文件夹。下载会从中断处继续。
  weights:
    message: 无法下载 {model} 的 {file}。
    fix: 请检查网络后继续。没有 safetensors 权重的模型不会被加载。
  offline:
    message: 本机没有 {model}，且下载已关闭。
    fix: 请在“设置”中开启下载、取消 HF_HUB_OFFLINE，或指定文件夹。
  modelscope:
    message: 魔搭社区没有公开模型 {model}。
    fix: 所有者在魔搭上的名字可能不同，请到 modelscope.cn 核对。
model_unsupported:
  any:
    message: '{model} 的类型是“{type}”，不是因果语言模型。'
    fix: 请选择文本生成模型。
  template:
    message: 此模型的对话模板不会写出回答。
    fix: 请勾选“简单模板”，或换一个模型。
remote_code:
  any:
    message: 该模型需要运行其文件夹中自带的 Python 代码。
    fix: 请仅在信任作者时允许。
    button: 允许并运行
merge_unsupported:
  quantised:
    message: '{base} 以量化形式存储，这里没有它的原始权重。'
    fix: 请把未量化的模型指定为基座。
  kind:
    message: '{kind} 适配器不改变权重，因此无法合并。'
    fix: 请通过 PEFT 直接使用。
  combine:
    message: '{adapter} 不是普通的 LoRA，无法加权或组合。'
    fix: 请单独合并它。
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
  successor:
    message: 已暂停，等待将要接替它的 {job}。若对方失败，它会自动恢复。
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
    fix: 可以继续此任务，训练会从最近的检查点恢复。
  model:
    message: 模型进程被 {signal} 终止。
    fix: 可以继续此任务。
  supervisor:
    message: 任务因机器重启或其监管进程被终止而中断。
    fix: 可以继续此任务，训练会从最近的检查点恢复。
out_of_memory:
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
disk_full:
  any:
    message: 磁盘已满。
    fix: 请清理空间后继续。
  ahead:
    message: 此任务需要 {needed:.1f} GB，而 {path} 只剩 {free:.1f} GB。
    fix: 请清理空间后继续。
  low:
    message: '{path} 只剩 {free:.1f} GB，而一个 7B 模型加上合并结果约占 30 GB。'
    fix: 请在“记录”页删除模型，或把 TUNEPROOF_HOME 设到更大的磁盘。
cuda_mismatch:
  unusable:
    message: 本机有 {device} 设备，但 torch {torch} 无法使用它。
    fix: 请更新驱动，或删除 .venv 后重新运行 ./run.sh，也可以选择 cpu 设备。
    button: 改用内置引擎
  error:
    message: 当前的 torch 版本与显卡或驱动不匹配（{cause}）。
    fix: 请更新驱动，或删除 .venv 后重新运行 ./run.sh。
    button: 改用内置引擎
  nccl:
    message: 用于显卡间通信的 NCCL 出错，或与当前的 torch 不匹配（{cause}）。
    fix: 请从 LD_LIBRARY_PATH 中移除其他 NCCL，或尝试 NCCL_P2P_DISABLE=1。
    button: 改用内置引擎
  driver:
    message: 检测到 NVIDIA 显卡，但驱动没有响应。
    fix: 请运行 nvidia-smi 查看原因；更新驱动后需要重启；在 Docker 中请加 --gpus all。
  no_gpu:
    message: 未发现 GPU，只适合约 1B 以下的模型。
    fix: 如果有显卡，请安装驱动；在 Docker 中请加 --gpus all。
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
  unsafe:
    message: '{model} 在 float16 下会溢出。'
    fix: 请使用 bfloat16 或 float32 训练。
    button: 用安全的精度训练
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
  tensors:
    message: 有 {count:,} 个张量不同，其中包括适配器不涉及的张量：它并非基于 {trained}。
    fix: 请与训练适配器时的基座合并。
    button: 与该基座合并
  changed:
    message: 训练适配器之后，{used} 的权重发生了变化。
    fix: 请恢复当时的版本并指定为基座，或重新训练。
  shared:
    message: 适配器 {adapter} 是在 {trained} 上训练的，而本部署的基座是 {used}。
    fix: 请单独部署它。
weights_mismatch:
  missing:
    message: '{model} 有 {count:,} 个张量缺失或形状错误（例如 {example}），加载后会变成随机数。'
    fix: 请重新生成或下载该模型。
    button: 重新合并
  stale:
    message: '{folder} 中除了其他权重还有 {file}，不同引擎会加载不同的文件。'
    fix: 请删除残留的文件。
    button: 重新合并
  unmerged:
    message: 适配器应改变的 {total:,} 个张量中，有 {count:,} 个仍与基座相同，例如 {example}。
    fix: 请重新合并适配器。
    button: 重新合并
  values:
    message: 有 {count:,} 个张量不等于基座加更新（例如 {example}），具体原因不明。
    fix: 请重新合并适配器。
    button: 重新合并
  dropped:
    message: 基座的 {count:,} 个张量丢失了（例如 {example}）。transformers 不需要它们，但其他引擎可能需要。
    fix: 请在这里合并，所有张量都会保留。
  tied:
    message: 适配器分别训练了输出层和嵌入层，但配置又把它们绑定在一起。
    fix: 请把 tie_word_embeddings 设为 false。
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
  sampling:
    message: 它的默认采样设置是 {got}，而训练后的模型是 {wanted}。
    fix: 请恢复 generation_config.json，或在每次请求中指定设置。
  gguf_rope:
    message: '{file} 的 rope 基数是 {got:,.0f}，而训练时是 {wanted:,.0f}：转换时丢失了。'
    fix: 请在这里导出。
prompt_mismatch:
  tokens:
    message: 提示词从第 {position} 个词元起与训练时不同：现在是 {got}，训练时是 {wanted}。
    fix: 请恢复训练时的对话模板和分词器。
    button: 重新合并
  date:
    message: 该模型的模板会写入当天日期，现在提示词中是 {got}，训练时是 {wanted}。
    fix: 日期不同通常没有影响。
  length:
    message: 训练时为 {wanted} 个词元的提示词，该服务计为 {got} 个。
    fix: 请让它使用训练时的对话模板，并检查是否多加了 BOS 或系统提示词。
  double_bos:
    message: 该模型的模板以两个 BOS 开头。
    fix: 训练和部署都会保留它们。有些引擎会去掉一个，请检查部署结果。
  thinking:
    message: 该模型的模板带有思考开关，训练时使用默认值。
    fix: 调用时请不要设置 enable_thinking。
  dated:
    message: 该模型的模板会写入当天日期，因此以后的提示词会与训练时略有不同。
    fix: 日期不同通常没有影响。
  default_system:
    message: 有 {count:,} 行没有系统提示词，会使用模板自带的，而其他行使用各自的。
    fix: 可以设置系统提示词，让这些行也使用你的。
  reasoning:
    message: 带推理内容、但该模型的模板不会写入推理的行：{count:,}。第一处在 {file} 第 {line} 行。
    fix: 只有答案会被学习。请改用推理模型，或把推理写进答案。
  shared:
    message: 适配器 {adapter} 的对话模板与其他的不同，而一个服务只能有一个模板。
    fix: 请单独部署它。
  gguf_template:
    message: '{file} 没有对话模板，llama.cpp 会改用默认模板。'
    fix: 请在这里导出。
  ollama:
    message: 在 Ollama 中，Modelfile 的模板生成了不同的提示词。{cause}
    fix: 请用 llama.cpp 部署该文件，它在那里通过了检查。
never_stops:
  no_token:
    message: 该模型的分词器没有可用于结束回答的词元。
    fix: 请在 tokenizer_config.json 中设置 eos_token。
    button: 重新合并
  stop_set:
    message: 它的模板用词元 {token} 结束回答，但停止符中没有这个词元。
    fix: 请把 {token} 加入 generation_config.json 的 eos_token_id。
    button: 重新合并
  served:
    message: 所有回答在 {tokens} 个词元内都没有结束，而训练后的模型会自行结束。
    fix: 请恢复它的停止符和对话模板。
    button: 重新合并
  trained:
    message: 训练后的模型在 {tokens} 个词元内没有结束回答，而数据中的答案要短得多。
    fix: 请延长训练，或改用指令模型。
  cut:
    message: '{limit:,} 个词元的上限截掉了所有答案的结尾，模型将学不会停止。'
    fix: 如果模型的上下文允许，请调高到 {longest:,}。
    button: 调高上限并训练
  untrained:
    message: 模板用 {token} 结束回答，但该模型从未训练过这个词元，LoRA 也无法改变它，模型将学不会停止。
    fix: 请选择该模型的 Instruct 版本，或改用简单模板。
    button: 用简单模板训练
not_checked:
  stopping:
    message: 回答在 {tokens} 个词元内都未结束，因此无法确认模型会自行停止。
    fix: 请在“对话”中试一试。
  no_reference:
    message: 没有参考记录，因此无法检查提示词、微调保留率和偏差。
    fix: 请指定适配器来对照检查。在这里训练或合并的模型都带有参考记录。
  files:
    message: 无法通过网址读取服务的文件。
    fix: 如需检查文件，请检查模型文件夹。
  usage:
    message: 该服务不返回词元数，因此无法检查提示词。
    fix: 请开启它的用量统计。
  logprobs:
    message: 该服务不返回对数概率，因此无法测量微调保留率和偏差。
    fix: 请开启该功能，或检查模型文件夹。
  unlisted:
    message: 训练后模型的词元很少出现在该服务的候选中，无法判断保留了多少。
    fix: 请检查模型文件夹。
  ollama:
    message: 本机未安装 Ollama，因此没有试用 Modelfile。
    fix: 执行“ollama create”之后，可在部署页检查它的地址。
  ollama_failed:
    message: 无法试用 Modelfile。{cause}
    fix: 请更新 Ollama。
  other_machine:
    message: 本机已完成分担的部分，结果在 0 号机器上保存并检查。
  base:
    message: 无法询问基座模型，因此只对此模型单独评分。{cause}
barely_trained:
  any:
    message: 适配器几乎没有改变模型（{signal:.2g} nat）。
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
    message: 微调效果已丢失：适配器应改变的 {count:,} 个张量全部与基座相同。
    fix: 请重新合并适配器。
    button: 重新合并
  weakened:
    message: 模型保留了 {kept:.0%} 的微调效果。
    fix: 请以 float32 合并，或直接部署适配器。
  rounding:
    message: 模型只保留了 {kept:.0%} 的微调效果：更新太小，被 {precision} 的舍入抹掉了。
    fix: 请以 float32 合并，或直接部署适配器。
    button: 以 float32 合并
  replies:
    message: 该服务的回答像基座：{total} 个回答中有 {count} 个与基座相同，而不是训练后的模型。
    fix: 请确认它加载了适配器，并且请求的是适配器的名称。
  not_applied:
    message: 服务列出了适配器 {adapter}，回答却像基座：只保留了 {kept:.0%} 的微调效果。
    fix: 请合并适配器后再部署，或使用内置引擎。
  other_weights:
    message: 适配器是在量化权重上训练的，却合并进了另一份权重：保留了 {kept:.0%} 的微调效果，偏移为 {drift:.2f}。
    fix: 请合并进训练时所用的权重（默认方式）。
    button: 合并进训练时的权重
tuning_changed:
  scale:
    message: 模型既不像训练后的模型，也不像基座：微调效果为 {kept:.0%}。原因不明。
    fix: 请用适配器重新生成。
    button: 重新合并
  drift:
    message: 模型与训练后的模型相差 {drift:.2g} nat，而 {precision} 的舍入只能解释 {allowed:.2g}。原因不明。
    fix: 请用适配器重新生成。
    button: 重新合并
  replies:
    message: '{total} 个回答中有 {count} 个与训练后的模型不同。原因不明。'
    fix: 请检查该服务加载的模型及其对话模板。
  lora_scale:
    message: 有 {count:,} 个张量的更新按 {scale:.2g} 倍的大小合并。
    fix: 请重新合并适配器。忽略 rsLoRA 或 alpha 的工具会导致这种情况。
    button: 重新合并
  ollama:
    message: 它在 Ollama 中未通过检查。{cause}
    fix: 请更新 Ollama，或用 llama.cpp 部署，它在那里通过了检查。
  quantised:
    message: 量化为 {precision} 后，模型保留了 {kept:.0%} 的微调效果，与训练后的模型相差 {drift:.2g} 奈特。
    fix: 请用更高的位宽导出。
    button: 用更高位宽导出
  copies:
    message: 从 {source} 复制到 {target} 的数据发生了变化，分布在这些卡上的模型会输出乱码。
    fix: 请在 BIOS 中关闭 IOMMU 或 ACS，或只用一张卡。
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
  unmarked:
    message: 评审模型没有给 {total:,} 条回答中的 {count:,} 条打分，这些行不计入其得分。
tokenizer_mismatch:
  spare:
    message: 分词器中有 {count:,} 个词元在模型里没有嵌入；含有它们的提示词无法处理。
    fix: 请使用训练时的分词器。
    button: 重新合并
  gguf_pre:
    message: '{file} 没有指定预分词器，llama.cpp 会按默认规则切分文本。'
    fix: 请在这里导出。
  spelling:
    message: 引擎对探针的分词与训练时一致，但对含数字、连续空格和其他文字的测试文本不一致。
    fix: 对这类文本的回答可能略有不同。
withheld:
  any:
    message: 此部署不会接收请求。同名的旧部署不受影响。
    fix: 如果可以接受该问题，你可以强制发布。
    button: 仍然发布
overridden:
  any:
    message: 它未通过检查，只是因为被强制发布才在提供服务。
no_report:
  any:
    message: '{job} 尚未经过检查。'
    fix: 请选择已有检查结论的任务。
  unwritable:
    message: 无法写入 {path}：{cause}。
    fix: 请换一个位置。
ambiguous_part:
  ask:
    message: 无法确定读取 {file} 的哪一部分。它包含：{parts}。
    fix: 请选择其一（--data-part）。
special_token:
  any:
    message: 含有模型控制符文字的行：{count:,}。第一处在 {file} 第 {line} 行，是 {token}。
    fix: 模型会把它当作控制符而不是文字。若非有意，请删除。
held_out_overlap:
  any:
    message: '{total:,} 条验证数据中有 {count:,} 条与训练数据的问题相同。'
    fix: 验证损失会因此偏低。请从其中一边删除它们。
engine_missing:
  vllm:
    message: 未安装 vLLM。
    fix: 请在有 NVIDIA GPU 的机器上运行“./run.sh install vllm”，或把 TUNEPROOF_VLLM 设为任意环境中的 vllm。
  slower:
    message: 未安装 vLLM，因此由速度较慢的内置引擎提供服务。
    fix: 请运行“./run.sh install vllm”后重新部署。
  llama_cpp:
    message: 未安装 llama.cpp 的 {program}。
    fix: 请运行“conda install -c conda-forge llama.cpp”或“brew install llama.cpp”，或把 TUNEPROOF_LLAMA_CPP 设为它所在的文件夹。
  onnx:
    message: 未安装 {program}。
    fix: 请运行“./run.sh install onnx”。
  quantise:
    message: 未安装 {program}。
    fix: 请运行“./run.sh install quantise”。
  gptq:
    message: GPTQ 和 AWQ 模型需要 {program}，但尚未安装。
    fix: 请运行“./run.sh install gptq”。
  package:
    message: 尚未安装 {program}。
    fix: 请运行“.venv/bin/pip install {program}”。
engine_changed:
  merged:
    message: '{cause}因此先做了合并，由 vLLM 提供合并后的模型。'
  builtin:
    message: '{cause}因此改由内置引擎提供服务。'
  converter:
    message: llama.cpp 的转换脚本失败（{cause}），因此由 Tuneproof 自行写出文件。
engine_unsupported:
  adapter:
    message: vLLM 无法加载适配器 {adapter}，因为它使用了 {feature}。
    fix: 请使用内置引擎，或先合并适配器。
    button: 改用内置引擎
  quantisation:
    message: vLLM 需要插件才能加载 {method} 权重。
    fix: 请使用内置引擎。
    button: 改用内置引擎
  no_template:
    message: 模型没有对话模板，vLLM 无法用它对话。
    fix: 请使用内置引擎，它会提供一个简单模板。
    button: 改用内置引擎
  heads:
    message: 该模型的 {heads} 个注意力头无法平分到 {parts} 张卡。
    fix: 张量并行数请选择 {sizes}，或交给 Tuneproof 决定。
    button: 改用内置引擎
  model:
    message: 当前的 vLLM 不支持架构 {what}。
    fix: 请更新 vLLM，或使用内置引擎。
    button: 改用内置引擎
  refused:
    message: vLLM 拒绝了该模型：{cause}
    fix: 请使用内置引擎，或修改引擎参数。
    button: 改用内置引擎
  old_llama_cpp:
    message: 当前的 llama.cpp 不支持 {what}。
    fix: 请更新 llama.cpp。
  format:
    message: 引擎 {engine} 无法运行 {format} 格式的模型。
    fix: 请让 Tuneproof 自动选择引擎。
    button: 改用合适的引擎
  not_gguf:
    message: llama.cpp 只能运行 GGUF 文件，而 {model} 不是。
    fix: 请先导出为 GGUF，再部署导出结果。
    button: 导出为 GGUF
  images:
    message: 模型是用图片训练的，而此服务不接受图片，只检查了文本部分。
    fix: 请使用内置引擎；部分模型需要先运行“./run.sh install vision”。
engine_failed:
  any:
    message: '{engine} 已停止：{cause}'
    fix: 详情中有其输出的末尾。
    button: 改用内置引擎
  restarted:
    message: 服务在 {time} 崩溃，已重新启动并再次检查（一小时内第 {number} 次，最多 {most} 次）。{cause}
  often:
    message: 服务在一小时内崩溃了 {count} 次，不再重启。{cause}
    fix: 请从日志中查明原因后再继续。
  suspect:
    message: 问题可能出在 vLLM，而不是模型。
    fix: 用内置引擎可以判断。
    button: 改用内置引擎
export_unsupported:
  family:
    message: Tuneproof 只能为 {known} 写出 GGUF，而这是“{type}”模型。
    fix: 请把 TUNEPROOF_LLAMA_CPP 设为 llama.cpp 的源码目录，它自带的转换脚本支持更多模型。
  tokenizer:
    message: Tuneproof 无法把该模型的分词器（{kind}）写成 GGUF。
    fix: 请把 TUNEPROOF_LLAMA_CPP 设为 llama.cpp 的源码目录，它自带的转换脚本支持更多模型。
  tensor:
    message: Tuneproof 不知道张量 {name} 在 GGUF 中的位置。
    fix: 请把 TUNEPROOF_LLAMA_CPP 设为 llama.cpp 的源码目录，它自带的转换脚本支持更多模型。
  setting:
    message: Tuneproof 无法把 {name} = {value} 写入 GGUF。
    fix: 请把 TUNEPROOF_LLAMA_CPP 设为 llama.cpp 的源码目录，它自带的转换脚本支持更多模型。
  converter:
    message: llama.cpp 的转换脚本拒绝了该模型：{cause}
    fix: 请更新 llama.cpp 及其依赖，或选择其他格式。
  recurrent:
    message: “{type}”模型含有 {layer} 层，其状态不是键值缓存。
    fix: 请选择其他格式。
  graph:
    message: 无法把这个“{type}”模型转成静态图：{cause}
    fix: 请选择其他格式。
  sizes:
    message: 这个“{type}”模型的静态图在未追踪的尺寸下与原模型相差 {difference:.2g} 奈特，因此未保留。
    fix: 请选择其他格式。
slow_path:
  layers:
    message: 该模型含有 {layer} 层，各行无法共用相同的开头。将使用填充批次训练，速度较慢，但学到的内容相同。
  attention:
    message: 该模型需要 {kind} 注意力，各行无法共用相同的开头。将使用填充批次训练，速度较慢，但学到的内容相同。
  error:
    message: 该模型不接受共用开头的输入（{cause}）。将使用填充批次训练，速度较慢，但学到的内容相同。
  differs:
    message: 共用开头时，第一个批次的损失偏差了 {difference:.2g} 奈特。因此改用填充批次训练，速度较慢，但结果准确。
  serving:
    message: 对这个模型，内置引擎一次只处理一个请求（{cause}）。
    fix: 需要更高并发请使用 vLLM 部署。
  images:
    message: 含图片的数据会逐行通过模型。
unused_preferences:
  any:
    message: 有 {count:,} 行还带有较差的回答，本次训练不会用到。
    fix: 若要同时利用两者，请把“学习方式”设为 DPO。
made_to_fit:
  nf4:
    message: 模型用 16 位放不下，已改用 4 位加载（QLoRA）：约占 {total:.1f} GB 中的 {needed:.1f} GB。
  sharded:
    message: 模型在一张卡上放不下，已分到 {count} 张卡：每张约占 {total:.1f} GB 中的 {needed:.1f} GB。
kept_best:
  any:
    message: 结果取自验证损失最低的第 {step:,} 步。训练共进行了 {planned:,} 步中的 {last:,} 步。
rank_failed:
  any:
    message: '{rank} 号进程失败，其余进程随之结束。{cause}'
    fix: 修复后点“继续”；多机训练需在每台机器上继续。
  launch:
    message: 各进程未能会合或已失联：{cause}
    fix: 请确认每台机器都能访问会合地址，并查看其他机器上的任务。
  differs:
    message: '{rank} 号进程的“{option}”与 0 号不同。'
    fix: 请让每台机器使用相同的模型、数据和选项。
publish_failed:
  public:
    message: '{repo} 已存在且是公开的，而本次上传应为私有，因此未发送任何内容。'
    fix: 请换一个名称，或公开发布。
    button: 公开发布
  token:
    message: 模型库不允许写入 {repo}。
    fix: 请在“设置”中填写有写权限的令牌（或设置 HF_TOKEN），并核对所有者名称。
  network:
    message: 上传到 {repo} 失败（{cause}）。
    fix: 请检查网络后点“继续”。
in_use:
  job:
    message: '{job} 正在使用 {name}。'
    fix: 请先停止该任务。
  models:
    message: 以下模型由 {name} 而来：{models}。适配器缺少基座就无法加载，合并模型缺少适配器就无法重做。
    fix: 如仍要删除，请加 --force。
not_allowed:
  path:
    message: 此托管页面不允许读取 {path}。
    fix: 请上传文件，或请管理员把它的文件夹加入 TUNEPROOF_ALLOWED_PATHS。
  host:
    message: 此托管页面不允许访问“{host}”。
    fix: 请管理员把它加入 TUNEPROOF_ALLOWED_URLS。
  code:
    message: '{option} 可能在本机运行任意代码，托管页面不接受它。'
    fix: 请改用命令行，或请管理员设置 TUNEPROOF_ALLOW_CODE=1。
  visitor:
    message: 访客只能与已部署的模型对话。
