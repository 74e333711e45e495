"""The experts of a mixture: how they are held in 4 bits, and how they are multiplied."""
