"""Where data came from: its sources, how they were read, and which posted events it holds."""
