app:
  tagline: 微调、合并、部署，每一步都经过验证
  other_language: English
  offline: Tuneproof 暂时没有响应。任务仍在运行，页面会自动重新连接。
  ephemeral: 此主机的存储不是持久的：重启后模型和数据都会丢失。请下载或发布需要的内容，或在 /data 挂载存储卷。
  more_tabs: '更多页面'
tab:
  train: 训练
  merge: 合并
  chat: 对话
  deploy: 部署
  jobs: 任务
  settings: 设置
  predict: '预测'
  models: '模型'
form:
  more: 更多设置
  auto: 自动
  none: 无
  train: 开始训练
  merge: 合并并检查
  deploy: 部署并检查
  verify: 开始检查
  drop: 拖入 Excel、CSV、JSON 或文本文件，或点击选择
  run: 检查点、扫描与记录
  add_file: 添加要混入的文件
  export: 导出并检查
  missing: 未安装：{names}。
  all_cards: 全部 {count} 张卡
  evaluate: 开始评估
  upload: 上传文件
  held_out: 训练时留出的数据
  combine: 组合适配器
  add_adapter: 添加适配器
  publish: 发布
  columns: 列
  roles: 系统提示词、上下文、工具等其他列
  under_way: 该任务已在进行中（{job}）。如需再启动一个，请先修改设置。
  sheets: 要读取的工作表
  stay_general: 保持通用助手能力
  sent_to: 数据的发送目标：{host}。
  predict: '开始预测'
  optimiser: '优化器与适配器'
  memory: '显存、多卡与多机'
  mixing: '混入更多数据'
  reading: '行数、编码与其他列'
  identity: '教它一个名字'
  learning: '系统提示词与训练方式'
  no_file: '尚未选择文件'
  named: '“{label}”一项'
  go_to: '前往“{label}”'
choice:
  'yes': 是
  'no': 否
  quick: 快速
  standard: 标准
  thorough: 充分
  timed: 限时内最佳
  'on': 开
  'off': 关
  partial: 按需
  include: 附带
  omit: 不附带
  cosine: 余弦
  linear: 线性
  constant: 恒定
  builtin: 内置（transformers）
  llama.cpp: llama.cpp（GGUF 模型）
  vllm: vLLM（NVIDIA 显卡）
  gguf: GGUF，用于 llama.cpp 和 Ollama
  onnx: ONNX 静态图
  fp8: FP8，用于 vLLM
  int4: 4 位，用于 vLLM
  f16: F16：无损，体积最大
  q8_0: Q8_0：体积减半（默认）
  q4_k_m: Q4_K_M：体积小
  smallest: 得分不降的最小文件
  all: 三种都导出，便于比较
  sft: 回答（SFT）
  dpo: 成对偏好（DPO）
  kto: 好坏标记（KTO）
  lora: LoRA 适配器
  dora: DoRA 适配器
  rslora: rsLoRA 适配器
  full: 全量微调
  nf4: 4 位（NF4）
  none: 不使用
  fsdp: 每层切分（FSDP）
  layers: 各层分到各卡
  exact_match: 完全匹配
  final_number: 最终数值
  valid_json: 有效 JSON
  rouge_l: ROUGE-L 得分
  chrf: chrF 得分
  judge: 评审（模型标注）
  perplexity: 困惑度
  huggingface: Hugging Face 模型库
  modelscope: 魔搭社区
  offline: 离线
  json_fields: JSON 字段
  tool_calls: 工具调用
  macro_f1: 宏平均 F1
  distill: 教师模型的概率（蒸馏）
  label: 给每行打标签
  answer: 回答每一行
  questions: 写出问题和答案
  grpo: 奖励（GRPO）
  math: 数学等价
  xlsx: 'Excel 工作簿'
  csv: 'CSV 表格'
  jsonl: 'JSON Lines 文件'
  parquet: 'Parquet 文件'
  en: '英文'
  zh: '中文'
model:
  adapter: 适配器
  merged: 已合并
  deployed: 已部署
  base: 基座
catalog:
  cpu: 可用 CPU 训练
  cpu_slow: CPU，较慢
  gpu_6: 8 GB 显存
  gpu_10: 12 GB 显存
  gpu_16: 16 GB 显存
  gpu_24: 24 GB 显存
