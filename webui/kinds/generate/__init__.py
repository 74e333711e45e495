"""Answers for data that has none, written by a teacher model."""
