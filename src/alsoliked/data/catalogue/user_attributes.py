"""What is known about people besides their interactions, such as their country or age."""

from alsoliked.data.catalogue.attribute_table import AttributeTable

Segment = tuple[tuple[str, str], ...]
"""Somebody's attributes, each as a column and its value."""


class UserAttributes(AttributeTable):
    """One row per user: `user` (the id), then any columns. It may have users with no interactions."""

    key = "user"


class GuestAttributes(AttributeTable):
    """One row per basket that has no user: `basket` (its id), then the segment column."""

    key = "basket"
