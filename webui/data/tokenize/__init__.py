"""From conversations to tokens, by the model's own chat template."""
