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