data:
  table: 共 {rows:,} 行。问题取自“{prompt}”列，答案取自“{answer}”列。
  implicit_pairs: '{rows:,} 对回答。“{chosen}”和“{rejected}”相同的开头作为问题，各自剩余的部分作为回答。'
  built: 共 {rows:,} 行。问题：{prompt} → 答案：{answer}
  chats: 共 {rows:,} 段对话，取自“{column}”。
  chatgpt: 共 {rows:,} 段 ChatGPT 导出的对话，每段取最后显示的分支。
  label_studio: 共 {rows:,} 个 Label Studio 任务。问题取自“{prompt}”，答案取自“{controls}”的标注。
  role:
    system: 系统提示词取自“{column}”。
    context: 问题的上下文取自“{column}”。
    choices: 选项取自“{column}”。
    reasoning: 思考过程取自“{column}”。
    history: 此前的对话取自“{column}”。
    tools: 工具取自“{column}”。
    images: 图片取自“{column}”。
    chosen: 较好的回答取自“{column}”。
    rejected: 较差的回答取自“{column}”。
    pair: 较好和较差的回答取自“{column}”。
    rating: 回答的好坏取自“{column}”。
  tagged_tools: 工具取自系统提示词中的 <tools>。
  json_answers: 有 {count:,} 个答案是对象或列表，将按 JSON 文本学习。
  title: 表格上方有 {count:,} 行未使用（{example}）。
  regional: 有 {count:,} 个单元格在 Excel 中可能随语言设置而显示不同。第 {line} 行读作 {example}。
  unused: 未使用：{fields}。
  first_row: 第一行：{row}
  encoding: 按 {name} 编码读取。
  text: 纯文本段落：{rows:,}，取自“{column}”。没有答案：不套用对话模板，每个词元都会被学习。
  beginning: 以上数字只统计了开头部分，训练时会读取全部。
  sheet: 来自工作表“{name}”。
  files: 来自 {count:,} 个文件。
  taken: 实际取用：{count:,}。
  identity: 教它名字的行：{count:,}，中英文各半。
  prompts: 共 {rows:,} 行。问题取自“{prompt}”。
  model_labelled: 其中 {count:,} 行由模型标注，第一行出自 {example}。
  repeated: '这多于它的行数，因此每行的学习次数是平常的 {times:g} 倍。'
status:
  queued: 排队中
  running: 运行中
  serving: 服务中
  succeeded: 已完成
  failed: 失败
  stopped: 已停止
  interrupted: 已中断
  overridden: 服务中，未通过检查
  stalled: 无响应
  held_back: '已拦下'
phase:
  starting: 正在启动
  fetching: 正在获取模型（MB）
  preparing: 正在准备数据
  loading: 正在加载模型
  training: 正在训练
  lining_up: 正在准备候选
  racing: 候选正在竞赛
  baselines: 正在为基线评分
  recording: 正在记录参考结果
  merging: 正在合并
  reloading: 正在新进程中加载模型
  checking: 正在通过 API 检查
  serving: 服务中
  stopping: 正在停止
  preflight: 正在试运行最长的批次
  compiling: 正在编译 GPU 内核，首次需要几分钟
  comparing: 正在比对张量
  reading: 正在读取数据
  installing: 正在安装 llama.cpp
  converting: 正在转换
  quantising: 正在量化
  ollama: 正在 Ollama 中试用 Modelfile
  evaluating: 正在提问
  joining: 正在启动各进程
  unpacking: 正在还原量化基座
  evaluating_base: 正在询问基座模型
  scoring: 正在计算困惑度和遗忘程度
  judging: 正在请评审模型打分
  uploading: 正在上传
  stalled: 引擎已无进展。如果不能自行恢复，将被重新启动。
  trying: 正在试程序会发送的各类请求
  calibrating: 正在衡量各权重的重要性
  benchmarking: 正在运行公开基准
  doubting: 正在查找存疑的行
  replaying: 正在向基座模型提通用问题
  following_up: 正在让基座模型根据工具结果作答
  teaching: 正在询问教师模型
  distilling: 正在保存教师模型的概率
  evaluating_teacher: 正在让教师模型答题
  scoring_start: 正在为训练前的回答打分
  trying_reward: 正在试用奖励
  gate_new: 正在向新版本提出门槛问题
  gate_live: 正在向现役版本提出门槛问题
  staging: 正在把节点所需的文件复制到任务文件夹
  slurm_queue: 正在 Slurm 队列中等待
  predicting: '正在逐行预测'
  writing: '正在写出表格'
  calibrating_confidence: '正在用留出行校准把握程度'
  saving_checkpoint: '正在保存检查点'
time:
  seconds: '{seconds} 秒'
  minutes: '{minutes} 分 {seconds} 秒'
  hours: '{hours} 小时 {minutes} 分'
job:
  left: 剩余 {time}
  stop: 停止
  resume: 继续
  make_room: 暂停它，运行后再恢复
  log: 日志
  traceback: 错误详情
  settings: 命令与设置
  saved: 保存位置
  earlier: 其他任务
  to_merge: 去合并
  to_deploy: 去部署
  to_chat: 去对话
  recheck: 重新检查
  help: 了解更多
  save_report: 保存报告
  to_export: 去导出
  download: 下载
  node: 在 {rank} 号机器上
  to_eval: 去评估
  to_predict: '用它处理表格'
  to_publish: '去发布'
  warnings: '有 {count} 处需要留意'
  resumes_at: '继续后，会从最近的检查点（第 {step:,} 步）接着训练。'
  resumes_anew: '它还没有检查点，继续后会从头训练。'
  resumes_race: '继续后会接着比赛，已完成的轮次不会重来。'
