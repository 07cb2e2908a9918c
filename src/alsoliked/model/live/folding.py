"""From new events to the `Changes` that they make, by the rules with which `update` adds them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from alsoliked.data.interactions import Interactions
from alsoliked.data.live.changes import Changes, no_rows
from alsoliked.data.repeated_pairs import combine_repeats
from alsoliked.data.rows import Rows
from alsoliked.kernels.indptr import contains
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.history_entries import HistoryEntry, entries_as_rows
from alsoliked.model.live.recent import Recent
from alsoliked.model.queries import after_stored_rows

Find = Callable[[Sequence[Any]], Array]
"""Gives the position of each of some items' ids."""
People = Sequence[tuple[int, Recent]]
"""For each of some users, their `row_owner` in the model's data or -1, and what that data lacks of them."""
Keys = Callable[[list[HistoryEntry]], list[Any]]
"""Gives each entry a key, which entries share if they are on the same item or on variants of one product."""


def changes_of(
    data: Interactions,
    users: Array,
    before: Sequence[Recent],
    new: Sequence[Recent],
    find: Find,
    n_items: int,
) -> Changes:
    """What some users' `new` events change. Only the pairs that those touch are worked out.

    Args:
        data: The model's data.
        users: Each user's `row_owner` in it, or -1.
        before: Each user's earlier events that `data` lacks.
        new: Each user's new events.
        find: Knows all of their items.
        n_items: The number of items that it knows.
    """
    both = list(zip(before, new, strict=True))
    keys = _keys_for(data, find)
    showings = showings_of(data, before, new, find)
    repeated = [_on_same_items(earlier.events, own.events, keys) for earlier, own in both]
    owners, entries = _flattened([*repeated, *(own.events for own in new)])
    if not entries:
        return Changes(no_rows(), np.empty(0, np.int8), no_rows(), showings, n_items)
    rows, kinds, _ = entries_as_rows(data, owners % np.int32(len(users)), entries, find)
    is_new, stored = owners >= len(users), data.history_rows(users)
    stored = stored.take(contains(np.sort(_keys(rows)), _keys(stored)))
    old, now = (_pairs(data, stored, each, kinds) for each in (rows.take(~is_new), rows))
    pairs, events = old.followed_by(now), rows.take(is_new if data.scale else is_new & (rows.values > 0))
    pairs.users = users[pairs.users]
    signs = np.array([-1, 1], np.int8).repeat([len(old), len(now)])
    return Changes(pairs, signs, events, showings, n_items)


def showings_of(data: Interactions, before: Sequence[Recent], new: Sequence[Recent], find: Find) -> Rows:
    """The `Changes.showings` of some users' `new` impressions. The arguments are those of `changes_of`."""
    keys, both = _keys_for(data, find), zip(before, new, strict=True)
    return _as_rows([_first_showings(earlier.shown, own.shown, keys) for earlier, own in both], find)


def erasure_of(data: Interactions, users: Array, n_items: int) -> Changes:
    """The change that takes out the stored pairs of `users`, who are numbered as by `row_owner`."""
    pairs = _pairs(data, data.history_rows(users), no_rows(), [])
    pairs.users = users[pairs.users]
    return Changes(pairs, np.full(len(pairs), -1, np.int8), no_rows(), no_rows(), n_items)


def merger_of(data: Interactions, before: People, after: People, find: Find, n_items: int) -> Changes:
    """The change that takes out the pairs and first impressions of `before`, and puts in those of `after`."""
    old, new = (_all_pairs(data, people, find) for people in (before, after))
    signs = np.array([-1, 1], np.int8).repeat([len(old), len(new)])
    old_shown, new_shown = (
        _as_rows([_first_showings([], recent.shown, partial(_products, find)) for _, recent in people], find)
        for people in (before, after)
    )
    showings = replace(old_shown, values=-old_shown.values).followed_by(new_shown)
    return Changes(old.followed_by(new), signs, no_rows(), showings, n_items)


def _all_pairs(data: Interactions, people: People, find: Find) -> Rows:
    users = np.array([position for position, _ in people], np.int32)
    posted, kinds, _ = entries_as_rows(data, *_flattened([recent.events for _, recent in people]), find)
    pairs = _pairs(data, data.history_rows(users), posted, kinds)
    pairs.users = users[pairs.users]
    return pairs


def _keys_for(data: Interactions, find: Find) -> Keys:
    return _ids if data.grouping is None else partial(_products, find)


def _ids(entries: list[HistoryEntry]) -> list[Any]:
    return [entry.item for entry in entries]


def _products(find: Find, entries: list[HistoryEntry]) -> list[Any]:
    return list(find(_ids(entries)))


def _on_same_items(earlier: list[HistoryEntry], new: list[HistoryEntry], keys: Keys) -> list[HistoryEntry]:
    items = set(keys(new)) if earlier else ()
    return list(compress(earlier, map(items.__contains__, keys(earlier)))) if items else []


def _first_showings(earlier: list[HistoryEntry], new: list[HistoryEntry], keys: Keys) -> list[HistoryEntry]:
    if not new:
        return new
    known, firsts = set(keys(earlier)), dict(zip(reversed(keys(new)), reversed(new), strict=True))
    return [event for item, event in firsts.items() if item not in known]


def _flattened(of_each: list[list[HistoryEntry]]) -> tuple[Array, list[HistoryEntry]]:
    """The place of the list that each entry is in, and the entries of all the lists."""
    places = np.arange(len(of_each), dtype=np.int32).repeat(list(map(len, of_each)))
    return places, [entry for own in of_each for entry in own]


def _as_rows(of_each: list[list[HistoryEntry]], find: Find) -> Rows:
    owners, entries = _flattened(of_each)
    items, times = find(_ids(entries)), np.array([entry.time for entry in entries], float)
    return Rows(owners, items.astype(np.int32), np.ones(len(entries), np.float32), times)


def _keys(rows: Rows) -> Array:
    return rows.users.astype(np.int64) << 32 | rows.items


def _pairs(data: Interactions, stored: Rows, posted: Rows, kinds: list[str]) -> Rows:
    """The pairs that `stored` rows and then `posted` ones add up to."""
    if not len(rows := after_stored_rows(data, stored, posted, kinds) if len(posted) else stored):
        return no_rows()
    pairs, _ = combine_repeats(rows.take(_keys(rows).argsort(kind="stable")), data.feedback)
    times = np.full(len(pairs), np.nan) if pairs.times is None else pairs.times
    return Rows(pairs.users, pairs.items, pairs.values, times)
