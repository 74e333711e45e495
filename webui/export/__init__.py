"""Convert a model for another runtime. Each file in `formats/` describes one format."""
