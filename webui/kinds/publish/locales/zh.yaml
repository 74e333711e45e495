ui:
  kind:
    publish: 发布
fields:
  publish:
    model:
      title: 模型
      help: 适配器、合并后的模型或导出结果。
    repo:
      title: 仓库
      help: 模型库上的 所有者/名称。
    public:
      title: 公开
      help: 默认只有你能看到。
    with_reference:
      title: 附带参照
      help: 让别人也能检查它。参照和系统提示词会引用你的数据。
    replace:
      title: 替换
      help: 同时替换不是从这里上传的模型，以及手写的 README。
