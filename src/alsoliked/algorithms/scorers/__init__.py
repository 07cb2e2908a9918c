"""The families of scorers that several algorithms share."""
