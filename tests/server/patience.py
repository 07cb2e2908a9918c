"""How long the server's tests wait."""

PATIENCE = 600
"""Seconds after which a wait fails, so that a hang ends. No test that passes comes near it."""
