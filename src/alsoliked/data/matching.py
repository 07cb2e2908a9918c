"""Recognising an implicit row that arrives twice: in two exports, or in an export and as a posted event.

Rows match one to one, since two equal rows in one file are two purchases. Two posted events never match:
each has an identity of its own, which the event database has already checked.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.events import changes
from alsoliked.data.ordering import sort_order
from alsoliked.data.rows import FROM_FILE, POSTED, Rows

Mask = NDArray[np.bool_]


def without_exported_events(rows: Rows) -> Rows:
    """`rows`, less each posted event that a file's row matches. That row is marked as being both."""
    if rows.origins is None or rows.times is None:
        return rows
    is_filed, is_posted = (rows.origins == FROM_FILE) & ~np.isnan(rows.times), rows.origins == POSTED
    # Live events are usually newer than any export.
    if not (rows.times[is_posted] <= rows.times[is_filed].max(initial=-np.inf)).any():
        return rows
    exported, posted = matches(rows, is_filed, is_posted)
    if not len(posted):
        return rows
    origins, keep = rows.origins.copy(), np.ones(len(rows), np.bool_)
    origins[exported], keep[posted] = FROM_FILE | POSTED, False
    return replace(rows, origins=origins).take(keep)


def matches(
    rows: Rows, these: Mask, those: Mask, *, by_labels: bool = False
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pair off rows that have the same user, item, value and time (or both lack a time).

    Args:
        rows: The rows of both sides.
        these: Which rows are on the first side.
        those: Which are on the second, which should be the smaller.
        by_labels: Whether the kind and the basket must be the same too.

    Returns:
        The indices of the matched rows of each side, pair by pair.
    """
    first, second = np.flatnonzero(these), np.flatnonzero(those)
    for column in (rows.items, rows.users):
        first = first[np.isin(column[first], column[second])]
    if not len(first):
        return first, first
    candidates = np.concatenate([first, second])
    both = rows.take(candidates)
    keys: list[Any] = [both.users, both.items, both.values.astype(np.float32)]
    keys += [] if both.times is None else [np.nan_to_num(both.times, nan=-np.inf)]
    keys += [key for key in (both.kinds, both.baskets) if by_labels and key is not None]
    # The sort is stable, so each group of equal rows has those of the first side first.
    order = sort_order(keys)
    starts = np.flatnonzero(np.logical_or.reduce([changes(key[order]) for key in keys]))
    n_first = np.add.reduceat(order < len(first), starts, dtype=np.intp)
    n_pairs = np.minimum(n_first, np.diff(starts, append=len(order)) - n_first)
    places = np.arange(n_pairs.sum()) + (starts - n_pairs.cumsum() + n_pairs).repeat(n_pairs)
    return candidates[order[places]], candidates[order[places + n_first.repeat(n_pairs)]]
