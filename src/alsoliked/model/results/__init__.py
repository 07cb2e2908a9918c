"""What a model answers with.

Every answer is a `Table`, whose columns `records.py` declares. Python's records, the commands' frames, the
server's JSON rows and its OpenAPI schema all follow from that declaration. To add a column, add a field to
the record, and fill the column where the table is made.
"""
