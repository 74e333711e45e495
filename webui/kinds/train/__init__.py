"""Fine-tune a model, and record the reference that later steps are checked against. `training/` does the work."""
