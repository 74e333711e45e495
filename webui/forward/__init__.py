"""How a batch goes through a model: the prefix tree, attention, and the output head computed in slices."""
