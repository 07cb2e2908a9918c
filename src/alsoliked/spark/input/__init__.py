"""From a Spark table or files to blocks of users."""
