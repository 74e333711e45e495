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
    system_prompt:
      title: 系统提示词
      help: 即模型训练时使用的那一条。默认私有上传会附带，公开上传会先询问。
    with_reference:
      title: 附带参照
      help: 让别人也能检查它。参照会引用你的数据行和系统提示词。
    replace:
      title: 替换
      help: 同时替换不是从这里上传的模型，以及手写的 README。
