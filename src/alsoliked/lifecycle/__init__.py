"""Looking after a model file that is in use: replacing it safely, rolling it back, and erasing users."""
