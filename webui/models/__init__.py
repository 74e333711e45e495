"""Find, inspect, size and load a model. Only `load` imports torch."""
