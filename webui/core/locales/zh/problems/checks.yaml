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
  wrapped:
    message: 保存适配器时，模型的封装方式与 {base} 不同。适配器中名为 {theirs} 的层，在这里是 {ours}。
    fix: 请用加载基座所用的 transformers 版本，从未封装的模型重新保存，或重命名其张量。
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
  replaced:
    message: '{model} 是在之前名为 {base} 的模型上训练的，而这个名称现在属于 {job} 生成的另一套权重。'
    fix: 请把之前的模型放回工作区（名称不限），或重新训练。
  resumed:
    message: '{model} 的权重与此次训练开始时不同，检查点已不再适用。'
    fix: 请放回之前的模型，或开始新的训练。
weights_mismatch:
  missing:
    message: '{model} 有 {count:,} 个张量缺失或形状错误（例如 {example}），加载后会变成随机数。'
    fix: 请重新生成或下载该模型。
    button: 重新合并
  beside_adapter:
    message: '适配器 {adapter} 旁边有不属于它的权重文件：{files}。如果它们也经过了训练，单凭适配器就不是训练出的那个模型。'
    fix: 请用训练它的工具来合并。如果不需要这些文件，请把它们移出该文件夹。
  changes_base:
    message: 加载适配器 {adapter} 会改动基础模型的权重（PiSSA、OLoRA 即如此），同一基础模型上的其他模型都会答错。
    fix: 请单独部署它，或先合并。
  stale:
    message: '{folder} 中除了其他权重还有 {file}，不同引擎会加载不同的文件。'
    fix: 请删除残留的文件。
    button: 重新合并
  unmerged:
    message: 适配器应改变的 {total:,} 个张量中，有 {count:,} 个没有得到它的更新，例如 {example}。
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
  differs:
    message: 它的配置中 {name} = {got}，而训练时是 {wanted}。检查用的问题上看不出差别，其他提示上可能会有。
    fix: 如果不是有意修改，请恢复基座模型的 config.json。
  gguf_value:
    message: '{file} 中 {name} = {got}，而训练时是 {wanted}。'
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
  system_not_in_files:
    message: '{folder} 的对话模板里没有模型训练时的系统提示词。其他程序加载这些文件后，回答时不会带上它。'
    fix: 请在这里合并或导出该适配器，或在每次请求中发送那条系统提示词。
  system_not_served:
    message: 该服务器不会补上模型训练时的系统提示词，不发送它的客户端会得到不同的回答。
    fix: 请让服务器使用模型文件夹里的对话模板，或在每次请求中发送那条系统提示词。
  default_system:
    message: 有 {count:,} 行没有系统提示词，会使用模板自带的，而其他行使用各自的。
    fix: 可以设置系统提示词，让这些行也使用你的。
  reasoning:
    message: 带推理内容、但该模型的模板不写入或默认关闭推理的行：{count:,}。第一处在 {file} 第 {line} 行。
    fix: 只有答案会被学习。请改用默认会思考的模型，或把推理不加标签地写进答案。
  shared:
    message: 适配器 {adapter} 的对话模板与其他的不同，而一个服务只能有一个模板。
    fix: 请单独部署它。
  gguf_template:
    message: '{file} 没有对话模板，llama.cpp 会改用默认模板。'
    fix: 请在这里导出。
  ollama:
    message: 在 Ollama 中，Modelfile 的模板生成了不同的提示词。{cause}
    fix: 请用 llama.cpp 部署该文件，它在那里通过了检查。
  conversation:
    message: '与你的数据同类的提示和训练时一致，但带系统提示词和历史对话的提示不一致：{got}。'
    fix: 请恢复训练时的对话模板。
  teacher_template:
    message: "教师模型 {teacher} 的对话模板不同，而它读到的是学生模型的格式，教学效果可能不如它自己作答。"
  teacher_system:
    message: "教师模型 {teacher} 训练时使用了系统提示词，而这些数据没有，教学效果可能不如它自己作答。"
    fix: "请使用同样的系统提示词训练（--system）。"
  stored_teacher:
    message: "某一行的词元与教师模型读到的不同，例如模板写入了日期而日期已经变了。"
    fix: "请继续该任务。"
