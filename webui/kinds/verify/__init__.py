"""Check a model folder or a URL on request."""
