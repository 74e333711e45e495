"""A model's tokenizer and chat template, and what Tuneproof adds to the template."""
