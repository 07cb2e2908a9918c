"""Posting events without a server, and looking at what data holds for one user."""

from contextlib import closing
from pathlib import Path

import polars as pl

from alsoliked.io.events.store import Event, EventStore


def opened(path):
    """The event database at `path`, made if need be, to use in a `with` statement."""
    return closing(EventStore(Path(path), private_like=Path(__file__)))


def post(path, *events, scale=None):
    """Store events, each the fields of `Event`: as ratings on `scale`, or else as implicit feedback."""
    with opened(path) as store:
        store.add([Event(*event) for event in events], "ratings" if scale else "implicit", scale)
    return Path(path)


def history(data, user):
    """{item: value} for one user of some Interactions."""
    frame = data.to_frame().filter(pl.col("user").cast(pl.String) == user)
    return dict(frame.select("item", "value").rows())
