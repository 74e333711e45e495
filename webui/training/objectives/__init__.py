"""What a training minimises. Each module that defines `OBJECTIVE` is a choice of --objective: see `../objective.py`."""
