"""What is known about items and users besides their interactions, and finding items by their titles."""
