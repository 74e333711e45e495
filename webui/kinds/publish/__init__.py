"""Upload a result to the Hugging Face Hub."""
