"""Kernels for the candidates, features and network of `two-stage`."""
