"""Fetch models from the Hugging Face Hub, a mirror or ModelScope."""
