"""A race: candidates train a little, the worse half stops, and so on. The winner's settings then make the model."""
