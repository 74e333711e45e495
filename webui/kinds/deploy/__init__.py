"""Serve a model behind the gateway, once it has passed its check."""
