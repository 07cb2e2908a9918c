"""PostgreSQL, MySQL and SQLite behind one interface, for `sources.sql` to read and `sinks.sql` to write."""
