"""What the columns of a table mean: their usual names, their roles, and the kind of feedback."""
