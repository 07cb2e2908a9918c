"""What several of the algorithms are made of."""
