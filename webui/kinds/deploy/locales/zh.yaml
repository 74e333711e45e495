ui:
  kind:
    deploy: 部署
fields:
  deploy:
    model:
      title: 模型
      help: 合并后的模型、适配器、文件夹或模型库 ID。
    name:
      title: API 名称
      help: 客户端请求时使用的名称。默认与模型同名。
    engine:
      title: 引擎
      help: 默认在 NVIDIA 显卡上用 vLLM，GGUF 用 llama.cpp，其余用内置引擎。
    port:
      title: 端口
      help: 网关的端口。默认沿用上次的端口。
    force:
      title: 检查未通过也发布
      help: 未通过的结论会一直显示。
    adapters:
      title: 更多适配器
      help: 同一基座上的其他适配器，各自以自己的名称提供服务。
    max_length:
      title: 上下文长度
      help: 一次请求的词元上限。默认取放得下的最大值。
    max_requests:
      title: 并发请求数
      help: 同时生成的回复数，超出的请求会收到 429。默认 64，vLLM 为 512。
    engine_flags:
      title: 引擎参数
      help: 传给 vLLM 或 llama-server 的额外参数，优先于自动生成的参数。
    image_hosts:
      title: 图片主机
      help: 允许抓取其图片网址的主机。默认只接受 data URL。
