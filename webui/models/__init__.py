"""Find, download, inspect, size and load a model."""
