"""Run a model over a table."""
