ui:
  kind:
    update: Update
  update:
    open: Update it with new rows
    start: Train, compare and switch
