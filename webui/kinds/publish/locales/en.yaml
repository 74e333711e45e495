ui:
  kind:
    publish: Publish
