"""Compare a model's tensors with its base's plus its adapter's update."""