chart:
  title: 损失
  train: 训练
  held_out: 留出
  step: 第 {step} 步
verdict:
  pass: 通过
  warn: 警告
  fail: 未通过
  skipped: 未运行
headline:
  warn: 可以回答，但有警告
  fail: 未通过检查
  pass: '完好：这就是你训练的模型'
check:
  files: 文件
  prompt: 提示词
  smoke: 冒烟对话
  kept: 微调保留率
  drift: 偏差
about:
  files: 张量、配置、分词器、模板和停止符是否完整。
  prompt: 引擎为提示词生成的词元是否与训练时相同。
  smoke: 流式和非流式都能回答，并能自行停止。
  kept: 100% 表示训练后的模型，0% 表示基座。
  drift: 与训练后模型的差距是否在舍入误差之内。
report:
  prompt: 问题
  base: 基座模型
  tuned: 训练后的模型
  checked: 当前模型
  drift: 偏差 {drift:.2g} nat；{precision} 允许 {allowed:.2g}。
  from_disk: 参考结果是用磁盘上的适配器记录的，并非在训练时记录。
  tensors: 已将 {count:,} 个张量与“基座加更新”逐一比对。
  survived: 微调效果留存：
  update_scale: 反量化后的 {count:,} 个张量含有适配器更新量的 {scale:.0%}。
  parting: 两个回答从这里开始不同
  compared: '比较了已记录的 {recorded:,} 个词元中的 {tokens:,} 个，共 {rows:,} 行。'
  agreement: '其中 {value:.1%}（{low:.1%}–{high:.1%}）的位置上，概率最高的词元相同。'
  divergence: 'KL 散度为 {value:.2g}（{low:.2g}–{high:.2g}），第 99 百分位为 {tail:.2g}。'
  requests: 试过的请求
  rounded_away: '舍入使更新量损失了 {share:.0%}。'
  details: '检查的详情'
  kept: '微调保留率'
endpoint:
  url: 接口地址
  model: 模型名称
  engine: 引擎
  system: 请求不带系统提示词时，会自动使用模型训练时的那一条。
  logging: 正在记录请求，直到部署时勾选“停止记录”（--stop-logging）为止。
  other_system: 最近 10 分钟内有 {count:,} 个请求的系统提示词与训练时不同，这些回答未经检查。不发送系统提示词即可使用训练时的那一条。
  copy: 复制
  copied: 已复制
  context: 上下文 {tokens:,} 个词元
  command: 引擎的启动命令：
  key: 此服务需要 API 密钥。运行示例前，请先把密钥放入环境变量：{command}
  also: '或在能打开本页面的任何地方使用'
empty:
  train:
    title: 用你自己的示例训练模型
    text: 拖入一张包含问题和答案的表格，然后点击“开始训练”。损失曲线和训练前后的回答会显示在这里。
    question_1: 我的包裹到哪儿了？
    answer_1: 部门：物流
    question_2: 我忘记密码了。
    answer_2: 部门：账户
  merge:
    title: 生成一个独立的模型
    text: 合并会把适配器写入基座模型。随后会重新启动合并结果，并与你训练的模型对比。
  deploy:
    title: 把模型发布为接口
    text: 任何 OpenAI 客户端都可以调用。只有通过检查后，它才会接收请求。
  jobs:
    title: 还没有任务
    text: 在本页面或命令行启动的任务都会列在这里。关闭浏览器后它们仍会继续运行。
  export:
    title: 在别处运行模型
    text: 把模型转换给 llama.cpp、Ollama、ONNX Runtime 或 vLLM。结果会在对应的运行环境中启动并检查，并显示体积、速度和保留了多少微调效果。
  eval:
    title: 变好了吗？
    text: 用训练时留出的数据或你自己的文件，把模型与基座放在一起评分。
  predict:
    title: 用模型处理表格
    text: 你会拿回原来的表格，每一行旁边多了模型的答案和把握程度。
  models:
    title: '还没有模型'
    text: '你训练、合并或导出的每个模型都会列在这里，附带得分和所有可用的操作。'
  publish:
    title: '分享模型'
    text: '模型会连同写有训练方法和得分的说明一起上传到 Hugging Face。请先在“设置”中保存令牌。'
  verify:
    title: '它还是训练出的那个模型吗？'
    text: '可以填任何工具产生的文件夹或接口地址。再填上它应当对应的适配器，还能知道微调效果是否保留了下来。'
devices:
  memory: '{used:.1f} / {total:.0f} GB'
  busy: 负载 {percent:.0f}%
  free: 没有任务占用
  active: '{count} 个进行中'
  idle: 没有进行中的任务
