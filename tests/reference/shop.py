"""Posting events without a server, and looking at what data holds for one user."""

import os
from contextlib import closing
from pathlib import Path

import polars as pl

from alsoliked.events.log import Event
from alsoliked.events.pending import Learner, PendingEvents
from alsoliked.events.sqlite import open_log
from alsoliked.model.queries import of_question


def opened(path):
    """The event database at `path`, made if need be, to use in a `with` statement."""
    return closing(open_log(Path(path), private_like=Path(__file__)))


def post(path, *events, scale=None):
    """Store events, each the fields of `Event`: as ratings on `scale`, or else as implicit feedback."""
    with opened(path) as store:
        store.append([Event(*event) for event in events], "ratings" if scale else "implicit", scale)
    return Path(path)


def history(data, user):
    """{item: value} for one user of some Interactions."""
    frame = data.to_frame().filter(pl.col("user").cast(pl.String) == user)
    return dict(frame.select("item", "value").rows())


def live_history(loaded, user):
    """{item: value} for what a server's `LoadedModel` makes the user's list from."""
    loaded.log.catch_up()
    (live,) = loaded.log.state.users([user])
    return history_with(loaded.model, live.position, loaded.on_known_items(live.events))


def history_with(model, position, entries):
    """{item: value} for the user at a position, with these entries added as posted events are."""
    table = of_question(model.data, model.engine.names, position, entries).table
    return {model.data.items[item]: value for item, value in zip(table.indices, table.values, strict=True)}


def written(path, text, at):
    """Write a file that seems to have been written `at` so many seconds after a fixed moment."""
    Path(path).write_text(text)
    os.utime(path, (1.75e9 + at, 1.75e9 + at))
    return Path(path)


def pending_events(log, data):
    """The events of a log that some Interactions lack."""
    return [event for batch in PendingEvents(log, Learner.of(data)).batches() for event in batch]
