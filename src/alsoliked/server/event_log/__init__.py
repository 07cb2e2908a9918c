"""The server's side of the event log: opening it, following it into memory, and storing served lists."""
