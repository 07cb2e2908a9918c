"""Holding data out, to test on it or to learn from it."""
