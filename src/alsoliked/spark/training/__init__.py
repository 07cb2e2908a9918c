"""Fitting algorithms on a cluster."""
