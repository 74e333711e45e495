"""Fine-tune a model, and record the reference that later steps are checked against.

`worker.py` tells the story: `inputs.py` tokenises the rows, `settings.py` and `fit.py` turn the request into a plan,
and `learn.py` carries the plan out, around the loop in `trainer.py`. What is minimised stands in `objectives/`.
"""
