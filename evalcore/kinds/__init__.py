"""A folder for each kind of task. Its `head.py` is the part that needs torch."""
