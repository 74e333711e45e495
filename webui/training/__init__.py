"""Fine-tuning.

`inputs.py` tokenizes the rows, `settings.py` and `memory/estimation.py` turn a config into a plan, and `learn.py`
carries the plan out, around the loop in `trainer.py`. What is minimized is in `objectives/`.
"""
