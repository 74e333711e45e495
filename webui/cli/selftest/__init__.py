"""The main job on a model with random weights, which needs no network. The GPU kit in `benchmarks/kit` builds on it."""
