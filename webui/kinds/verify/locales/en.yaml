ui:
  kind:
    verify: Check
