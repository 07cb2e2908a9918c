"""Removing the rows of a block that overlapping exports repeat, by the same rule as on one machine."""

from typing import NamedTuple

import numpy as np
import polars as pl

from alsoliked.data.deduplication import deduplicated
from alsoliked.data.deduplication.bare_rows import are_bare
from alsoliked.data.event_kinds import EventKinds
from alsoliked.data.event_table import EventTable


class Overlap(NamedTuple):
    """How many rows several exports have in common."""

    dropped: int = 0
    """Those that another export overrules."""
    undecided: int = 0
    """Those with no time or order, of a user and item that an earlier export has too. They count again."""


def each_event_once(
    rows: pl.DataFrame, baskets_are_visits: bool, kinds: EventKinds
) -> tuple[pl.DataFrame, Overlap]:
    """`rows`, less the cancelled ones and those that another export overrules.

    Args:
        rows: All the converted rows of some users, with the columns value, export and is_cancelled.
        baskets_are_visits: Whether a basket is a visit, and not an order.
        kinds: What the kinds of event mean.
    """
    table = EventTable.from_frame(rows)
    table.rows.exports = rows["export"].to_numpy()
    table.rows.sequence = np.arange(len(rows), dtype=np.int32)  # which tells afterwards what remains
    if baskets_are_visits:
        table.rows.in_visit = np.ones(len(rows), np.bool_)
    remains, has_value = np.zeros(len(rows), np.bool_), table.rows.values != 0
    remains[deduplicated(table, kinds).rows.sequence] = True
    is_overruled = has_value & ~remains
    bare = rows.filter(are_bare(table.rows) & has_value & remains & (table.rows.users >= 0))
    repeats = bare.filter(pl.col("export") > pl.col("export").min().over("user", "item"))
    once = rows.filter(~(rows["is_cancelled"].to_numpy() | is_overruled))
    return once, Overlap(int((is_overruled & (table.rows.users >= 0)).sum()), len(repeats))
