"""Kernels that fit factors, biases and regressions."""
