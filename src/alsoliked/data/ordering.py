"""The order of a user's events, and which of them share a step.

Rows go by time, with untimed ones first. The rows of a basket stay together, at the time of its earliest,
unless that basket is a visit. If the input is `ordered`, its own order settles equal times, an untimed row
follows the row before it, and each row or basket is a step. Otherwise equal times share a step, and row order
leaves no trace.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.events import changes, numbered_steps
from alsoliked.data.repeated_pairs import Feedback, combine_repeats, is_positive_total, standing_values
from alsoliked.data.rows import Rows, user_slices
from alsoliked.data.slices import SLICE, in_slices

_FEW_ROWS = 1000


def event_order(rows: Rows, ordered: bool) -> NDArray[np.intp]:
    """The indices that sort `rows` by user, and each user's from the oldest.

    Args:
        rows: In any order. Their `sequence`, if they have one, is the order of the input.
        ordered: Whether the order of the input is the order in which things happened.
    """
    if len(rows) <= SLICE:
        return _event_order(rows, ordered)
    is_by_user = bool((rows.users[1:] >= rows.users[:-1]).all())
    order = np.arange(len(rows)) if is_by_user else sort_order([rows.users])
    by_user = rows if is_by_user else replace(rows, users=rows.users[order])

    def sort(part: slice) -> None:
        order[part] = order[part][_event_order(rows.take(part if is_by_user else order[part]), ordered)]

    in_slices(len(rows), sort, [part.start for part in user_slices(by_user)])
    return order


def _event_order(rows: Rows, ordered: bool) -> NDArray[np.intp]:
    # The visit is the last sort key, so that the result does not depend on the order of the input.
    visits, rows = None if rows.in_visit is None or ordered else rows.baskets, rows.without_visits()
    if ordered:
        by_input = sort_order([rows.users, rows.sequence])
        rows = rows.take(by_input)
    times = None if rows.times is None else _sortable_times(rows, carry_forward=ordered)
    keys: list[Any] = [times] if ordered else [times, rows.items, rows.values, rows.kinds, rows.origins]
    if rows.baskets is not None:
        place = np.arange(len(rows)) if ordered else rows.baskets
        keys = [*_least_in_basket(rows, [times, place]), *keys]
    order = sort_order([rows.users, *keys, visits])
    return by_input[order] if ordered else order


def _sortable_times(rows: Rows, carry_forward: bool = False) -> NDArray[np.float64]:
    """Fill in missing times for sorting: as -inf or, with `carry_forward`, as the user's previous time."""
    times = rows.times
    assert times is not None
    if not (is_absent := np.isnan(times)).any():
        return times
    times = np.where(is_absent, -np.inf, times)
    if carry_forward:
        return times[np.maximum.accumulate(np.arange(len(times)) * (~is_absent | changes(rows.users)))]
    return times


def _least_in_basket(rows: Rows, keys: list[Any]) -> list[Any]:
    """Each of `keys`, with every row of a basket given the least value in that basket."""
    assert rows.baskets is not None
    order = sort_order([rows.users, rows.baskets])
    starts_basket = _starts_basket(rows.users[order], rows.baskets[order])
    basket_of = np.empty(len(rows), np.intp)
    basket_of[order] = starts_basket.cumsum() - 1
    starts = np.flatnonzero(starts_basket)
    return [np.minimum.reduceat(key[order], starts)[basket_of] for key in keys if key is not None]


def _starts_basket(users: NDArray[np.int32], baskets: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Which rows begin a basket, given that each basket's rows are adjacent. A row in none is on its own."""
    return changes(users) | changes(baskets) | (baskets < 0)


def steps_of(rows: Rows, ordered: bool) -> NDArray[np.int32]:
    """Each row's step, for `rows` that are in the order of `event_order`."""
    if not len(rows) or (rows.times is None and not ordered):
        return np.zeros(len(rows), np.int32)
    rows = rows.without_visits()
    if rows.baskets is None:
        starts_step = np.ones(len(rows), np.bool_) if ordered else changes(_sortable_times(rows))
    else:
        starts_step = _starts_basket(rows.users, rows.baskets)
        if not ordered:
            starts = np.flatnonzero(starts_step)
            starts_step[starts] = changes(_sortable_times(rows)[starts])
    return numbered_steps(rows.users, starts_step)


def counted(rows: Rows) -> NDArray[np.bool_]:
    """Mark the implicit rows that count as events: those with a positive value, unless taken back."""
    keep = rows.values > 0
    if keep.all():
        return keep
    order = sort_order([rows.users, rows.items])
    starts_pair = changes(rows.users[order]) | changes(rows.items[order])
    starts = np.flatnonzero(starts_pair)
    values = standing_values(
        Rows(rows.users, rows.items, rows.values, rows.times, effects=rows.effects).take(order), starts
    )
    keep[order] = (values > 0) & is_positive_total(values, starts)[starts_pair.cumsum() - 1]
    return keep


def guest_baskets(rows: Rows, feedback: Feedback) -> tuple[Rows, int]:
    """Guests' `rows`, with each basket standing in for a user, and the number of those baskets."""
    assert rows.baskets is not None
    rows = replace(rows, users=rows.baskets).take(sort_order([rows.baskets, rows.items]))
    rows = rows.take(counted(rows)) if feedback == "implicit" else combine_repeats(rows, feedback)[0]
    starts_basket = changes(rows.users)
    return replace(rows, users=starts_basket.cumsum(dtype=np.int32) - 1), int(starts_basket.sum())


def sort_order(keys: Sequence[NDArray[Any] | None]) -> NDArray[np.intp]:
    """The indices of a stable sort by the first of `keys`, then the second, and so on. None is skipped.

    It gives what `np.lexsort` would, several times faster, by packing the keys into one integer.
    """
    present = [key for key in keys if key is not None]
    size = len(present[0])
    if size <= _FEW_ROWS or size >= 1 << 31:
        return np.lexsort(present[::-1])
    packed, span = np.zeros(size, np.int64), 1
    for key in [*present, np.arange(size)]:
        codes, n_codes = _codes(key)
        if n_codes == 1:
            continue
        if span * n_codes >= 1 << 63:
            packed, span = _ranks(packed)
        packed *= n_codes
        packed += codes
        span *= n_codes
    packed.sort()
    packed %= size
    return packed


def _codes(key: NDArray[Any]) -> tuple[NDArray[np.int64], int]:
    """Map `key` to integers from 0 that sort the same way. Also return their bound, at most 2 ** 32."""
    low, high = float(key.min()), float(key.max())
    if high - low < 1 << 32 and -(1 << 53) < low < 1 << 53:
        codes = key.astype(np.int64)
        if key.dtype.kind != "f" or (codes == key).all():
            codes -= int(low)
            return codes, int(high - low) + 1
    return _ranks(key)


def _ranks(key: NDArray[Any]) -> tuple[NDArray[np.int64], int]:
    distinct, ranks = np.unique(key, return_inverse=True)
    return ranks, len(distinct)
