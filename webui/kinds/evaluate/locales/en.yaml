ui:
  kind:
    eval: Evaluation
