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
  rows:
    message: "{file} 超过 {limit:,} 行，超出了一个任务能询问教师模型的上限。"
    fix: "请拆分文件，或设置“行数”（--rows）。"
  sheet_rows:
    message: '表格有 {rows:,} 行，而一个工作表最多容纳 {limit:,} 行。'
    fix: '请保存为 CSV、JSONL 或 Parquet。'
  sheet_cell:
    message: '“{column}”列有一个单元格有 {characters:,} 个字符，而 Excel 最多容纳 {limit:,} 个。'
    fix: '请保存为 CSV、JSONL 或 Parquet。'
unreadable_data:
  system:
    message: 无法打开 {file}：{cause}。
    fix: 请检查文件权限。
  format:
    message: '{file} 是 {format} 文件。'
    fix: 请另存为 Excel、CSV、JSON 或纯文本。对于 PDF 或 .docx 文件，可以用“tuneproof generate”生成问答。
    fix_on_page: '请另存为 Excel、CSV、JSON 或纯文本。对于 PDF 或 .docx 文件，可以让教师模型生成问答。'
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
    message: '{file} 每行只有一段文本，没有答案。'
    fix: 可以让教师模型来写（“tuneproof generate”），或加一列写上每行的标签或答案。或者勾选“纯文本”（--raw-text），直接学习这些文本。
    fix_on_page: '可以在下面让教师模型来写，或加一列写上每行的标签或答案。也可以把它们当作纯文本直接学习（--raw-text）。'
  repeated:
    message: '{file} 第 {line} 行有两列都叫“{column}”。'
    fix: 请重命名其中一列。
  damaged:
    message: '{file} 不完整、已损坏或已加密（{cause}）。'
    fix: 请重新复制或保存，且不要设置密码。
  workbook:
    message: 无法把 {file} 作为工作簿读取（{cause}）。
    fix: 请重新保存为 .xlsx 或 CSV，且不要设置密码。
  document:
    message: "无法把 {file} 作为文档读取（{cause}）。"
    fix: "如果它有密码，请先去掉；或者打开后重新保存。"
  changed:
    message: '{file} 在预测过程中被修改了。'
    fix: '请继续该任务，它只会询问新增的行。'
no_rows:
  race:
    message: '{file} 中不同的问题太少，无法留出一部分来评选候选。'
    fix: 请增加数据，或不使用参数扫描和时间预算。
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
  answered:
    message: '{file} 中已有这个问题的另一条回答，并保持不变：{answer}'
    fix: 如需替换，请写下更好的回答并保存。
  no_reply:
    message: 还没有可保存的内容。
    fix: 请先获得一条回答，再写下更好的回答。
  review_gone:
    message: 这次训练保存的数据副本已被删除。
    fix: 请重新训练，以得到新的列表。
  nothing_decided:
    message: 没有修改或删除任何行，数据与原来一样。
    fix: 请修改答案、采用模型的答案，或删除某一行。
  teacher:
    message: "教师模型的回答都不能用于训练。第一个问题是：{first}"
  no_text:
    message: "这些文件中没有文字：{files}"
    fix: "扫描件里只有图片，请先做文字识别（OCR）。"
  no_requests:
    message: 记录中没有发给 {name} 且尚未复核的请求。
  all_dropped:
    message: 复核过的请求都已删除，没有可用于训练的行。
  no_prediction:
    message: '没有任何一行得到预测。第一行：{first}'
  nothing_confirmed:
    message: '还没有修正任何一行，也没有把任何一行标为正确。'
ambiguous_columns:
  ask:
    message: 无法确定 {file} 中哪列是问题、哪列是答案。现有的列：{columns}。
    fix: 请手动选择（--prompt-column 和 --answer-column）。
  numbered:
    message: '{file} 似乎没有表头，无法确定第 {columns} 列中哪列是问题、哪列是答案。它的第一行是：{first_row}'
    fix: 请按编号选择（--prompt-column 和 --answer-column），或指明第一行是表头（--header yes）。
  layout:
    message: 无法识别 {file} 的结构。它包含：{columns}。按对话读取时出错：{first}
    fix: 请选择问题和答案（--prompt-column 和 --answer-column）。
  template:
    message: 问题模板没有用到 {file} 的任何一列。它包含：{columns}。
    fix: 请把列名写在花括号里。
  absent:
    message: '{file} 中没有“{column}”列。'
    fix: 现有的列：{columns}。
  text:
    message: 无法确定 {file} 的哪一列是文本。它包含：{columns}。
    fix: 请把它选为问题列（--prompt-column）。
  question:
    message: "不清楚要把 {file} 的哪一列交给模型：{columns}。"
    fix: "请在“列”中选择问题列（--prompt-column），或用多列拼出问题（--prompt-template）。"
  trained:
    message: '模型训练时用到了“{column}”列，但 {file} 没有这一列。它的列是：{columns}。'
    fix: '请添加该列或改名，或指定用哪一列代替。'
