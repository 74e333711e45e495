ui:
  kind:
    export: Export
