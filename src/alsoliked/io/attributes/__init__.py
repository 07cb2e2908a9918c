"""The catalogue and the attributes of users: from tables of their own, or from beside the interactions."""