ambiguous_part:
  ask:
    message: 无法确定读取 {file} 的哪一部分。它包含：{parts}。
    fix: 请选择其一（--data-part）。
  sheets:
    message: 无法确定读取 {file} 的哪些工作表。它包含：{parts}。
    fix: 请选择一个或多个（--data-part A/B）。
bad_row:
  total:
    message: '{file} 中有 {count:,} 行被跳过，剩余 {left:,} 行。'
  many:
    message: '{file} 的 {total:,} 行中有 {count:,} 行无法使用。第一处：{first}'
    fix: 请修正文件，或跳过这些行（--skip-bad-rows）。
    button: 跳过这些行并开始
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
  repeated_key:
    message: '{file} 第 {line} 行的“{name}”有两个不同的值，无法确定该用哪一个。'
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
    fix: 请选择能调用工具的模型。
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
  prefill:
    message: '{file} 第 {line} 行的提示以回答的开头结尾（预填充）。只能学习完整的回答。'
    fix: 请把这段开头从提示移到回答里。
  mixed_loss:
    message: '{file} 第 {line} 行的同一个回答里，一部分标为要学习，另一部分标为不学习。回答的文字和工具调用只能一起学习。'
    fix: 请给它们相同的标记，或删去不需要学习的部分。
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
  part:
    message: '{file} 第 {line} 行含有“{type}”类型的内容，无法用于训练。'
  misplaced:
    message: '{file} 第 {line} 行在“{role}”角色的消息里含有工具调用、工具结果或思考过程。'
  attachment:
    message: '{file} 第 {line} 行的对话带有图片等附件，无法从导出文件中读取。'
  unlabelled:
    message: '{file} 第 {line} 行的任务还没有标注。'
  choice:
    message: '{file} 第 {line} 行的答案是 {answer}，不是它的 {count} 个选项之一的编号。'
  parallel_calls:
    message: '{file} 第 {line} 行同时调用了多个工具，而这个模型的对话模板只能写出其中一个。'
  unscored:
    message: 以差评回答结尾的行未评分：{count:,} 行。
  edited:
    message: '{file} 第 {line} 行的新答案是空的，或其中工具调用的参数不是 JSON 对象。'
    fix: 请改正它，或删除这一行。其他处理结果仍保留在表格中。
  refused:
    message: "教师模型拒绝回答 {file} 第 {line} 行：{cause}"
  cut_reply:
    message: "教师模型对 {file} 第 {line} 行的回答被截断了。"
    fix: "请调高“回答长度上限”（--max-tokens），或要求更短的回答。"
  empty_reply:
    message: "教师模型对 {file} 第 {line} 行的回答是空的。"
  no_label:
    message: "教师模型对 {file} 第 {line} 行的回答不是给定的标签：{reply}"
  off_schema:
    message: "教师模型对 {file} 第 {line} 行的回答不符合模式：{cause}"
  unsupported:
    message: "{file} 的段落 {line} 不能支持教师模型对“{question}”的回答：{answer}"
  all_alike:
    message: "教师模型给全部 {count:,} 行的答案都一样：{answer}"
    fix: "用它们训练的模型只会给出这个答案。请换一个指令，或换一个更大的教师模型。"
  no_text_prompt:
    message: "{file} 第 {line} 行带有图片或是纯文本，而奖励训练需要文字提示。"
  blank:
    message: '{file} 第 {line} 行是空行。'
  header:
    message: '{file} 第 {line} 行重复了表头。'
  model_refused:
    message: '模型无法处理：{cause}'
  beyond_context:
    message: '超出了模型的上下文长度（{context:,} 词元）。'
  reply_cut:
    message: '回复在 {limit:,} 个词元（“最长回复”）后仍未结束。'
  unanswered:
    message: '{total:,} 行中有 {count:,} 行没有预测。它们仍在原位，原因写在最后一列。'
  no_prediction:
    message: '{file} 第 {line} 行没有预测。{cause}'
