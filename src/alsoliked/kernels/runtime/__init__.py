"""Compiling kernels, and running them on threads and vector instructions."""
