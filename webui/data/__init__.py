"""File -> records -> conversations -> tokens with a loss mask."""