row_too_long:
  context:
    message: '{total:,} 行中有 {count:,} 行超过了该模型 {limit:,} 个词元的上下文，最长的一行有 {longest:,} 个词元。训练没有开始。'
    fix: 请改用上下文更长的模型，或缩短这些行。也可以截断它们（--max-length {limit}），这样会丢掉答案的结尾，问题本身就超长的行会整行丢弃。
    button: 截断后训练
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
  cut_replies:
    message: '{model} 的 {total:,} 条回答中有 {count:,} 条因达到长度上限被截断，按截断后的内容评分。'
    fix: 如果它需要更多篇幅（例如用于思考），请调大“回答长度上限”（--max-tokens）。
  teacher:
    message: "有些行超过了教师模型 {teacher} 能读取的 {limit:,} 个词元。"
    fix: "请在该长度处截断（--max-length）。"
    button: "截断"
no_trainable_tokens:
  cut:
    message: '{limit:,} 个词元的上限截掉了所有答案，模型将学不到任何内容。'
    fix: 如果模型的上下文允许，请调高到 {longest:,}。
    button: 调高上限并训练
  rows:
    message: 没有任何一行可用于训练该模型。第一处：{first}
    fix: 请修正数据，或换一个模型。
special_token:
  any:
    message: 含有模型控制符文字的行：{count:,}。第一处在 {file} 第 {line} 行，是 {token}。
    fix: 模型会把它当作控制符而不是文字。若非有意，请删除。
held_out_overlap:
  any:
    message: '{total:,} 条留出数据中有 {count:,} 条与训练数据的问题相同。'
    fix: 它们会让结果显得更好，因此不计入留出损失和得分。
  scored:
    message: '{total:,} 行中有 {count:,} 行的问题，是其中一个模型训练时见过的。'
    fix: 这些行单独计分。若还有其他行，主要指标只统计其他行。
  gate:
    message: 门槛的 {total:,} 行中，有 {count:,} 行只有新版本训练过，已略去不计。
    fix: 请不要把门槛文件中的行放进训练数据。
unused_preferences:
  any:
    message: 有 {count:,} 行还带有较差的回答，本次训练不会用到。
    fix: 若要同时利用两者，请把“学习方式”设为 DPO。
unused_data:
  fields:
    message: '{file} 中未使用的字段：{fields}。'
    fix: 如果模型应当学习其中的内容，请在“列”中选择它（如 --answer-column 或 --prompt-template）。
  trailing:
    message: 有 {count:,} 行在最后一个回答之后还有内容，这部分未使用。{file} 第 {line} 行略去了：{example}
  other_answers:
    message: 有 {count:,} 行带有多个不同的答案，只学习第一个。{file} 第 {line} 行还有：{example}
  other_prompt:
    message: 有 {count:,} 行的较差回答针对的不是同一段对话，因此未使用。{file} 第 {line} 行的不同之处：{example}
  branches:
    message: 有 {count:,} 段对话带有修改前的问题或其他回复，这些未使用。{file} 第 {line} 行有：{example}
  workings:
    message: 有 {count:,} 段对话带有 ChatGPT 未显示的消息（如工具调用），这些未使用。{file} 第 {line} 行有：{example}
    fix: 回答可能依赖这些内容。如果不希望模型凭空作答，请删去这类对话。
  tool_tags:
    message: 有 {count:,} 行的系统提示词在解释工具调用的标签，这部分改由模型自己的模板来写。{file} 第 {line} 行略去了：{example}
    fix: 若要把这些标签当作普通文本学习，请关闭工具列（--tools-column none）。
  formulas:
    message: '{file} 中有 {count:,} 个公式没有保存计算结果，被读作空白。第一个在 {example}。'
    fix: 请用 Excel 打开文件并保存。
  template_beside_call:
    message: 有 {count:,} 行的工具调用旁的文字被这个模型的对话模板略去。第一处在 {file} 第 {line} 行。
    fix: 如果这很重要，请换一个模型。
  template_results:
    message: 有 {count:,} 行的工具结果被这个模型的对话模板略去。第一处在 {file} 第 {line} 行。
    fix: 如果这很重要，请换一个模型。
  template_tools:
    message: 有 {count:,} 行的工具定义被这个模型的对话模板略去。第一处在 {file} 第 {line} 行。
    fix: 如果这很重要，请换一个模型。
  template_arguments:
    message: 有 {count:,} 行的某个工具调用参数被这个模型的对话模板略去。第一处在 {file} 第 {line} 行。
    fix: 如果这很重要，请换一个模型。
  template_indent:
    message: 有 {count:,} 行的回答首行之前的空白被这个模型的对话模板去掉了。第一处在 {file} 第 {line} 行。
    fix: 如果这段缩进很重要，请换一个模型，或勾选“简单模板”。
  sheets:
    message: '{file} 中这些工作表没有表格，因此未读取：{example}'
    fix: 如果要改读其中一个，请指定它（--data-part）。
  template_text:
    message: 有 {count:,} 行的某条消息或其一部分被这个模型的对话模板略去。第一处在 {file} 第 {line} 行。
    fix: 请查看预览。可以换一个模型，或勾选“简单模板”。
  kept_answers:
    message: "{file} 中有 {count:,} 行已有答案。这些答案保持不变，不会再问教师模型。"
  own_answers:
    message: "{file} 中有 {count:,} 行已有答案，新文件中将改用教师模型的答案。"
    fix: "如果也想用你自己的答案训练，请在“更多数据”（--mix）中加入你的文件。"
