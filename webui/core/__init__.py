"""What every other package builds on: option types, problems, events, verdicts, translations and the workspace."""
