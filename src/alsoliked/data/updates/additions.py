"""Carrying what `update` added over to other data: the sources as `retrain` reads them, or an older model.

The files of an update are often overwritten the next day, so the model may be the only place that has their
rows. An added row stays until a newer export has it too, or shows that it has been withdrawn.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.catalogue.edits import with_edits_of
from alsoliked.data.deduplication import deduplicated
from alsoliked.data.deduplication.bare_rows import are_bare
from alsoliked.data.deduplication.exports import event_groups, spans
from alsoliked.data.deduplication.identity import group_numbers
from alsoliked.data.deduplication.revenues import with_revenues_handed_on
from alsoliked.data.event_kinds import EventKinds
from alsoliked.data.event_table import EventTable
from alsoliked.data.interactions import ATTRIBUTE_TABLES, Interactions
from alsoliked.data.origin.provenance import ALL_OF_FORMAT_2
from alsoliked.data.rows import Rows
from alsoliked.data.updates.merging import Stacked, with_all_rows, with_moved_variants

Mask = NDArray[np.bool_]

# If the sources lack added rows of at most this share of a file's users, those are cancelled orders.
# If they lack more, those are sales that the sources never get, such as a till's.
_MOST_CANCELLED = 0.05


def added_rows(data: Interactions) -> EventTable:
    """Select the rows that `update` added from files and frames, and clear their `origins`."""
    table = data.event_table()
    added = table.where(data.provenance.are_added(table.rows))
    added.rows.origins = None
    return added.without_unused_ids()


def with_additions_of(old: Interactions, data: Interactions) -> Interactions:
    """`data`, with the rows and the cells of attributes that `update` has added to `old`."""
    attributes: dict[str, Any] = {
        name: with_edits_of(getattr(old, name), getattr(data, name)) for name in ATTRIBUTE_TABLES
    }
    data = with_moved_variants(replace(data, **attributes))
    if not any(export.is_added for export in old.provenance.exports) or not len(added := added_rows(old)):
        return data
    data = data.with_provenance(
        untimed_files=tuple(sorted({*old.provenance.untimed_files, *data.provenance.untimed_files})),
        permissions=data.provenance.permissions & old.provenance.permissions,
    )
    stacked = Stacked.of(data, _reweighed(added, old, data), old.provenance.exports)
    table, is_added = stacked.table, stacked.is_new
    if data.feedback == "implicit":
        shares = _shares_still_missing(table, is_added, old)
        table.rows.values = table.rows.values * shares
        is_overruled = _overruled_events(stacked, data.event_kinds) | (shares == 0)
    else:
        is_overruled = _overruled_ratings(stacked, data)
    is_source = table.rows.from_file() & ~replace(data.provenance, exports=stacked.exports).are_added(
        table.rows
    )
    is_withdrawn = _replaced_by_newer_version(stacked, is_source) | _silently_cancelled(
        stacked, is_source, is_overruled
    )
    table = table.where(~(is_overruled | is_withdrawn))
    if data.feedback == "implicit":
        table = deduplicated(table, data.event_kinds)
    return with_all_rows(data, table, stacked.exports)


def with_revenues_of(old: Interactions, data: Interactions) -> Interactions:
    """`data`, with the revenue that `old` has for the same lines, unless a newer export gives theirs.

    An update's row is not stored if the sources have that line too, so its revenue is in `old` alone.
    """
    if old.log is None or old.log.rows.revenues is None or data.times is None:
        return data
    known = _reweighed(old.log.where(~np.isnan(old.log.rows.revenues)), old, data)
    both, is_old, _ = Stacked.of(data, known, old.provenance.exports)
    compared = np.flatnonzero(both.rows.from_file() & ~are_bare(both.rows))
    groups = event_groups(both.rows.take(compared), data.event_kinds.meanings(both.kinds.spellings()))
    revenues = with_revenues_handed_on(both.rows, compared, groups, is_old[compared]).revenues
    assert revenues is not None and both.rows.revenues is not None
    if np.array_equal(revenues, both.rows.revenues, equal_nan=True):
        return data
    table = data.event_table()
    table = replace(table, rows=replace(table.rows, revenues=revenues[~is_old]))
    return data.with_rows(table, in_order=data.log is not None)


def _reweighed(added: EventTable, old: Interactions, data: Interactions) -> EventTable:
    """Convert the values of the `added` rows from the event weights of `old` to those of `data`."""
    if added.rows.kinds is None or old.event_kinds == data.event_kinds:
        return added
    before, now = old.event_kinds.weight, data.event_kinds.weight
    factors = [
        (1 if (weight := now(kind)) is None else weight) / (before(kind) or 1)
        for kind in added.kinds.spellings()
    ]
    values = added.rows.values * np.array([*factors, 1], np.float32)[added.rows.kinds]
    return replace(added, rows=replace(added.rows, values=values))


def _written_at(stacked: Stacked) -> NDArray[np.float64]:
    """When each row's export was written."""
    return np.array([export.written_at for export in stacked.exports])[stacked.table.rows.exports]