guessed_reading:
  columns:
    message: 推测 {file} 的“{prompt}”列是问题，“{answer}”列是答案。第一行是：{first_row}
    fix: 如果不对，请在“列”中选择（--prompt-column 和 --answer-column）。如果文件没有表头，请指明（--header no）。如果文件里没有答案，它无法用来训练，但可以交给训练好的模型去预测。
  numbered:
    message: 推测 {file} 的第 {prompt} 列是问题，第 {answer} 列是答案。
    fix: 如果不对，请在“列”中选择（--prompt-column 和 --answer-column）。
  no_header:
    message: '{file} 似乎没有表头，因此第 {line} 行就是第一行数据：{example}'
    fix: 如果这一行是列名，请在“列”中指明（--header yes）。
  first_choice:
    message: '{file} 的答案是选项的编号。推测第一个选项的编号是 {number}。'
    fix: 如果不对，请在“列”中设置（--first-choice）。
  after_tools:
    message: 有 {count:,} 行的较差回答是与工具结果之后的最后一个回答比较的，而不是与第一次调用比较。第一处在 {file} 第 {line} 行。
    fix: 如果要像 ms-swift 那样与调用比较，请让对话以该调用结束。
  transcript:
    message: '{file} 的文本被当作对话读取，只学习助手的发言。第一段是：{first_row}'
    fix: 若要学习每个词元，请勾选“纯文本”（--raw-text）。
  json:
    message: 有 {count:,} 行在应为文本的位置是对象或列表，已按 JSON 文本读取。{file} 第 {line} 行是：{example}
    fix: 如果只需要其中一部分，请在“列”中按路径选择，如 question.text。
  system:
    message: '{file} 的“{column}”列因列名而被当作系统提示词。它的第一个值是：{example}'
    fix: 如果不是这个意思，请在“列”中关闭它（{flag} none）。
  context:
    message: '{file} 的“{column}”列因列名而被当作问题的上下文。它的第一个值是：{example}'
    fix: 如果不是这个意思，请在“列”中关闭它（{flag} none）。
  reasoning:
    message: '{file} 的“{column}”列因列名而被当作思考过程。它的第一个值是：{example}'
    fix: 如果不是这个意思，请在“列”中关闭它（{flag} none）。
  rejected:
    message: '{file} 的“{column}”列因列名而被当作较差的回答。它的第一个值是：{example}'
    fix: 如果不是这个意思，请在“列”中关闭它（{flag} none）。
  renamed:
    message: '模型训练时用的是“{column}”列，但 {file} 没有这一列，已改用另一列。'
    fix: '请确认所用的列是对的。'
