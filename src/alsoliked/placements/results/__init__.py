"""What a placement has earned: its clicks, the orders that followed them, and its experiments."""
