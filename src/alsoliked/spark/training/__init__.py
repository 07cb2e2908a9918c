"""Fitting on Spark. Each algorithm states its own fit, and this package moves the data for it."""

# These register Spark's forms of `factorised` and `user_table`, which the algorithms call.
from alsoliked.spark.training import factorising, tables

__all__ = ["factorising", "tables"]