chat:
  compare: 对比模型
  compare_help: 让第二个模型回答同样的消息。
  system: 系统提示词
  system_help: 初始值为该模型训练时使用的提示词；留空时也会使用它。
  sampling: 采样设置
  default: 模型默认值
  message: 消息
  placeholder: 输入消息后按回车
  empty: 发送第一条消息时会加载模型。
  send: 发送
  retry: 重试
  clear: 清空
  cut: 回答已达到长度上限，被截断。
  attach: 图片
  attached: '{name} 将随下一条消息发送。'
  only_labels: '无论问什么，这个模型都只会回答 {count:,} 个标签之一。发送第一条消息时会加载它。'
cli:
  runs_on: 任务仍在运行。如需结束：tuneproof stop {job}
  listening: Tuneproof 已启动：{url}
  local_password: 本机的其他账户需要密码才能进入，本次运行的密码：{password}
  password: 本次运行的密码：{password}（可用 TUNEPROOF_PASSWORD 自行设置）
  space: Space 正在构建：{url}
  space_api: 它的 API 地址将是 {url}
  space_secret: 它的密钥 {name}（只显示这一次）：{value}
  returned: 重启后已重新排队：{jobs}
rejects:
  download: 下载被跳过的行（CSV）
  file: 文件
  line: 行号
  reason: 原因
  row: 内容
  skip: 跳过这些行
survey:
  beginning: 在前 {count:,} 行中：
  no_duplicates: 没有重复的行。
  duplicates: 重复的行：{count:,}。
  no_conflicts: 没有答案互相冲突的问题。
  conflicts: 答案互相冲突的问题：{count:,}。
  no_overlap: '{rows:,} 条留出数据都不在训练数据中。'
  overlap: '{rows:,} 条留出数据中有 {count:,} 条也在训练数据中（不计大小写和标点）。'
  few_held_out: '留出数据只有 {rows:,} 行，不足以判断模型好坏：在这些行上得 50%，实际可能在 {low:.0%} 到 {high:.0%} 之间。要达到 {least} 行以上，请增加数据、提高留出比例，或另给留出数据。'
  none_held_out: 没有留出留出数据，因此训练无法说明模型的好坏。
  lines: 见 {file} 第 {other_line} 行和第 {line} 行。
  files: 见 {other_file} 第 {other_line} 行和 {file} 第 {line} 行。
  labels: 共 {count:,} 种标签，最多 {many:,} 行（“{most}”），最少 {few:,} 行（“{least}”）。
  even_labels: '{count:,} 个标签，每个 {many:,} 行。'
ability:
  has: 该基座支持：{names}。
  lacks: 不支持：{names}。
  separator: 、
  tools: 工具调用
  images: 图片
  prefix_tree: 共享提示词加速训练
  fused: 融合层加速训练
  gguf: 导出 GGUF 供 Ollama 使用
  vllm: 用 vLLM 部署
preview:
  title: 模型将学到什么
  loading: 正在用模型自己的模板渲染数据
  trained: 会被学习
  context: 仅作上下文
  special: 控制符
  cut: 在第 {limit:,} 个词元处截断
  skipped: …… 省略 {count:,} 个词元 ……
  row: '{why}：{file} 第 {line} 行。{tokens:,} 个词元中有 {trained:,} 个会被学习。'
  sequences: 这一行会拆成多条序列学习，每条都与模型实际看到的一致。
  why:
    first: 第一行
    special: 含控制符
    tools: 含工具调用
    turns: 多轮对话
    longest: 最长的行
  lengths: 每行长度（词元）
  advice: 中位数 {median:,}，最长 {longest:,}。建议的长度上限为 {suggested:,}，当前为 {limit:,}。
  sample: 基于 {count:,} 行的样本。
  more: '各行长度，以及这个基座支持什么'
figures:
  held_out_loss: "留出损失 {loss:.4f}（越低越好）"
  model: 导出结果
  format: 格式
  size: 体积
  speed: 每秒词元
  kept: 微调保留
  verdict: 结论
  checked: 检查对象
  line: '{size:,.0f} MB，每秒 {speed:,.0f} 个词元'
  exact_match: 完全匹配：{rows:,} 行中的 {exact_match:.1%}
  margin: 留出数据上的偏好差值：{margin:+.3f}（训练前为 0）。
traffic:
  requests_figure: '{value:,}（失败 {errors:,}）'
  tokens: 每秒词元
  tokens_figure: 峰值 {value:,.1f}
  first_token: 流式首词元时间
  first_token_figure: 平均 {value:.2f} 秒
  since: 10 分钟前
  now: 现在
  unsure: '因没把握而拒答'
  unsure_figure: '{value:.0%}（{errors:,} 次请求）'
  week_ago: '7 天前'
  requests: '发往此地址的请求（含检查）'
