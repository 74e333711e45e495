"""Read a model's weight files, without loading the model."""
