"""What a training tells beyond its losses: its score, the likely label errors, and what to do next."""
