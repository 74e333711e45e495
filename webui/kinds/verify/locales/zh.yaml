ui:
  kind:
    verify: 检查
fields:
  verify:
    target:
      title: 模型或地址
      help: 工作区中的模型、文件夹，或以 /v1 结尾的地址。
    adapter:
      title: 适配器
      help: 模型没有参考记录时，用来对照的适配器。
    served_name:
      title: API 名称
      help: 向该地址请求的模型。它有多个模型时必须填写。
    data:
      title: 数据
      help: 适配器没有参考记录时，用来对比的问题。
