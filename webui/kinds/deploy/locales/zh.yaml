ui:
  kind:
    deploy: 部署
  version:
    of: 第 {version} 版：{model}
    answering: 当前应答
    roll_back: 回滚到第 {version} 版（{model}）
  gate:
    look: 查看有变化的行
    scores: 门槛上的{metric}：{score:.0%}，现役的 {live_model} 为 {live_score:.0%}，共 {rows:,} 行
    within_noise: 变好：{better:,}。变差：{worse:,}。差异在噪声范围内。
    beyond_noise: 变好：{better:,}。变差：{worse:,}。差异超出了噪声范围。
    changed: 发生变化的行，最差的在前（{count:,}）
    prompt: 问题
    wanted: 期望的回答
    live_reply: 现役版本
    new_reply: 新版本
fields:
  deploy:
    target_accuracy:
      title: 目标准确率
      help: 例如 0.95。把握不够的请求会被拒答。依据是训练时留出的行。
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
    gate:
      title: 上线门槛
      help: 一份问答文件。只有在这些问题上得分不低于现役模型，新模型才会取代它。
    gate_score:
      title: 门槛的评分方式
      help: 默认按答案的形式选择。
    stop_logging:
      title: 停止记录
      help: 默认情况下，已在记录请求的名称会继续记录。
    log_requests:
      title: 记录请求
      help: 保存对话，最长 30 天，供你修正后用于训练。
