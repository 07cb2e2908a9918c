"""Carrying what `update` added over to other data: the sources as `retrain` reads them, or an older model.

The files of an update are often overwritten the next day, so the model may be the only place that has their
rows. An added row stays until a newer export has it too, or is a later version of its file and lacks it.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.attribute_edits import with_edits_of
from alsoliked.data.deduplication import deduplicated
from alsoliked.data.deduplication.bare_rows import are_bare
from alsoliked.data.deduplication.exports import event_groups, spans
from alsoliked.data.deduplication.identity import group_numbers
from alsoliked.data.event_table import EventTable
from alsoliked.data.interactions import ATTRIBUTE_TABLES, Interactions
from alsoliked.data.merging import Stacked, with_all_rows
from alsoliked.data.rows import Rows

Mask = NDArray[np.bool_]


def added_rows(data: Interactions) -> EventTable:
    """The rows of `data` that `update` added from files and frames, with no mark of having been posted."""
    table = data.event_table()
    added = table.where(data.provenance.are_added(table.rows))
    added.rows.origins = None
    return added.without_unused_ids()


def with_additions_of(old: Interactions, data: Interactions) -> Interactions:
    """`data`, with the rows and the cells of attributes that `update` has added to `old`."""
    attributes: dict[str, Any] = {
        name: with_edits_of(getattr(old, name), getattr(data, name)) for name in ATTRIBUTE_TABLES
    }
    data = replace(data, **attributes)
    if not any(export.is_added for export in old.provenance.exports) or not len(added := added_rows(old)):
        return data
    untimed_files = sorted({*old.inputs.untimed_files, *data.inputs.untimed_files})
    provenance = replace(
        data.provenance, permissions=data.provenance.permissions & old.provenance.permissions
    )
    data = replace(data, inputs=replace(data.inputs, untimed_files=untimed_files), provenance=provenance)
    stacked = Stacked.of(data, _reweighed(added, old, data), old.provenance.exports)
    table, is_added = stacked.table, stacked.is_new
    if data.feedback == "implicit":
        is_overruled = _overruled_events(stacked) | _trim_bare_rows(table, is_added, old)
    else:
        is_overruled = _overruled_ratings(stacked, data)
    table = table.where(~(is_overruled | _withdrawn(stacked, is_overruled)))
    return with_all_rows(data, deduplicated(table) if data.feedback == "implicit" else table, stacked.exports)


def _reweighed(added: EventTable, old: Interactions, data: Interactions) -> EventTable:
    """`added`, whose values are weighed as in `old`, with the weights that `data` gives their kinds."""
    if added.rows.kinds is None or old.event_weights == data.event_weights:
        return added
    before, now = old.event_weights or {}, data.event_weights or {}
    factors = [now.get(kind, 1) / (before.get(kind) or 1) for kind in added.kinds.spellings()]
    values = added.rows.values * np.array([*factors, 1], np.float32)[added.rows.kinds]
    return replace(added, rows=replace(added.rows, values=values))


def _written_at(stacked: Stacked) -> NDArray[np.float64]:
    """When each row's export was written."""
    return np.array([export.written_at for export in stacked.exports])[stacked.table.rows.exports]


def _overruled_events(stacked: Stacked) -> Mask:
    """The added implicit rows for whose event the other data has a row that is no older."""
    rows, is_added, written_at = stacked.table.rows, stacked.is_new, _written_at(stacked)
    is_compared = rows.from_file() & ~are_bare(rows) & np.isin(rows.users, rows.users[is_added])
    groups = event_groups(rows.take(is_compared), stacked.table.kinds.spellings())
    newest_other = np.full(len(groups), -np.inf)
    np.maximum.at(newest_other, groups, np.where(is_added, -np.inf, written_at)[is_compared])
    is_overruled = np.zeros(len(rows), np.bool_)
    is_overruled[is_compared] = newest_other[groups] >= written_at[is_compared]
    return is_overruled & is_added


def _trim_bare_rows(table: EventTable, is_added: Mask, old: Interactions) -> Mask:
    """Lower the added rows that have no time or order, so that no pair ends with more than it had in `old`.

    Whatever a pair has gained in the other data is taken to be these very rows.

    Returns:
        The rows of which nothing is left.
    """
    is_spent = np.zeros(len(table), np.bool_)
    if not (is_added & (is_bare := are_bare(table.rows))).any():
        return is_spent
    held = old.event_table()
    both = table.where(is_bare).followed_by(held.where(are_bare(held.rows))).rows
    pairs = group_numbers([both.users, both.items])
    is_old = np.arange(len(both)) >= np.count_nonzero(is_bare)
    is_own = np.append(is_added[is_bare], np.zeros(np.count_nonzero(is_old), np.bool_))
    before, added, other = (
        np.bincount(pairs, both.values * side) for side in (is_old, is_own, ~is_old & ~is_own)
    )
    shares = np.divide(before - other, added, out=np.zeros(len(added)), where=added != 0).clip(0, 1).round(6)
    table.rows.values[is_bare & is_added] *= shares[pairs[is_own]]
    is_spent[is_bare & is_added] = shares[pairs[is_own]] == 0
    return is_spent


def _overruled_ratings(stacked: Stacked, data: Interactions) -> Mask:
    """The added ratings of pairs that `data` has rated later or, failing times, has a newer file for."""
    rows, written_at = stacked.table.rows, _written_at(stacked)
    times = np.full(len(rows), np.nan) if rows.times is None else rows.times
    held = np.flatnonzero(~stacked.is_new & (rows.users >= 0))
    held = held[np.argsort(data.pair_positions(rows.users[held], rows.items[held]))]
    pairs = data.pair_positions(rows.users[stacked.is_new], rows.items[stacked.is_new])
    own, other = np.flatnonzero(stacked.is_new)[pairs >= 0], held[pairs[pairs >= 0]]
    is_written_later = np.fmax(written_at[other], times[other]) >= written_at[own]  # as a post is at its time
    is_overruled = np.zeros(len(rows), np.bool_)
    is_overruled[own] = (times[other] > times[own]) | (is_written_later & ~(times[other] < times[own]))
    return is_overruled


def _withdrawn(stacked: Stacked, is_overruled: Mask) -> Mask:
    """The added rows that a later version of their file lacks, as when it leaves out cancelled orders.

    The sources are such a version if they are newer, and have most of the file's rows of the same period.
    """
    rows, is_added = stacked.table.rows, stacked.is_new
    assert rows.exports is not None
    is_source = ~np.array([export.is_added for export in stacked.exports])[rows.exports] & rows.from_file()
    is_withdrawn = np.zeros(len(rows), np.bool_)
    if not is_source.any():
        return is_withdrawn
    is_covered = is_added & (rows.exports < rows.exports[is_source].max()) & _in_period_of(rows, is_source)
    exports = rows.exports[is_covered]
    is_withdrawn[is_covered] = (2 * np.bincount(exports, is_overruled[is_covered]) > np.bincount(exports))[
        exports
    ]
    return is_withdrawn


def _in_period_of(rows: Rows, is_source: Mask) -> Mask:
    """Which rows have no time, or one between the first and last of a source's."""
    if rows.times is None:
        return np.ones(len(rows), np.bool_)
    firsts, lasts = spans(rows, is_source)
    is_inside = firsts.searchsorted(rows.times, "right") > lasts.searchsorted(rows.times, "right")
    return np.logical_or(is_inside, np.isnan(rows.times))
