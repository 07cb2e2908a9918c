"""Changing data that a model holds: adding rows, keeping them at `retrain`, and erasing users."""
