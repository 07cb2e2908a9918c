"""Served lists as impressions: the `shown` events that a site would otherwise have to post."""

from collections.abc import Iterable

import polars as pl

from alsoliked.events.log import Event, event_of
from alsoliked.events.served import ServedList

SHOWN = "shown"


def as_shown_events(lists: Iterable[ServedList]) -> list[Event]:
    """An event for each item of each list. A stranger's list gives none, since no click can follow it."""
    events = []
    for each in lists:
        if each.user is not None:
            _, _, *others = Event(each.user, "", None, each.time, kind=SHOWN, received=each.time)
            events += [event_of((each.user, item, *others)) for item in each.items]
    return events


def as_shown_frame(lists: Iterable[ServedList]) -> pl.DataFrame:
    """The user, item and time of `as_shown_events`, made several times as fast, for training."""
    kept = [each for each in lists if each.user is not None]
    columns = {
        "user": [each.user for each in kept for _ in each.items],
        "item": [item for each in kept for item in each.items],
        "time": [each.time for each in kept for _ in each.items],
    }
    return pl.DataFrame(columns, {"user": pl.String, "item": pl.String, "time": pl.Float64})
