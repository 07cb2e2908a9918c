"""What `alsoliked demo --serve` runs: the server, and beside it a made-up shop that uses the widget."""
