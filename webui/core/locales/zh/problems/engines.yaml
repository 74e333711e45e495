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
  many_models:
    message: '{url} 上的服务有 {count:,} 个模型（如 {names}），但没有指定用哪一个。'
    fix: 请在“API 名称”（--served-name）或“评审模型”（--judge-model）中指定。
  no_models:
    message: '{url} 上的服务没有列出任何模型。'
    fix: 请先部署模型，或指定模型名称。
  finish_reason:
    message: 回答的 finish_reason 为 {reason}，OpenAI 客户端会拒绝它。
    fix: 请升级该服务，或改用内置引擎部署。
  only_reasoning:
    message: 所有回答都只有推理过程，没有答案。
    fix: 请检查训练数据的推理之后是否有答案，以及引擎的推理解析器。
  empty:
    message: 所有回答都是空的。
    fix: 请检查训练数据和对话模板。
  stream:
    message: 温度为 0 时，流式回答（“{streamed}”）与非流式回答不同。
    fix: 请检查该服务的流式输出。
  ollama:
    message: 在 Ollama 中，模型训练过的一类请求没有通过。{cause}
    fix: 这类请求请在这里用 llama.cpp 部署该文件。
  filtered:
    message: '{model} 的内容过滤拦下了 {total:,} 条回答中的 {count:,} 条，它们计为错误。'
  unmarked:
    message: 评审模型没有给 {total:,} 条回答中的 {count:,} 条打分，这些行不计入其得分。
  dropped_token:
    message: 模型按训练写出了 {token}，但它是特殊词元，被服务端从回复中删掉了。
    fix: 请在模型的分词器文件中把它的 "special" 设为 false。Tuneproof 自己的训练会自动这样做。
  calls_plain:
    message: '某一行的工具调用返回为 {got}，而训练后的模型写的是 {wanted}。'
    fix: 请检查服务的工具调用解析器，或改用内置引擎部署。
  calls_streamed:
    message: '流式输出时，某一行的工具调用返回为 {got}；非流式时是 {wanted}。'
    fix: 请检查服务的工具调用解析器，或改用内置引擎部署。
  calls_forced:
    message: 'tool_choice 为 "required" 时，某一行的工具调用返回为 {got}；为 "auto" 时是 {wanted}。'
    fix: 请把 tool_choice 保持为 "auto"，或改用内置引擎部署。
  garbled:
    message: '模型写出的是 {wanted}，客户端收到的却是 {got}。'
    fix: 请升级引擎，或改用其他引擎部署。
  schema_ignored:
    message: '服务接受了 JSON schema 却没有遵守，回复是 {got}。'
    fix: 请升级服务，或改用内置引擎部署。
  schema_changes:
    message: '加上一个原答案本就符合的 JSON schema 后，模型回复的是 {got}，而不是 {wanted}。'
    fix: 请不要传 response_format，或让训练数据中 JSON 的空格与服务的写法一致。
  form_ignored:
    message: '服务没有把回答限定为模型的标签或 JSON，回复是 {got}。'
    fix: 请升级服务，或改用内置引擎部署。
  form_changes:
    message: '限定为标签后，模型回复的是 {got}；不加限定时是 {wanted}。'
    fix: '请改用内置引擎部署，或传入类型为 "text" 的 response_format。'
  reasoning_in_answer:
    message: '思考过程混在了答案里：{got}'
    fix: 请开启服务的思考过程解析器，或改用内置引擎部署。
  concurrent:
    message: '与其他请求同时发送时，回复与单独发送时相差 {drift:.2g} nat，而舍入只能解释 {allowed:.2g}。'
    fix: 问题出在服务的批处理或前缀缓存。请升级服务，或改用其他引擎部署。
  concurrent_words:
    message: '温度为 0 时，{total} 条回复中有 {count} 条在并发时与单独发送时文字不同。'
    fix: 请检查服务的批处理，以及它是否遵守温度设置。
  long_prompt:
    message: '上下文为 {context:,}，但 {tokens:,} 个词元的提示失败了。{cause}'
    fix: 请用更短的上下文部署。
  prompt_cut:
    message: '发给服务的是 {tokens:,} 个词元，它只读了 {read:,} 个，且没有报错。'
    fix: 请调大服务的上下文，或让提示短于这个长度。
  no_judge:
    message: 评审模型 {model} 没有给试评的答案打分。
    fix: 请选择能遵循指令的模型作为评审。
