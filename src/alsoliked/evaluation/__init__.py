"""Fitting by name, and evidence: splits, metrics, reports, and the search behind `auto`."""
