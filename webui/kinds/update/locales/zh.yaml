ui:
  kind:
    update: 更新
  update:
    open: 用新数据更新
    start: 训练、比较并切换
fields:
  update:
    name:
      title: API 名称
      help: 正在服务的部署。
    data:
      title: 新数据
      help: 需要带答案。问题相同的旧行会被替换。
