"""Find, inspect, size and load a model. Nobody else calls `from_pretrained`, and only `load` imports torch."""
