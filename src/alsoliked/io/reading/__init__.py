"""The steps of `read`. Start at `reader.py`, which calls the others in order."""
