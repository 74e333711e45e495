"""Record a reference from a model in memory."""
