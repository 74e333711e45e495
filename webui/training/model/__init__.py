"""The model that is being trained: its adapter, its fast paths, the trials before the first step, and saving it."""
