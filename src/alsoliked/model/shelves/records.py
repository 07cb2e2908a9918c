"""The entries of the shelves, as Python gives them."""

from typing import NamedTuple

from alsoliked.data.ids import Id


class Companion(NamedTuple):
    """An item that shares baskets with the one asked about."""

    item: Id
    """The item asked about. For a cart, the one or all that the counts are about, as text: "12 + 7"."""
    neighbor: Id
    """The item that goes with it."""
    score: float
    """What the list is ranked by. It is positive where the two meet clearly more often than by chance."""
    baskets: int
    """How many baskets hold both."""
    confidence: float
    """The share of the baskets with `item` that also hold `neighbor`."""
    lift: float
    """The confidence, over the share of all baskets that hold `neighbor`."""
    title: str | None = None
    """The neighbour's, from the catalogue."""
    boost: float | None = None
    """The factor by which a rule has boosted the score."""


class Prospect(NamedTuple):
    """A user who may want an item."""

    user: Id
    """Their id."""
    score: float
    """The item's share of what they are expected to take next, times how active they are beside the mean."""


class Trend(NamedTuple):
    """An item that is growing."""

    item: Id
    """Its id."""
    score: float
    """How many standard errors it is above its earlier share. Negative where everyone's trend stands in."""
    users: int
    """How many had it in the latest period. Each guest's basket counts as one."""
    growth: float
    """Its share in the latest period, over its share in the four periods before."""
    title: str | None = None
    """From the catalogue."""
    days: float | None = None
    """The length of a period."""
    source: str | None = None
    """In a segment's list: whether the figures are those of the `segment` or of `everyone`."""
    boost: float | None = None
    """The factor by which a rule has boosted the score."""


class Reminder(NamedTuple):
    """An item that a user buys regularly."""

    item: Id
    """Its id."""
    score: float
    """The estimated chance that they buy it within a week."""
    purchases: int
    """On how many days they have bought it."""
    last_time: str
    """When they last did, in ISO 8601."""
    interval_days: float
    """The median number of days from one purchase to the next."""
    due_time: str
    """`last_time` plus that interval. It is in the past for an item that is overdue."""
    title: str | None = None
    """From the catalogue."""
    boost: float | None = None
    """The factor by which a rule has boosted the score."""
