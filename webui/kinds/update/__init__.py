"""Train a deployment's model again with more rows, and switch to it if it is as good."""
