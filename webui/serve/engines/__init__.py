"""The programs that serve a model. Each module or folder here defines `ENGINE`, and is found by that."""
