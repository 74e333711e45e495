ui:
  kind:
    merge: Merge
