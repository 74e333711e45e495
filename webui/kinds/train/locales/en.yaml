ui:
  kind:
    train: Train