withheld:
  any:
    message: 此部署不会接收请求。同名的旧部署不受影响。
    fix: 如果可以接受该问题，你可以强制发布。
    button: 仍然发布
overridden:
  any:
    message: 它未通过检查，只是因为被强制发布才在提供服务。
  predicts:
    message: '{model} 未通过检查，它的预测可能与训练出的模型不一致。'
engine_changed:
  memory:
    message: GPU 放不下 vLLM 和这个模型，因此改用内置引擎部署。
  failed:
    message: vLLM 无法启动，因此改用内置引擎部署，速度较慢。原因：{cause}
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
  frozen:
    message: 引擎连续 {seconds} 秒没有进展，已被终止。
export_unsupported:
  gguf_experts:
    message: 这个 {type} 模型含有专家层或循环层，而 Tuneproof 只能为同系列的稠密模型写出 GGUF。
    fix: 请先合并，再用 llama.cpp 的 convert_hf_to_gguf.py 转换，然后用 tuneproof verify 检查得到的文件。
    fix_on_page: '请先合并，再用 llama.cpp 的 convert_hf_to_gguf.py 转换，然后在“模型”页用“检查别人的模型”检查得到的文件。'
  experts:
    message: 这个 {type} 模型是混合专家模型，它的专家层无法在这里量化。
    fix: 请用 vLLM 部署，并加上引擎参数“--quantization fp8”，在加载时量化。
  family:
    message: Tuneproof 只能为 {known} 写出 GGUF，而这是“{type}”模型。
    fix: 请先合并，再用 llama.cpp 的 convert_hf_to_gguf.py 转换，然后用 tuneproof verify 检查得到的文件。
    fix_on_page: '请先合并，再用 llama.cpp 的 convert_hf_to_gguf.py 转换，然后在“模型”页用“检查别人的模型”检查得到的文件。'
  tokenizer:
    message: Tuneproof 无法把该模型的分词器（{kind}）写成 GGUF。
    fix: 请先合并，再用 llama.cpp 的 convert_hf_to_gguf.py 转换，然后用 tuneproof verify 检查得到的文件。
    fix_on_page: '请先合并，再用 llama.cpp 的 convert_hf_to_gguf.py 转换，然后在“模型”页用“检查别人的模型”检查得到的文件。'
  tensor:
    message: Tuneproof 不知道张量 {name} 在 GGUF 中的位置。
    fix: 请先合并，再用 llama.cpp 的 convert_hf_to_gguf.py 转换，然后用 tuneproof verify 检查得到的文件。
    fix_on_page: '请先合并，再用 llama.cpp 的 convert_hf_to_gguf.py 转换，然后在“模型”页用“检查别人的模型”检查得到的文件。'
  setting:
    message: Tuneproof 无法把 {name} = {value} 写入 GGUF。
    fix: 请先合并，再用 llama.cpp 的 convert_hf_to_gguf.py 转换，然后用 tuneproof verify 检查得到的文件。
    fix_on_page: '请先合并，再用 llama.cpp 的 convert_hf_to_gguf.py 转换，然后在“模型”页用“检查别人的模型”检查得到的文件。'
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
gate:
  worse:
    message: 未能通过门槛：在 {rows:,} 行上它的得分是 {score:.0%}，现役版本是 {live_score:.0%}。{name} 保持不变。
    fix: 请查看发生变化的行。
    button: 不设门槛，直接部署
  lower:
    message: 它的得分是 {score:.0%}，被取代的版本是 {live_score:.0%}。在 {rows:,} 行上这可能只是偶然，所以门槛放行了。
    fix: 更多的行才能分出高下。运行“tuneproof rollback {name}”可换回原来的版本。
    fix_on_page: '更多的行才能分出高下。点“回滚”可换回原来的版本。'
  unproved:
    message: 未能通过门槛：它的得分是 {score:.0%}，现役版本是 {live_score:.0%}。按这 {rows:,} 行估计，它最多可能差 {drop:.0%}。{name} 保持不变。
    fix: 请查看发生变化的行。更多的行才能判断这是不是偶然。
    button: 不设门槛，直接部署
  blind:
    message: 未能通过门槛：两个版本一行都没答对，所以这些行说明不了问题。{name} 保持不变。
    fix: 请检查文件和评分方式是否适合这项任务。
    button: 不设门槛，直接部署
  absent:
    message: 未能通过门槛：{name} 的最新版本 {model} 已暂停或停止，两者无法比较。
    fix: 请先启动那个版本。如果两者无法同时放入显存，请用同一个文件分别评估它们。
    button: 不设门槛，直接部署
  alone:
    message: 没有其他部署在为 {name} 提供服务，所以门槛没有比较对象。
  trained:
    message: 门槛文件的 {total:,} 行中，有 {count:,} 行只有新版本训练过。剩下的不足公平比较所需的 {least} 行，因此线上版本继续提供服务。
    fix: 请给门槛文件换上新版本没有训练过的行。
    button: 不经门槛直接部署
  few_rows:
    message: 门槛文件只有 {rows:,} 行问答，至少需要 {least} 行。
    fix: 请增加行数。行数太少时，更差的模型也会被当作偶然而放行。
