"""Is it better? A model's answers, scored beside its base's."""
