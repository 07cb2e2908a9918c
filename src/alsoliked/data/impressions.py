"""Impressions: which item each user was shown, and when. They reach a fit, and are never stored.

A table of them has only users, items and times, with ids of its own. It is sorted by time, and holds the same
user, item and time once. It is never empty: None stands for no impressions.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from alsoliked.data.event_table import EventTable
from alsoliked.data.interactions import Interactions
from alsoliked.data.rows import Rows, sort_rows

MOST_IMPRESSIONS = 20_000_000
"""Only the latest this many are kept. Each takes 16 bytes."""
MOST_SHOWN = 500
"""How many of a user's latest impressions count."""
CLICKED = math.inf
"""The value that marks an impression as a click on a list, for a model that takes no clicks as events."""

_LEAST_COVERED = 1 / 3  # of the interactions, for impressions to be learnt from
_DAY = 86_400


def latest_of(earlier: EventTable | None, more: EventTable) -> EventTable:
    """The latest `MOST_IMPRESSIONS` rows of two tables, in no particular order."""
    table = more if earlier is None else earlier.followed_by(more)
    if (excess := len(table) - MOST_IMPRESSIONS) <= 0:
        return table
    return table.where(np.sort(np.argpartition(_times(table), excess)[excess:])).without_unused_ids()


def as_impressions(tables: Iterable[EventTable | None]) -> EventTable | None:
    """One table of impressions from any number of tables, whose rows all have a user, an item and a time."""
    table = None
    for more in filter(None, tables):
        table = latest_of(table, more)
    if table is None:
        return None
    rows = Rows(table.rows.users, table.rows.items, table.rows.values, table.rows.times)
    sort_rows(rows, len(table.users), len(table.items))
    table = EventTable(table.users, table.items, rows)
    table = table.where(np.argsort(_times(table), kind="stable"))
    # Repeats, as from two exports that overlap, are now next to each other.
    is_first = np.ones(len(table), np.bool_)
    is_first[1:] = (
        (np.diff(_times(table)) != 0) | (np.diff(table.rows.users) != 0) | (np.diff(table.rows.items) != 0)
    )
    return impressions_where(table, is_first)


def impressions_where(impressions: EventTable, keep: NDArray[np.bool_]) -> EventTable | None:
    """The impressions that `keep` marks. No id of the others stays behind."""
    if not keep.any():
        return None
    table = impressions if keep.all() else impressions.where(keep).without_unused_ids()
    ones = np.broadcast_to(np.float32(1), len(table))  # takes no memory
    return replace(table, rows=replace(table.rows, values=ones))


def cover_enough(data: Interactions) -> bool:
    """Whether the impressions of `data` tell how people came to enough of their items to be learnt from.

    An interaction is covered if the user had been shown its item by then. That is judged on those since the
    first impression, and at least on those of the last day. A few shelves in a shop lead to a small share of
    its sales, and their click rates only add noise.
    """
    if data.latest is None or (shown := shown_until(data.impressions, data.latest)) is None:
        return False
    pairs, rows = data.pairs(), shown.renumbered(data.users, data.items).rows
    assert pairs.times is not None
    pairs = pairs.take(pairs.times >= min(_times(shown)[0], data.latest - _DAY))
    had, were_shown = (each.users.astype(np.int64) << 32 | each.items for each in (pairs, rows))
    were_shown, firsts = np.unique(were_shown, return_index=True)
    at = were_shown.searchsorted(had).clip(max=len(were_shown) - 1)
    assert pairs.times is not None
    is_covered = (were_shown[at] == had) & (_times(shown)[firsts[at]] <= pairs.times)
    return bool(is_covered.mean() >= _LEAST_COVERED)


def shown_until(impressions: EventTable | None, cut_off: float) -> EventTable | None:
    """The impressions at or before the time `cut_off`."""
    return impressions and impressions_where(impressions, _times(impressions) <= cut_off)


def shown_to(impressions: EventTable | None, users: pl.Series) -> EventTable | None:
    """The impressions of the users who have these ids."""
    return impressions and impressions_where(impressions, _are_of(impressions, users))


def shown_to_others(impressions: EventTable | None, users: pl.Series) -> EventTable | None:
    """The impressions of everyone but the users who have these ids."""
    return impressions and impressions_where(impressions, ~_are_of(impressions, users))


def _are_of(impressions: EventTable, users: pl.Series) -> NDArray[np.bool_]:
    is_named = np.isin(np.arange(len(impressions.users)), impressions.users.positions(users))
    return is_named[impressions.rows.users]


def _times(impressions: EventTable) -> NDArray[np.float64]:
    assert impressions.rows.times is not None
    return impressions.rows.times
