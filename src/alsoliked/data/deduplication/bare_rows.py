"""Deduplicating "bare" rows: those from files that have neither a time nor an order id.

A bare row that was exported twice looks just like a repeat purchase, so whole exports are compared. If a
newer export has at least as much of every user-item pair as the earlier ones, it is taken for a later export
of the same data, and replaces them.
"""

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.deduplication.identity import group_numbers
from alsoliked.data.rows import Rows
from alsoliked.progress import log

Mask = NDArray[np.bool_]


def are_bare(rows: Rows) -> Mask:
    """Which rows are from a file, and have neither a time nor a basket."""
    is_bare = rows.from_file() if rows.times is None else rows.from_file() & np.isnan(rows.times)
    return is_bare if rows.baskets is None else is_bare & (rows.baskets < 0)


def without_outdated_exports(rows: Rows) -> Rows:
    """`rows`, less the bare rows that a newer one of their exports takes the place of."""
    if rows.exports is None or not (is_bare := are_bare(rows)).any():
        return rows
    totals = np.bincount(rows.exports[is_bare], rows.values[is_bare].clip(0))
    is_outdated, held = np.zeros(len(rows), np.bool_), 0.0
    for export, total in enumerate(totals.tolist()):
        if 0 < held * (1 - 1e-6) <= total:  # which spares the comparison for nearly every daily file
            outdated = _outdated(rows, (rows.exports < export) & ~is_outdated, rows.exports == export)
            is_outdated |= outdated
            held *= not outdated.any()
        held += total
    rows = rows.without_file_rows(is_outdated)
    assert rows.exports is not None
    _warn_of_possible_overlap(rows, rows.exports)
    return rows


def without_outdated_rows(rows: Rows, is_new: Mask) -> Rows:
    """`rows`, less the old bare rows if the new rows take their place."""
    is_outdated = _outdated(rows, ~is_new, is_new)
    if not is_outdated.any():
        _warn_of_possible_overlap(rows, is_new)
    return rows.without_file_rows(is_outdated)


def _outdated(rows: Rows, is_old: Mask, is_new: Mask) -> Mask:
    """Mark all the old bare rows if the new rows are a later export of the same data, and otherwise none.

    If most old rows have times, the bare ones were not a full export, so equal new rows are repeat purchases.
    """
    from_file, nothing = rows.from_file(), np.zeros(len(rows), np.bool_)
    is_old_and_bare = is_old & are_bare(rows)
    before = is_old_and_bare & (rows.values > 0)
    if 2 * np.count_nonzero(before) <= np.count_nonzero(from_file & is_old):
        return nothing
    now = is_new & from_file & (rows.values > 0) & (True if rows.times is None else np.isnan(rows.times))
    # Most additions are small, and lack some user. Seeing that spares sorting all that is held.
    if not np.isin(rows.users[before], rows.users[now]).all():
        return nothing
    either = before | now
    pairs = group_numbers([rows.users[either], rows.items[either]])
    old_totals, new_totals = (np.bincount(pairs, (rows.values * side)[either]) for side in (before, now))
    if (new_totals < old_totals * (1 - 1e-6)).any():
        return nothing
    log.info(
        "The newer rows have no times and include all that came before, so they take the place of those."
    )
    return is_old_and_bare


def _warn_of_possible_overlap(rows: Rows, sources: NDArray[np.integer] | Mask) -> None:
    """Warn if bare rows equal rows of an earlier source. `sources` numbers each row's source by age."""
    is_bare = are_bare(rows)
    if not is_bare.any() or sources[is_bare].min() == sources[is_bare].max():
        return
    is_bare &= np.isin(rows.users, rows.users[is_bare & (sources > sources[is_bare].min())])
    own, own_sources = rows.take(is_bare), sources[is_bare].astype(np.intp)
    groups = group_numbers([own.users, own.items, own.values])
    earliest = np.full(len(own), own_sources.max())
    np.minimum.at(earliest, groups, own_sources)
    if count := np.count_nonzero(own_sources > earliest[groups]):
        log.warning(
            f"An earlier file already has {count:,} of the new rows. With no time or order id to tell them "
            "apart, they count again, as repeats. If your exports overlap, add such a column to them."
        )