keys:
  title: API 密钥
  name: 密钥名称
  make: 创建密钥
  existing: 现有密钥
  revoke: 吊销
  open: 目前没有密钥，本机的任何客户端都可以调用 API。
  once: 请立即复制，之后无法再次查看。从现在起每个请求都需要密钥。
  for_snippets: 示例代码从环境变量读取密钥。请先在运行示例的终端中执行：
  may_train: 此密钥还可以通过 API 上传文件和训练
  needed: '每个请求都必须带上其中一个密钥：{names}'
pack:
  gguf: 运行 ./serve.sh（需要 llama-server）或“docker compose up”，然后在 http://127.0.0.1:{port}/v1 请求模型 {name}。使用 Ollama 请运行“ollama
    create 名称 --file model/Modelfile”。
  safetensors: 运行 ./serve.sh（需要 vLLM 和 NVIDIA 显卡）或“docker compose up”，然后在 http://127.0.0.1:{port}/v1 请求模型 {name}。model/
    文件夹也可以直接用 transformers 加载。要在 CPU 上部署适配器，请先合并。
  transformers: 先运行“pip install 'transformers[serving]'”，再运行 ./serve.sh，不需要显卡。然后在 http://127.0.0.1:{port}/v1 请求名为“model”的模型。
  transformers_adapter: 先运行“pip install peft 'transformers[serving]'”，再运行 ./serve.sh，不需要显卡。首次运行时会以 float32 把适配器合并到 merged/。然后在 http://127.0.0.1:{port}/v1 请求名为“merged”的模型。
  onnx: 先运行“pip install onnxruntime transformers jinja2”，再运行“python model/run_onnx.py 你好”。
  unservable: model/ 中的适配器可以用 PEFT 加载。vLLM 无法加载它，如需部署，请合并后下载合并的模型。
  system: 训练时使用了下面的系统提示词，每次请求都请带上：
fit:
  title: 放得下吗？
  fits: '{device}：约需 {needed:.1f} GB，共 {total:.1f} GB，放得下。'
  too_large: '{device}：约需 {needed:.1f} GB，只有 {total:.1f} GB，放不下。'
  processes: '{count} 个进程'
  tokens: 每次前向 {count:,} 个词元
  checkpointing_on: 激活重计算
  checkpointing_partial: 长行按需重计算激活
  checkpointing_off: 不重计算激活
  builtin: 内置引擎
  step:
    train: 训练
    merge: 合并
    export: 导出
    deploy: 部署
  serving: 部署约需 {needed:.1f} GB。
  measured: 内存峰值 {peak:.1f} GB，预估为 {estimate:.1f} GB。
eval:
  rows: 共 {rows:,} 行。括号内为 95% 置信区间。
  rows_unseen: 共 {rows:,} 行，不含训练过的 {seen:,} 行。括号内为 95% 置信区间。
  rows_seen: 这 {rows:,} 行全都训练过，因此这些分数不能说明它在新数据上的表现。
  noise: 差异在噪声范围内
  higher: 更高
  lower: 更低
  better: 变好
  worse: 变差
  changed: 按{metric}计，变好 {better:,} 行，变差 {worse:,} 行。
  likeness: 在 {count} 个通用问题上，它的回答与 {base} 的相似度为 {likeness:.0%}（chrF）。
  drop: 它在对方回答上的损失每词元变化 {drop:+.2f}，0 表示没有遗忘。
  column:
    line: 行号
    change: 变化
    prompt: 问题
    wanted: 标准答案
    tuned: 此模型
    base: 基座
    seen: 训练时见过
  against: '得分 {score:.0%}，不微调时为 {baseline_score:.0%}。'
  baseline: '{name}：{score:.1%} · 每秒 {speed} 行'
  headline:
    tied_beside_baseline: 与不微调的做法相比没有明显提升
    worse_beside_baseline: 不如不微调的做法
    better: 优于 {base}
    worse_on_seen: 在训练过的行上不如 {base}，其余的行上没有明显差别
    better_on_seen: 优于 {base}，但在没见过的行上未能证实
    worse: 不如 {base}
    noise: 与 {base} 没有明显差异：在噪声范围内
    alone: 没有可对比的基座，单独评分
  confusions: 最常见的混淆：标准答案
  replied: 实际回答
  times: 次数
  forgetting: 遗忘程度。
  examples:
    better: 变好的行
    worse: 变差的行
    lowest: 得分最低的行
    general: 对通用问题的回答
    wrong: 前 100 条未完全答对的行
  download: 下载全部行（CSV）
  unseen: '没训练过的 {rows:,} 行'
  seen: '训练过的 {rows:,} 行'
  part: 字段
  tool_names: 工具名称
  row_count: 行数
  label: 标签
  precision: 精确率
  recall: 召回率
  f1: F1 值
  by_label: 各标签
  show_wrong: 答错的行
  matrix: 混淆矩阵
  matrix_about: 每行是标准标签，每列是模型的回答。这里是最弱的 {count} 个标签。
  other: 其他
  task: 基准
  forgot:
    none: 它作为通用助手的能力基本不变。
    some: 它作为通用助手略有变化。
    much: 它作为通用助手明显变差了。如果在意，请在训练时选择“保持通用助手能力”（--replay 0.2）。
    ruinous: 它已不再是通用助手，只适合做这项任务。如果在意，请在训练时选择“保持通用助手能力”（--replay 0.2）。
  role:
    student: 学生
    teacher: 教师
    base: 基座
  contender: '{role} {name}：{score} · {size} · 每秒词元数：{speed}'
  gap_is_noise: 学生与教师的差异在随机波动范围内。速度是在这些数据上测得的，最多同时 16 个请求。
  gap_is_real: 学生与教师的差异超出了随机波动。速度是在这些数据上测得的，最多同时 16 个请求。
  on_file: '问题来自：{file}'
