"""Each module that defines `FORMAT` is a choice of --format."""
