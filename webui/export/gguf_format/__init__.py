"""Tuneproof's own GGUF writer, and Ollama's Modelfile."""
