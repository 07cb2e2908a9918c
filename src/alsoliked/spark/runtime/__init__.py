"""What every job needs of Spark: sessions, storage, and moving large values."""
