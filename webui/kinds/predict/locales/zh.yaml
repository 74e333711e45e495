ui:
  kind:
    predict: 预测
  predict:
    done: 已回答 {answered:,} 行，共 {rows:,} 行
    with_target: 已回答 {answered:,} 行，共 {rows:,} 行；另有 {unsure:,} 行标为没把握
    first_rows: '这里是前 {count} 行，下载的文件里有全部的行。'
    by: 由 {model} 预测。
    questions: 问题来自：{source}。
    uncalibrated: 它的把握程度没有校准，因此不给出。校准需要答案是标签、JSON、工具调用或简短回答，且至少有 10 个留出行。
    unsure: 没把握
    review: 复查最没把握的行（{count:,}）
fields:
  predict:
    model:
      title: 模型
      help: 模型、适配器或部署。
    data:
      title: 表格
      help: 训练能读的文件都可以，不需要答案。
    output:
      title: 另存为
      help: 一个新的 .csv、.xlsx、.jsonl 或 .parquet 文件。默认存到工作区的数据里。
    format:
      title: 格式
      help: 默认按输出文件名，否则与原表格相同。
    target_accuracy:
      title: 目标准确率
      help: 例如 0.95。把握不够的行会标为没把握。依据是训练时留出的行。
    data_part:
      title: 部分
      help: 工作表，或文件夹、zip 中的文件。
    max_tokens:
      title: 最长回复
      help: 以词元计。回复达到此长度的行不给出预测。
    language:
      title: 语言
      help: 某行失败时，原因所用的语言。默认与你的相同。
