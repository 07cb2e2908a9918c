"""One file per algorithm, and the scorer families that they share."""
