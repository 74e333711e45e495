"""OpenAI's APIs for files and fine-tuning, which queue jobs, and the gateway's process, which serves them too."""
