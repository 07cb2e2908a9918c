"""The questions that a model answers, in a file for each kind. Those of a shop's shelves are in `shelves`.

They take the user's own ids and give tables. `Recommender` turns those into Python's records and frames,
while the commands and the server send them out as they are.
"""
