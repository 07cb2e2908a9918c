"""From raw cells to ids, numbers and times."""
