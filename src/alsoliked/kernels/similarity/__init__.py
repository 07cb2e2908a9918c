"""Kernels that compare items with items, or users with users."""