login:
  password: 密码
  submit: 登录
  wrong: 密码不正确。
  where: 密码是 TUNEPROOF_PASSWORD 的值；若未设置，见 Tuneproof 启动时的输出。
  log_out: '退出登录'
  ended: '登录已失效，任务仍在运行。'
teach:
  title: 教它更好的回答
  better: 它本该这样回答
  save: 保存纠正
  left: 左边的回答更好
  right: 右边的回答更好
  saved: 已保存到 {name}，共 {rows:,} 行。
  train: 用这些数据训练
settings:
  token: Hugging Face 令牌
  token_help: 用于受限模型和发布。保存后不再显示；留空则保持不变。
  save: 保存
  forget: 清除令牌
  server: 教师模型或评审模型的网址
  key: 该服务的 API 密钥
  key_help: 只发送给该服务器，保存后不再显示。留空保存即可清除。
  save_key: 保存密钥
  servers: 已保存密钥的服务器：{servers}
  saved: 已保存。
  no_keys: '没有保存任何密钥。'
  token_saved: '已保存一个令牌。'
  token_none: '这里没有保存令牌。'
  token_variable: '正在使用环境变量 HF_TOKEN 中的令牌。'
doctor:
  title: 这台机器准备好了吗？
  about: 检查驱动、torch、推理引擎、磁盘和模型库，并给出修复办法。
  run: 检查本机
  working: 正在检查
  bundle: 下载诊断包。
  bundle_about: 其中只有版本、数值和问题代码，不含日志、名称、路径、密钥或数据。
  driver: GPU 与驱动
  torch: torch 版本
  vllm: vLLM 引擎
  llama_cpp: llama.cpp 引擎
  gptq: GPTQ 与 AWQ
  disk: 剩余磁盘
  hub: 模型库
outdated:
  deleted: 已删除
  replaced: 已被取代
  changed: 已有改动
  failed: 复查未通过
  base_deleted: '基座已删除'
request:
  tool_call: 工具调用
  parallel_calls: 并行工具调用
  spaced_argument: 参数首尾带空白的工具调用
  spelling: 流式回答中的生僻字符
  schema: JSON 结构约束
  reply_form: 回答限定为它的标签或 JSON
  reasoning: 思考过程与答案分开
  concurrent: 多个请求同时发送
  long_prompt: 长提示
  prompt_of: '{tokens:,} 个词元的提示（上下文为 {context:,}）'
smallest:
  title: '各文件大小下的{metric}（{rows:,} 行）'
  full: 未量化
  as_good: 在误差范围内同样好
  unproved: 较低，但行数太少，无法判断是否出于偶然
  worse: 更差
  failed: 未通过检查
  kept: 已保留
score:
  before_and_now: '{metric}：在没见过的 {scored_rows:,} 行上，训练前 {base_score:.0%}，现在 {score:.0%}'
  now: '{metric}：在没见过的 {scored_rows:,} 行上为 {score:.0%}'
  against:
    better: '微调有效。{metric}：在没见过的 {scored_rows:,} 行上为 {score:.0%}，不微调时为 {baseline_score:.0%}'
    tied: '微调没有带来明显提升。{metric}：在没见过的 {scored_rows:,} 行上为 {score:.0%}，更简单的做法为 {baseline_score:.0%}'
    worse: '微调不如不微调。{metric}：在没见过的 {scored_rows:,} 行上为 {score:.0%}，更简单的做法为 {baseline_score:.0%}'
  interval: '换一批同类的行，得分会在 {score_low:.0%} 到 {score_high:.0%} 之间（95% 置信度）。'
  agreement: 一致率（{metric}）
  model_labelled: 这份数据中的答案由模型 {teacher} 标注。以它们为准的分数表示与该模型的一致程度，而不是正确率。
  compare: 与教师模型比较
  compare_in_terminal: 运行“tuneproof eval 名称”可以把它与教师模型、基座模型并列比较。
  labels: '由 Tuneproof 提供服务时，无论问什么，它都只会回答 {count:,} 个标签之一。这里显示的回答没有加这个限制，以便检查。'
  json: '由 Tuneproof 提供服务时，无论问什么，它都会按学到的结构回答 JSON。这里显示的回答没有加这个限制，以便检查。'
  before_export: '以下是导出前的得分，导出可能带来损失。评估一下就能知道。'
