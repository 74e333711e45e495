ui:
  kind:
    gateway: 网关
