invalid_option:
  two_questions:
    message: 问题列和问题模板不能同时指定。
    fix: 请清空其中一个（--prompt-column 或 --prompt-template）。
  two_answers:
    message: 答案不能既取自一列，又取自多列。
    fix: 请清空其中一个（--answer-column 或 --answer-fields）。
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
  slice:
    message: '{device} 是 MIG 切片，不能与其他设备共同运行一个任务。'
    fix: 请在一个切片上只用一个进程，或用 --devices 指定整张显卡。
  accumulation:
    message: '{batch} 行的批次无法均分为 {parts} 份。'
    fix: 请选择能整除批大小的累积份数。
  targets:
    message: 该模型没有名为“{value}”的线性层。
    fix: 可用的层：{known}。
  url:
    message: 无法检查该地址。
    fix: 请使用形如 http://127.0.0.1:8000/v1 的地址，不要包含密码或查询参数。
  foreign_value:
    message: '这个 {tool} 配置中写着“{key}: {value}”，Tuneproof 不支持这种训练。支持的值有 {known}。'
    fix: 请修改该行，或用 {tool} 训练后在这里检查结果。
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
    fix: 请在名称后加上 ::部分名，或用 [[问题列->答案列]] 写明它的列。
    fix_on_page: 请在这个文件旁边选择它的部分或列（--mix）。
  engine:
    message: 引擎不接受这些参数：{cause}
    fix: 请对照引擎的 --help 检查引擎参数。
  builtin_flags:
    message: 填写了引擎参数，但内置引擎不接受任何参数。
    fix: 请选择 vLLM，或删除这些参数。
  reserved:
    message: 不能使用引擎参数 {flag}：端口、名称和密钥由网关管理。
    fix: 请使用 --port、--name 和“tuneproof keys”。模型库令牌请设置 HF_TOKEN。
    fix_on_page: '端口、API 名称和 API 密钥都有各自的设置项。模型库令牌请在“设置”页填写。'
  quoting:
    message: 无法解析这些参数（{cause}）。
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
    message: 此工作区中没有 {model} 的留出数据。
    fix: 请指定用于评估的数据文件。
  repo:
    message: “{value}”不是有效的仓库名。
    fix: 请写成 所有者/名称。
  few_to_score:
    message: '要找出最小的文件，至少需要用 {needed} 行文本给 {model} 打分，现在只有 {rows} 行。'
    fix: 请把它没有训练过的问答作为数据提供，或自行选择量化方式。
  task:
    message: 'lm-evaluation-harness 中没有名为 {task} 的任务。相近的名称：{known}。'
    fix: 运行“lm-eval ls tasks”可查看全部任务。
  task_at_url:
    message: 这个任务要比较给定文本的对数概率，而网址无法提供。
    fix: 请选择生成答案的任务（如 gsm8k），或改为评估模型文件夹。
  labels:
    message: "打标签需要 2 到 {most:,} 个标签，现在有 {count:,} 个。"
    fix: "请用逗号分隔（--labels A,B）。"
  schema:
    message: "无法使用这个 JSON 模式：{cause}"
    fix: "请直接填写 JSON 形式的模式内容，而不是文件名。"
  served_teacher:
    message: "蒸馏需要教师模型的权重，而 {teacher} 是一个服务。"
    fix: "请填写模型本身；或者让该服务写出答案，再用它们训练。"
    button: "让它写出答案"
  reward:
    message: "“{value}”不是有效的奖励。"
    fix: "请填写 {known} 之一，或 regex:正则、length:词元数、judge，或以 .py 结尾的文件。"
  regex:
    message: "正则表达式 {pattern} 无效：{cause}。"
  reward_needs_answers:
    message: "奖励 {reward} 要把回答与每行的答案比较，而 {file} 没有答案。"
    fix: "请选择答案列（--answer-column），或换一个奖励。"
  python_row:
    message: '{option} 的第 {row} 行不是由普通值组成的字典：{cause}。'
    fix: 请传入路径、字典列表或 DataFrame。
  predict_url:
    message: '不能用 URL 处理表格，因为不知道它的任务和把握程度。'
    fix: '请指定模型或部署，或把该 URL 用作教师模型。'
  table_format:
    message: '文件名 {file} 必须以表格的格式结尾：{formats}。'
  output_folder:
    message: '{folder} 不是可写入的文件夹。'
  output_inside:
    message: '输出文件位于 {folder} 之内，会变成数据的一部分。'
    fix: '请保存到别处。'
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
  renamed:
    message: 名称 {name} 已被其他模型占用，此模型改名为 {free}。
  output:
    message: '{path} 已存在，未作改动。'
    fix: '请换一个名字，或删除该文件。'
unknown_job:
  any:
    message: 没有任务 {job}。
    fix: 可用“tuneproof jobs”查看列表。
    fix_on_page: '可在“任务”页查看列表。'
  or_model:
    message: 没有名为 {name} 的模型或任务。
    fix: 可以用 "tuneproof models" 和 "tuneproof jobs" 查看。
    fix_on_page: '可在“模型”页和“任务”页查看。'
  several:
    message: 有多个任务都叫 {name}：{jobs}。
    fix: 请改用任务编号。
not_resumable:
  any:
    message: '{job} 无法继续：当前状态为 {status}。'
    fix: 只有已停止、已中断或失败的任务可以继续。
no_report:
  any:
    message: '{job} 尚未经过检查。'
    fix: 请选择已有检查结论的任务。
  unwritable:
    message: 无法写入 {path}：{cause}。
    fix: 请换一个位置。
  rows:
    message: '只有 HTML 报告可以不含数据行。'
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
  zero_gpu:
    message: Tuneproof 无法在 ZeroGPU 上运行：它会停止没有 @spaces.GPU 函数的应用，也不向任务进程提供 GPU。
    fix: 请在 Space 设置中选择 CPU 或独占 GPU。
  visitor:
    message: 访客只能与已部署的模型对话。
foreign_config:
  any:
    message: '这是 {tool} 的配置文件。已采用：{taken}。未采用：{left}。'
