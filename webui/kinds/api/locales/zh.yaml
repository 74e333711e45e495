ui:
  kind:
    api: API 服务
fields:
  api:
    port:
      title: 端口
      help: 网关的端口。默认沿用上次的端口。
