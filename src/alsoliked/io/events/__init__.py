"""The database of posted events: its tables, writing to it, reading it as a source, and backing it up."""
