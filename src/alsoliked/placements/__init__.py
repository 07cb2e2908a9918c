"""Placements, which are named shelves with their rules, and the pages that they fill. No HTTP is in here."""