no_rollback:
  unknown:
    message: 从未以 {name} 这个名称部署过。
    fix: 请使用客户端请求时所用的名称。
  first:
    message: '{name} 没有更早的版本。'
  changed:
    message: '{name} 的第 {version} 版是 {model}，它的文件已被改动或删除。'
    fix: 请恢复这些文件，或以该名称部署另一个模型。
engine_missing:
  slurm:
    message: 找不到 Slurm 的 {program}。
    fix: 请在可以提交作业的机器上运行 Tuneproof。
no_calibration:
  free_text:
    message: '该模型生成的是自由文本，无法校准。'
    fix: '请不要设置目标准确率。'
  no_rows:
    message: '该模型没有校准数据，这里也没有可用来校准的留出行。'
    fix: '请在这里训练并留出一些行，或不要设置目标准确率。'
  few_rows:
    message: '{rows:,} 个留出行太少，无法证明 {target} 的准确率，至少需要 {needed:,} 行。'
    fix: '请不要设置目标准确率，或留出更多的行再训练。'
  rounded:
    message: '该模型在校准之后经过了量化，而这里没有它的留出行，无法重新校准。'
    fix: '请在训练它的工作区中使用，或不要设置目标准确率。'
  not_tried:
    message: '这里没有它的留出行，因此未在此引擎上验证目标，沿用训练时的校准。'
  out_of_reach:
    message: '它在 {rows:,} 个留出行上的正确率为 {score:.0%}，即使只看最有把握的行，也无法证明 {target} 的准确率。它会拒答所有请求。'
    fix: '请降低目标，或用更多数据训练。'
  all_unsure:
    message: '它在 {rows:,} 个留出行上的正确率为 {score:.0%}，即使只看最有把握的行，也无法证明 {target} 的准确率。因此所有行都标为没把握。'
    fix: '请降低目标，或用更多数据训练。'
  too_high:
    message: '{rows:,} 个留出行太少，无法证明 {target} 的准确率，至少需要 {needed:,} 行。'
    fix: '这些行最多只能证明 {highest:g}（--target-accuracy）。也可以不设目标，或留出更多的行再训练。'
cannot_update:
  not_serving:
    message: '没有任何部署在为 {name} 提供服务。'
    fix: '请先部署：新版本需要与现役版本比较。'
  under_way:
    message: '{name} 已有一个新版本在处理中。'
    fix: '请等它完成，这样下一次更新才会包含它的数据。'
  no_training:
    message: '{model} 并非来自数据仍在本工作区中的某一次训练。'
    fix: '请用全部数据训练，再带门槛部署。'
  reward:
    message: '{model} 是用奖励训练的，而不是用答案。'
    fix: '请用全部数据训练，再带门槛部署。'
  nothing_new:
    message: '{file} 的每一行 {model} 都已经有了。'
  few_rows:
    message: '只有 {rows:,} 个留出行，而门槛比较两个版本需要 {least} 行。'
    fix: '请至少提供 {needed:,} 个新行，其中一部分也会被留出。'
