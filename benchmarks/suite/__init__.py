"""Was the training worth it? Seven public tasks, beside the baselines and other tools' default recipes."""
