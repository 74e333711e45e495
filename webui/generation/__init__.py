"""The one generation engine, for serving, scoring, the reference, replay and GRPO. `engine.py` is the way in."""
