"""The records of the model families: a file for each maker's line."""
