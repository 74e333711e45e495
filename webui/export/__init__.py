"""Convert a model for another runtime. Each `to_` module writes one format."""
