"""Tables that do not have a row per interaction, and how each becomes one that does."""
