"""A shop's shelves on Spark. Each block is counted as one machine counts all, and the counts are added up."""
