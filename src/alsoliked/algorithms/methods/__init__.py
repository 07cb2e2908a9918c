"""The built-in algorithms, a file for each."""
