"""A model's sizes and memory, from its config alone."""
