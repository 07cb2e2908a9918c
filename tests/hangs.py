"""The one time limit of the tests."""

HANG_SECONDS = 600
"""How long to wait for something that must happen. It ends a hang, and is too long for any work to reach."""
