"""`auto`: holding data out, searching each algorithm's parameters, and combining the best."""
