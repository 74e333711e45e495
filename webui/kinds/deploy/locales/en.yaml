ui:
  kind:
    deploy: Deploy
