common:
  data:
    title: 数据
    help: 表格、JSON 或文本文件，zip，文件夹，或模型库中的数据集 ID。
  prompt_column:
    title: 问题列
    help: 默认按列名判断。
  answer_column:
    title: 答案列
    help: 默认按列名判断。
  header:
    title: 第一行是表头
    help: 用于 CSV 或 Excel 文件。没有表头时，各列依次叫作 1、2 等。
  prompt_template:
    title: 用多列拼出问题
    help: 把列名写在花括号里，例如：主题：{{主题}}\n{{正文}}
  answer_fields:
    title: 用多列拼出答案
    help: 答案将是以这些列为键的 JSON 对象。
  system_column:
    title: 系统提示词列
    help: 每行的系统提示词。默认按列名判断；填 none 表示不使用。
  context_column:
    title: 上下文列
    help: 问题所依据的材料。默认按列名判断；填 none 表示不使用。
  choices_column:
    title: 选项列
    help: 选择题的各个选项。默认按列名判断；填 none 表示不使用。
  reasoning_column:
    title: 思考过程列
    help: 答案之前的思考过程。默认按列名判断；填 none 表示不使用。
  history_column:
    title: 历史对话列
    help: 此前成对的问题和答案。默认按列名判断；填 none 表示不使用。
  tools_column:
    title: 工具列
    help: JSON 格式的工具定义。默认按列名判断；填 none 表示不使用。
  images_column:
    title: 图片列
    help: 每行图片的路径。默认按列名判断；填 none 表示不使用。
  rejected_column:
    title: 较差回答列
    help: 偏好对中被否定的回答。默认按列名判断；填 none 表示不使用。
  rating_column:
    title: 好坏标记列
    help: false 表示应当避免的回答。默认按列名判断；填 none 表示不使用。
  first_choice:
    title: 第一个选项的编号
    help: 用于答案是选项编号的情况。默认根据答案判断。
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
    help: 超过这么多词元的行会被截断。默认不截断任何一行。
  eval_fraction:
    title: 留出比例
    help: 不参与训练的行，最多 500 行。
  seed:
    title: 随机种子
    help: 固定抽样、划分、顺序和初始权重。
  model:
    title: 基座模型
    help: 按该模型的模板显示数据。
  data_part:
    title: 读取哪一部分
    help: 指定工作表（多个时写作 A/B）、文件夹或 zip 中的文件，或 dataset_info.json 的条目。
  raw_text:
    title: 纯文本
    help: 不套用对话模板，直接学习文本（或问题列）。
  encoding:
    title: 编码
    help: 如 gbk 或 big5。默认根据内容判断。
  data_rows:
    title: 取用行数
    help: 仅针对主文件。行数（如 1000）或倍数（如 0.5x、2x）。
  mix:
    title: 更多数据
    help: 其他数据，每个写作 来源、来源#1000、来源#2x、来源::部分 或 来源[[问题列->答案列]]。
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
    title: 留出数据
    help: 从这份数据取留出数据，而不是按比例划分。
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
  thorough:
    title: 彻底检查
    help: 比较记录下的每一个词元，并把服务的上下文用满。耗时更长。
sampling:
  temperature:
    title: 温度
    help: 越高越随机。
  top_p:
    title: Top p 采样
    help: 只从这部分概率中采样。
  max_tokens:
    title: 最长回答（词元数）
    help: 到此即截断。
  seed:
    title: 随机种子
    help: 固定采样结果。