never_stops:
  calls:
    message: 拿到工具结果后，模型在 {total} 次尝试中有 {count} 次再次调用工具，而没有作答。执行这些调用的程序可能永远等不到回答。
    fix: 请加入一些调用之后还有后续的对话，包含工具结果和最终回答。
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
    fix: 请指定适配器来对照检查。在本工作区训练或合并的模型都有参考记录。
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
    fix: 执行“ollama create”之后，可在“模型”页检查它的地址。
  ollama_tools:
    message: 未在 Ollama 中测量微调保留率：记录的每一行都带有工具，而 Ollama 会按另一种顺序写出工具。
    fix: 同一个文件已在 llama.cpp 中测量过。请在 Ollama 中试几条你自己的请求。
  ollama_failed:
    message: 无法试用 Modelfile。{cause}
    fix: 请更新 Ollama。
  other_machine:
    message: 本机已完成分担的部分，结果在 0 号机器上保存并检查。
  base:
    message: 无法询问基座模型，因此只对此模型单独评分。{cause}
  other_prompt:
    message: 模型收到的提示词与训练时不同，此项检查因此没有意义。
  calls:
    message: 未能验证：没有一行既放得进上下文、训练后的模型又能一字不差地答出。
  calls_changed:
    message: 未能验证：这份权重已不能一字不差地写出该行的调用。
  spelling:
    message: 未能验证：无法让模型写出测试文本。
  schema:
    message: 未能验证：词元用完时模型仍在思考。
  concurrent:
    message: 未能验证：服务同时接受的请求太少。
  long_prompt:
    message: 未能验证：服务拒绝了长提示，或不统计其词元数。
  teacher:
    message: "没有与教师模型比较。{cause}"
  teacher_url:
    message: "没有与教师模型比较，因为那会把这些数据发送到 {url}。"
    fix: "如果同意，请指明教师模型（--teacher）。"
    button: "发送并比较"
barely_trained:
  any:
    message: 适配器几乎没有改变模型（{signal:.2g} nat）。
    fix: 请延长训练或提高学习率。
  too_low_to_compare:
    message: 未量化的模型得分只有 {score:.0%}，即使变差也看不出来，因此没有尝试低于 Q8_0 的量化。
    fix: 请继续训练，或自行选择量化方式。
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
  trait:
    message: '在某一类行上，模型与训练后的模型相差 {drift:.2g} nat，而 {precision} 只能解释 {allowed:.2g}。{rows}'
    fix: 请用适配器重新生成。
    button: 重新合并
  rows_with_tool_call:
    message: '问题出现在带工具调用的行上。'
  rows_with_parallel_calls:
    message: '问题出现在带并行工具调用的行上。'
  rows_with_reasoning:
    message: '问题出现在带思考过程的行上。'
  rows_with_json:
    message: '问题出现在答案为 JSON 的行上。'
  rows_with_turns:
    message: '问题出现在多轮对话上。'
  rows_with_images:
    message: '问题出现在带图片的行上。'
  rows_with_added_tokens:
    message: '问题出现在含新增词元的行上。'
  rows_with_long:
    message: '问题出现在长提示上。'
  rows_in_script:
    message: '问题出现在{script} 文字的文本上。'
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
  vocabulary:
    message: '词元 {token} 现在对应 {got}，而训练时是 {wanted}。回复会变成别的文字。'
    fix: 请使用训练时的分词器。
    button: 重新合并
  teacher:
    message: "教师模型 {teacher} 与 {model} 的分词器不同，它给出的概率对应的是另一套词元。"
    fix: "请选择同一系列的教师模型；或者让它写出答案，再用它们训练。"
    button: "让它写出答案"
outdated:
  deleted:
    message: '{name} 已被删除。'
  replaced:
    message: 此任务生成的模型已被删除，现在的 {name} 是另一个模型。
  changed:
    message: '{name} 或其基座的文件在这次检查之后有改动。'
    fix: 请重新检查。
  failed:
    message: '{name} 当时通过了检查，但最近一次检查未通过。'
    fix: 重新检查即可查看原因。
  restart:
    message: 服务已停止，且没有重新启动，因为 {name} 的文件在部署之后有改动。
    fix: 继续此任务，即可检查并部署现在的文件。
  teacher:
    message: "{name} 已经不是当初教它的那个模型。"
  base_deleted:
    message: '{name} 是适配器，而它的基座 {base} 已被删除。没有基座，它无法回答。'
    fix: '请放回该基座，或使用由它合并出的模型，或换一个基座重新训练。'
