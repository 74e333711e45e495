"""The examples that a training sees: the user's rows, and those that are added to them."""
