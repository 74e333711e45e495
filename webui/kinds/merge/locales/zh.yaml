ui:
  kind:
    merge: 合并
fields:
  merge:
    adapter:
      title: 适配器
      help: 训练结果，或任意 PEFT 文件夹。
    dtype:
      title: 精度
      help: 默认与基座相同；若会损失微调效果，则自动提高。
    original_weights:
      title: 合并进原始权重
      help: 用于 QLoRA：不合并进训练时所用的 4 位权重。
    weight:
      title: 权重
      help: 适配器的强度。
    combine:
      title: 更多适配器
      help: 同一基座上要叠加的其他适配器，写成 适配器 或 适配器#0.5。
    read_pickle:
      title: 转换 adapter_model.bin
      help: 用 torch 的仅权重加载器读取，并另存为“名称-adapter”。