advice:
  title: 下一步：
  overfitting: '它过拟合了：留出损失在第 {step:,} 步最低。请勾选“保留最佳”或减少轮数后重新训练，或增加数据。'
  rare_labels: '它在这些数据太少的标签上出错：{labels}。请为它们增加数据。'
  improving: 训练结束时它还在进步。请提高训练强度再训练一次。
  levelled: 它已不再进步，增加步数没有帮助。请改正错误的行、增加新数据，或换更大的基座模型。
  nearly_perfect: 它几乎答对了全部留出数据。正式使用前，请再用新的问题试一试。
  gamed: '请先修改奖励再训练。增加数据或步数，只会让它学到同一条捷径。'
  few_held_out: '留出的 {rows:,} 行太少，看不出它有多好。请增加数据、调高留出比例后再训练（--eval-fraction 0.25），或用另一个文件评估。'
review:
  open: '复查它存疑的行（{count:,}）'
  in_terminal: '它存疑的训练数据有 {count:,} 行。运行“tuneproof report JOB rows.csv”可以列出。'
  title: '{name} 最存疑的行'
  file: 文件
  line: 行号
  doubt: 存疑程度
  place: '{file} 第 {line} 行'
  prompt: 问题
  answer: 你的答案
  reply: 模型的答案
  choice: 处理
  keep: 用我的
  accept: 用模型的
  drop: 删除此行
  train: 保存并重新训练
  save: 只保存
  drop_all: 全部标为删除
  close: 关闭
  saved: '已保存为 {name}。修改了 {changed:,} 个答案，删除了 {dropped:,} 行。'
  teachers_title: '{name} 中教师模型最没把握的答案'
  teachers_about: 它的错误多集中在这里。你可以修改答案，或删除该行。
  teachers_answer: 教师模型的答案
  confidence: 把握
  passage: 原文段落
  keep_row: 保留此行
  use: 保存并用于训练
  log_open: 复核记录的请求
  log_title: '{name} 最近收到的请求'
  log_about: 请修正或删除错误的回复。保留的行会与之前复核过的行一起成为训练数据。
  log_answer: 模型的回复
  predictions_title: '{name} 中模型最没把握的行'
  predictions_answer: '答案'
  is_right: '正确'
  unchecked: '未检查'
  update: '学习这些行并更新 {name}'
  keep_for_all: '保留这些修改'
  kept_for_all: '修改已保留。“全部运行”会采用它们；只要不改动设置，这些行不会再次询问。'
  predictions_about: '最没把握的排在最前面。请修正答案，或标记为正确。只有这些行会成为训练数据，你下载的表格不会改变。'
  about: '数据中写错的答案往往集中在这里，其中也夹杂着一些只是比较难的行。模型可能已经学会照着错的答案回答。可以直接在框里修改答案。'
reward:
  add_file: 添加奖励文件
  total: 奖励
  cut: 已截断
  trial: 训练前对奖励的试用
  extremes: 最近一步中，同一提示最好和最差的回答
  before_and_now: 奖励：训练前 {base_score:.3g}，现在 {score:.3g}（在 {scored_rows:,} 行从未见过的数据上）
  first_and_last: 训练中的奖励：开始时 {reward_first:.3g}，结束时 {reward_last:.3g}。
  within_noise: 这一变化在随机波动范围内。
  curve:
    reward: 奖励
    held_out_score: 留出得分
    reply_tokens: 回答长度（词元）
    flat_groups: 组内奖励无差别的比例
  own_copy: '它运行的是你上传的那份 {name}，修改你自己的文件不会影响它。'
  mend: '重新上传 {name} 并继续'
baseline:
  classical: 普通的词频分类器（TF-IDF）
  nearest: 照抄最相似训练行的答案
  prompted: 给了说明和示例的基座模型
  base: 原样的基座模型
  better: '不微调时最好的做法是“{baseline}”，微调后的模型明显更好。'
  worse: '“{baseline}”明显好于微调后的模型。请加大训练力度、增加数据，或换用更大的基座。'
  speed: 每秒行数
  before: '它所接续的模型'
  others: '其他对照：{scores}。'
  tied: '不微调时最好的做法是“{baseline}”，这些行不足以说明微调后的模型更好，但模型自己的得分依然有效。要分出高下，请用更多的行评估，或增加训练数据。'
