ui:
  kind:
    generate: 教师模型作答
  generate:
    title: 没有答案？让教师模型来写
    trial: 先试 {rows} 行
    all: 全部运行
    more: JSON 模式和其他设置
    documents: 文档：{count:,} 个。试运行后可以看到段落数和全部所需的时间。
    documents_chosen: 文档：{count:,} 个。教师模型可以根据它们写出问题和答案。
    before: 共 {rows:,} 行，约需发送 {tokens:,} 个词元。试运行后可以看到所需时间。
    before_at_least: 超过 {rows:,} 行，需发送的词元超过 {tokens:,} 个。试运行后可以看到总数和所需时间。
    planned: 要询问 {rows:,} 行，约需发送 {tokens:,} 个词元。
    used: 共 {rows:,} 行。已用词元：{tokens:,} 个。
    forecast: 全部 {rows:,} 行约需 {tokens:,} 个词元，用时 {time}。
    after_trial: 如果这些答案没问题，请点击“全部运行”；否则请修改指令后再试。
    wrote: 由模型 {teacher} 标注了 {rows:,} 行，略去 {left_out:,} 行。
    unchecked: 教师模型也会出错，用这些数据训练的模型会学到它的错误。
    review: 复核最没把握的行
fields:
  generate:
    teacher:
      title: 教师模型
      help: 模型、部署，或以 /v1 结尾的网址。使用网址时，你的数据会发送给它。
    data:
      title: 数据
      help: 文本文件，或 PDF、Word、Markdown、HTML 文档。
    name:
      title: 名称
      help: 生成的文件叫什么。
    task:
      title: 任务
      help: 默认：填了标签就打标签，文档就出题，其余情况写答案。
    labels:
      title: 标签
      help: 用逗号分隔，或每行一个。每条数据得到其中一个。
    instruction:
      title: 指令
      help: 要教师模型做什么，例如每个标签的含义。
    json_schema:
      title: JSON 模式
      help: 每个答案都必须符合它。请直接填写模式的内容。
    rows:
      title: 行数
      help: 只询问开头的这么多行。建议先试 10 行。
    served_name:
      title: 接口中的名称
      help: 向网址请求的模型名。它有多个模型时必须填写。
    max_tokens:
      title: 回答长度上限
      help: 以词元计。达到上限的回答会被略去。
    concurrency:
      title: 同时请求数
      help: 默认 16；由本任务加载的模型最多为 64。如果服务端限流，请调低。
