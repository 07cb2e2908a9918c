"""`serve --workers`: a supervisor, and several worker processes that answer on one port."""