coverage:
  title: '准确率与作答比例（从最有把握的行算起）'
  all: '全部行'
  at: '要求 {target} 的准确率时，它能回答 {answered:.0%} 的行，其余留给你。'
  basis: '由 {rows:,} 个留出行估计，置信度为 {certainty:.0%}。适用于与它们相似的行。'
  none: '{rows:,} 个留出行太少或错得太多，无法保证它有把握的那些行的准确率。'
  fold: '它有把握时答对的比例'
  at_all: '不必留下任何一行给你处理，它就能达到 {target} 的准确率。'
handover:
  integrity: '完整性检查'
  integrity_about: '这里只说明这些文件的回答是否与训练出的模型一致，不说明回答好不好。'
  failed: '请勿直接使用，原因见报告末尾。'
  codes: '问题代码：{codes}。'
  quotes: '本报告引用了数据中的行。用“tuneproof report --no-rows”可以去掉。'
  no_quotes: '本报告没有引用任何数据行、回复或提示词。'
  without_rows: '不含数据行的 HTML'
  not_scored: '它没有评过分，因此不知道效果如何。'
  task: '任务'
  open_task: '它用自己的话作答。'
  labels: '标签'
  data: '数据'
  rows: '{files}。用于训练：{trained:,} 行。留作测试：{held_out:,} 行。'
  size: '{size:,.0f} MB（完整模型）'
  adapter_size: '{size:,.1f} MB（适配器，需要配合基座模型）'
  speed: '速度'
  reply_time: '在检查它的机器上，单独一次回复用时 {seconds:.2g} 秒'
  mistakes: '典型错误（来自留出行）'
  label_task: '它为每段文本给出 {count:,} 个标签之一。'
  json_task: '它把每段文本转成一个 JSON 对象。'
  quotes_on_page: '本报告引用了数据中的行，也可以另存为不含数据行的版本。'
  scored_on: '得分来自它的训练“{name}”。'
storage:
  freed: '已释放 {size:,.0f} MB。'
  needed: '保留，{names} 还需要它'
  kept_base: '保留：它不是本工作区下载的，其他程序可能在用'
  kept_data: '保留：这可能是你仅有的一份'
  nothing: '没有可以释放的空间。'
  ask: '要删除不再需要的 {size:,.1f} MB 吗？（加 --yes 则不询问）'
  heading: '磁盘空间'
  about: '除模型之外占用空间的内容。基座删除后，需要时会重新下载。'
  what: '内容'
  why: '是否需要'
  title:
    base: '基座模型 {name}'
    checkpoints: '{name} 的检查点'
    cache: '缓存“{name}”'
    data: '上传和生成的数据文件'
  prune: '删除不再需要的文件（{size}）'
  spare: '已不再需要'
screen:
  eval: '评估模型'
  export: '导出模型'
  publish: '发布到 Hugging Face'
  verify: '检查模型或接口地址'
starter:
  tickets: '试试示例：工单分类'
  orders: '订单转 JSON'
  tools: '工具调用'
  identity: '中文助手的身份'
mix:
  file: '混入的文件 {number}'
  rows: '从中取用的行数'
  all: '全部，或 1000、2x'
role:
  system: '系统提示词：'
  user: '用户：'
  assistant: '模型：'
  tool: '工具：'
models:
  all: '全部模型'
  check_other: '检查别人的模型'
  search: '按名称、基座、数据或结论搜索'
  count: '模型：{count:,} 个。勾选多个即可比较。'
  none: '没有匹配的模型。'
  more: '显示更多'
  pick: '比较 {name}'
  unchecked: '未检查'
  not_scored: '没有得分'
  score: '得分'
  measured: '{metric}，共 {rows:,} 行'
  held_out_loss: '留出损失'
  other_rows: '它们的得分来自不同的数据行，分数高的不一定更好。请用同一个文件分别评估。'
  legend: '粗线：留出集；细线：训练集。'
  failed: '它没有通过最近一次检查，请不要使用。重新检查可以看到原因和解决办法。'
  evaluate_it: '它是完好的，但没有训练给它打过分。评估一下就知道它好不好。'
  check_it: '这些文件还没有经过检查，因此不显示得分。'
  made_from: '来自'
  made_into: '用于'
  see_training: '查看它的训练'
  clone: '修改设置后再训练'
  checkpoints: '检查点（{count} 个）'
  checkpoint: '第 {step:,} 步'
  clear: '删除这次训练的检查点和数据副本'
  confirm_clear: '这会释放 {size}，且无法撤销。模型会保留，但训练无法再继续，留出的数据行也会一并删除。'
  delete: '删除'
  confirm: '删除 {name} 会释放 {size}，且无法撤销。'
  delete_now: '永久删除'
  beside:
    better: '（不微调 {score:.0%}）'
    tied: '与更简单的做法（{score:.0%}）无明显差别'
    worse: '不如更简单的做法（{score:.0%}）'
  before_export: '导出前：'
