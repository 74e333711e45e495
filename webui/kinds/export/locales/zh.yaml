ui:
  kind:
    export: 导出
fields:
  export:
    model:
      title: 模型
      help: 合并后的模型、适配器、文件夹或模型库 ID。
    format:
      title: 格式
      help: gguf 用于 llama.cpp 和 Ollama，onnx 用于 ONNX Runtime，fp8 和 int4 用于 vLLM。
    quant:
      title: GGUF 量化
      help: 默认 q8_0。smallest 会找出得分不降的最小文件。all 会导出前三种。
    data:
      title: 校准数据
      help: 用于 fp8、int4 和 smallest。默认使用训练时的数据。
    install:
      title: 安装 llama.cpp
      help: 用于 gguf，仅在尚未安装时进行。从 conda-forge 下载。
