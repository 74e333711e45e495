ui:
  kind:
    api: API
