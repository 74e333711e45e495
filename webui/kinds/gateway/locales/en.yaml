ui:
  kind:
    gateway: Gateway
