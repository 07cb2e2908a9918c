"""A model that takes in each event at once, with no update.

`state` has the `LiveState`, to which a server or a replay adds events, and which gives the model as it is
now. `recent` keeps each user's own events, and `folding` works out what new ones change.
"""
