"""Compiled loops, arrays in and arrays out. The only package that imports Numba."""
