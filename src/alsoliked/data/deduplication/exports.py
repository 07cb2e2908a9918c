"""Removing the rows that overlapping exports repeat, so that each event counts once.

Rows with the same user, item and kind form a group if they have the same order id or, lacking one, the same
second. Only one export's rows are kept for each group, so two equal rows in one file remain two purchases.
The export with the most rows in the group wins, since another may have been cut off. A tie goes to the
newest.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.deduplication.identity import (
    NO_KIND,
    PURCHASE_KIND,
    group_numbers,
    in_group_with,
    kind_codes,
    orders_of,
    split_by_variant,
)
from alsoliked.data.deduplication.revenues import with_revenues_handed_on
from alsoliked.data.events import changes
from alsoliked.data.ordering import sort_order
from alsoliked.data.rows import Rows

_WITH_ORDERS = -1  # stands for all the exports that name orders


def without_repeats_among_exports(rows: Rows, kinds: Sequence[str]) -> Rows:
    """`rows`, less those that another export overrules. One that was also posted remains, as a post."""
    if rows.exports is None or not len(shared := _possibly_shared(rows)):
        return rows
    is_overruled = np.zeros(len(rows), np.bool_)
    own, exports = rows.take(shared), rows.exports[shared]
    groups = event_groups(own, kinds)
    is_overruled[shared] = _overruled(groups, exports, exports, own.values)
    rows = with_revenues_handed_on(rows, shared, groups, is_overruled[shared])
    if rows.times is not None and rows.baskets is not None:
        shared = shared[~is_overruled[shared] & ~np.isnan(rows.times[shared])]
        is_overruled[shared] = _overruled_by_time_alone(own := rows.take(shared), kinds)
        if rows.revenues is not None and is_overruled[shared].any():
            groups = event_groups(own, kinds, by_order=False)
            rows = with_revenues_handed_on(rows, shared, groups, is_overruled[shared])
    return rows.without_file_rows(is_overruled)


def event_groups(rows: Rows, kinds: Sequence[str], *, by_order: bool = True) -> NDArray[np.intp]:
    """Number the rows so that those which describe the same event, in any export, share a number."""
    codes = kind_codes(rows, kinds)
    codes[codes == NO_KIND] = PURCHASE_KIND
    orders = orders_of(rows, codes) if by_order else np.full(len(rows), -1)
    is_return = rows.values < 0
    seconds = np.zeros(len(rows)) if rows.times is None else np.nan_to_num(np.floor(rows.times), nan=0.5)
    seconds[(orders >= 0) & ~is_return] = 0  # an order has one purchase of an item, but may have many returns
    # Each guest's basket is another person's, even if it is a visit and not an order.
    people = rows.users if rows.baskets is None else np.where(rows.users < 0, -1 - rows.baskets, rows.users)
    return split_by_variant(group_numbers([people, rows.items, is_return, codes, orders, seconds]), rows)


def spans(rows: Rows, among: NDArray[np.bool_]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The first and last time of each export that has timed rows `among` these. Each array is sorted."""
    assert rows.exports is not None and rows.times is not None
    size = int(rows.exports.max(initial=0)) + 1
    firsts, lasts = np.full(size, np.inf), np.full(size, -np.inf)
    is_timed = among & ~np.isnan(rows.times)
    exports, times = rows.exports[is_timed], rows.times[is_timed]
    np.minimum.at(firsts, exports, times)
    np.maximum.at(lasts, exports, times)
    return np.sort(firsts[firsts <= lasts]), np.sort(lasts[firsts <= lasts])


def _possibly_shared(rows: Rows) -> NDArray[np.intp]:
    """Find the rows whose time or basket several exports cover. Only those can be duplicates."""
    assert rows.exports is not None
    from_file, is_shared = rows.from_file(), np.zeros(len(rows), np.bool_)
    if rows.times is not None:
        firsts, lasts = spans(rows, from_file)
        begun, ended = (
            np.floor(firsts).searchsorted(rows.times, "right"),
            (lasts + 1).searchsorted(rows.times),
        )
        is_shared = begun - ended > 1
    if rows.baskets is not None:
        in_basket = from_file & (rows.baskets >= 0)
        baskets, exports = rows.baskets[in_basket], rows.exports[in_basket]
        some_export = np.zeros(baskets.max(initial=0) + 1, exports.dtype)
        some_export[baskets] = exports
        is_shared |= in_basket & np.isin(rows.baskets, baskets[exports != some_export[baskets]])
    return np.flatnonzero(is_shared & from_file)


def _overruled_by_time_alone(rows: Rows, kinds: Sequence[str]) -> NDArray[np.bool_]:
    """Mark duplicates between exports with order ids and exports without, comparing by time alone."""
    assert rows.exports is not None
    has_order = orders_of(rows, kind_codes(rows, kinds)) >= 0
    if has_order.all() or not has_order.any():
        return np.zeros(len(rows), np.bool_)
    groups = event_groups(rows, kinds, by_order=False)
    some_export = np.zeros(len(rows), rows.exports.dtype)
    some_export[groups] = rows.exports
    has_several_exports = in_group_with(groups, rows.exports != some_export[groups])
    sides = np.where(has_order, _WITH_ORDERS, rows.exports)
    return has_several_exports & _overruled(groups, sides, rows.exports, rows.values)


def _overruled(
    groups: NDArray[np.intp],
    sides: NDArray[np.integer],
    exports: NDArray[np.integer],
    values: NDArray[np.floating],
) -> NDArray[np.bool_]:
    """Choose the side whose rows are kept in each group, and mark the rows of all other sides.

    Args:
        groups: Each row's group, from 0.
        sides: Each row's side, usually its export. A side's rows in a group are one version of the group.
        exports: Each row's export. A greater number is newer.
        values: Each row's value.
    """
    order = sort_order([groups, sides])
    starts = np.flatnonzero(changes(groups[order]) | changes(sides[order]))
    firsts, sizes = order[starts], np.diff(starts, append=len(order))
    group_of_version = groups[firsts]
    newest = np.maximum.reduceat(exports[order], starts)
    totals = np.add.reduceat(values[order].astype(np.float64), starts)
    ranked = sort_order([group_of_version, -sizes, -newest])
    best = ranked[changes(group_of_version[ranked])][group_of_version]
    # A version that only repeats an earlier one changes nothing, so the earlier rows keep their places.
    as_good = np.flatnonzero((sizes == sizes[best]) & (totals == totals[best]))
    chosen = as_good[changes(group_of_version[as_good])]
    return np.asarray(sides != sides[firsts[chosen]][groups])
