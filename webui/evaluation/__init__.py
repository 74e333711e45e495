"""Ask a model many questions, score its replies, and compare two models."""
