"""Where tables come from: a module for each format, each of which gives a `Table` of raw batches."""
