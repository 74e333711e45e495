ui:
  kind:
    chat: 对话
fields:
  chat:
    model:
      title: 模型
      help: 部署、合并后的模型、适配器、文件夹或模型库 ID。
