"""Ids, interactions, the catalogue, and reading and writing tables."""
