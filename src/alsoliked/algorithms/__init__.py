"""The recommendation algorithms (in `methods`), their scorers, and the framework that they share."""