def _overruled_events(stacked: Stacked, kinds: EventKinds) -> Mask:
    """Mark the added implicit rows whose event the other data has too, from an export at least as new."""
    rows, is_added, written_at = stacked.table.rows, stacked.is_new, _written_at(stacked)
    is_compared = rows.from_file() & ~are_bare(rows) & np.isin(rows.users, rows.users[is_added])
    groups = event_groups(rows.take(is_compared), kinds.meanings(stacked.table.kinds.spellings()))
    newest_other = np.full(len(groups), -np.inf)
    np.maximum.at(newest_other, groups, np.where(is_added, -np.inf, written_at)[is_compared])
    is_overruled = np.zeros(len(rows), np.bool_)
    is_overruled[is_compared] = newest_other[groups] >= written_at[is_compared]
    return is_overruled & is_added


def _shares_still_missing(table: EventTable, is_added: Mask, old: Interactions) -> NDArray[np.float32]:
    """For each added row with no time or order id, find the share of its value that the other data lacks.

    Such rows cannot be matched one by one, so any growth in a pair's total is assumed to be these rows. All
    other rows get 1.
    """
    shares = np.ones(len(table), np.float32)
    if not (is_added & (is_bare := are_bare(table.rows))).any():
        return shares
    held = old.event_table()
    both = table.where(is_bare).followed_by(held.where(are_bare(held.rows))).rows
    pairs = group_numbers([both.users, both.items])
    is_old = np.arange(len(both)) >= np.count_nonzero(is_bare)
    is_own = np.append(is_added[is_bare], np.zeros(np.count_nonzero(is_old), np.bool_))
    before, added, other = (
        np.bincount(pairs, both.values * side) for side in (is_old, is_own, ~is_old & ~is_own)
    )
    missing = np.divide(before - other, added, out=np.zeros(len(added)), where=added != 0)
    shares[is_bare & is_added] = missing.clip(0, 1).round(6)[pairs[is_own]]
    return shares


def _overruled_ratings(stacked: Stacked, data: Interactions) -> Mask:
    """Mark the added ratings that `data` replaces, with a later rating or else one from a newer file."""
    rows, written_at = stacked.table.rows, _written_at(stacked)
    times = np.full(len(rows), np.nan) if rows.times is None else rows.times
    held = np.flatnonzero(~stacked.is_new & (rows.users >= 0))
    held = held[np.argsort(data.pair_positions(rows.users[held], rows.items[held]))]
    pairs = data.pair_positions(rows.users[stacked.is_new], rows.items[stacked.is_new])
    own, other = np.flatnonzero(stacked.is_new)[pairs >= 0], held[pairs[pairs >= 0]]
    # A post dates from its event.
    is_written_later = np.fmax(written_at[other], times[other]) >= written_at[own]
    is_overruled = np.zeros(len(rows), np.bool_)
    is_overruled[own] = (times[other] > times[own]) | (is_written_later & ~(times[other] < times[own]))
    return is_overruled


def _replaced_by_newer_version(stacked: Stacked, is_source: Mask) -> Mask:
    """Mark the added rows that a newer version of the same file, now read as a source, replaces.

    The newer version replaces everything from the time of its first row on. Earlier rows stay, since the file
    may hold only the latest day.
    """
    rows, is_gone = stacked.table.rows, np.zeros(len(stacked.table), np.bool_)
    times = np.full(len(rows), np.nan) if rows.times is None else rows.times
    present = {export.name: at for at, export in enumerate(stacked.exports) if not export.is_added}
    for place, export in enumerate(stacked.exports):
        if not export.is_added:
            continue
        if export.name == ALL_OF_FORMAT_2 and max(present.values(), default=-1) > place:
            first = np.fmin.reduce(times[is_source], initial=np.nan)  # earlier rows have aged out
            is_gone |= (rows.exports == place) & (times < first)
        elif export.name and (later := present.get(export.name, -1)) > place:
            first = np.fmin.reduce(times[is_source & (rows.exports == later)], initial=np.nan)
            is_gone |= (rows.exports == place) & ~(times < first)
    return is_gone & stacked.is_new


def _silently_cancelled(stacked: Stacked, is_source: Mask, is_overruled: Mask) -> Mask:
    """Mark the added rows that seem to be cancelled orders, because newer sources omit them.

    Some exports drop a cancelled order and do not mark it. That is assumed if the sources have nearly all the
    other rows that the added file had for the same period.
    """
    rows, is_left_out = stacked.table.rows, np.zeros(len(stacked.table), np.bool_)
    assert rows.exports is not None
    if not is_source.any() or (rows.values[is_source] == 0).any():  # these sources mark what is cancelled
        return is_left_out
    is_covered = (
        stacked.is_new & (rows.exports < rows.exports[is_source].max()) & _in_period_of(rows, is_source)
    )
    for export in np.unique(rows.exports[is_covered & ~is_overruled]):
        is_own = is_covered & (rows.exports == export)
        n_users, n_lacking = (len(np.unique(rows.users[each])) for each in (is_own, is_own & ~is_overruled))
        if is_overruled[is_own].mean() > 0.5 and n_lacking <= max(1, _MOST_CANCELLED * n_users):
            is_left_out |= is_own
    return is_left_out


def _in_period_of(rows: Rows, is_source: Mask) -> Mask:
    """Mark the rows that have no time, or whose time is within the period that some source covers."""
    if rows.times is None:
        return np.ones(len(rows), np.bool_)
    firsts, lasts = spans(rows, is_source)
    is_inside = firsts.searchsorted(rows.times, "right") > lasts.searchsorted(rows.times, "right")
    return np.logical_or(is_inside, np.isnan(rows.times))
