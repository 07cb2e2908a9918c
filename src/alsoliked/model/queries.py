"""From a question (a user's id, a history, or both) to the Histories that scorers take."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from alsoliked.data.combining import combine_repeats
from alsoliked.data.events import Events
from alsoliked.data.histories import Histories
from alsoliked.data.ids import Ids, no_ids, spell
from alsoliked.data.interactions import Interactions
from alsoliked.data.item_names import ItemNames
from alsoliked.data.matching import without_exported_events
from alsoliked.data.ordering import counted, event_order, steps_of
from alsoliked.data.rows import POSTED, Rows
from alsoliked.errors import AlsoLikedError, unknown
from alsoliked.kernels.jit import Array
from alsoliked.kernels.sparse import Sparse, starts


class HistoryEntry(NamedTuple):
    """One thing that somebody did. A plain tuple with these fields, or the first few, serves as well."""

    item: Any
    """An id or a title."""
    value: float | None = None
    """A rating (NaN: seen, but not rated) or an amount. None means a top rating, or one interaction."""
    time: float | None = None
    """Seconds since 1970. An entry without one follows everything before it."""
    kind: str | None = None
    """Such as view or buy. The value is multiplied by the weight that the model was trained with."""
    basket: Any = None
    """Any id. The entries of one basket have no order among them."""


History = Mapping[Any, Any] | Iterable[Any]
"""{item: value}, or a list of items or of `HistoryEntry`s, oldest first."""

_ABSENT: list[Any] = [None] * len(HistoryEntry._fields)
_LARGEST = 1e30
_BEFORE_ALL_TIMES = -1e300


def of_users(data: Interactions, users: Array) -> Histories:
    """The stored histories of `users`, which are positions in `data`; an empty one for each -1."""
    users = _in_matrix(data, users)
    known = users >= 0
    if known.all():
        return Histories.of(data, users)
    found = Histories.of(data, users[known])
    lengths = np.zeros(len(users), np.int64)
    lengths[known] = found.table.lengths
    table = found.table._replace(indptr=starts(lengths))
    return replace(found, table=table, users=users, make_events=partial(data.events_of, users))


def of_question(data: Interactions, names: ItemNames, user: int, history: History | None) -> Histories:
    """One history: what `data` holds of a user, with more added as `update` would add posted events.

    Args:
        data: The model's data.
        names: Finds the items of `history`. Those that it does not know are left out.
        user: Their `row_owner` in `data`, or -1 for somebody new.
        history: What to add.
    """
    users = np.array([user], np.int32)
    entries = [] if history is None else [_checked(entry, data) for entry in _entries(history)]
    items = names.find_in_history([entry.item for entry in entries]) if entries else np.empty(0)
    entries = [entry for entry, item in zip(entries, items.tolist(), strict=True) if item >= 0]
    if not entries:
        return of_users(data, users)
    owners, items = np.zeros(len(entries), np.int32), items[items >= 0]
    if (is_had := items < data.n_items).all():
        return _with_entries(data, users, owners, entries, items)
    had = list(compress(entries, is_had))
    narrow = _with_entries(data, users, owners[is_had], had, items[is_had]) if had else of_users(data, users)
    return replace(narrow, wider=_with_entries(data, users, owners, entries, items, len(names.ids)))


def of_questions(data: Interactions, users: Array, added: Sequence[Sequence[HistoryEntry]]) -> Histories:
    """As `of_question`, for many users at once.

    Args:
        data: The model's data.
        users: Positions in `data`, or -1 for somebody new.
        added: What to add for each user. Items are ids, and those that nobody in `data` has had are left out.
    """
    added = [[entry for entry in own if data.items.position(entry.item) >= 0] for own in added]
    if not (entries := [_checked(entry, data) for own in added for entry in own]):
        return of_users(data, users)
    owners = np.arange(len(users), dtype=np.int32).repeat([len(own) for own in added])
    items = np.array([data.items.position(entry.item) for entry in entries])
    return _with_entries(data, users, owners, entries, items)


def _with_entries(
    data: Interactions,
    users: Array,
    owners: Array,
    entries: list[HistoryEntry],
    items: Array,
    width: int | None = None,
) -> Histories:
    """The histories of `users`, with each of `entries` added to the one that `owners` gives for it.

    `width` is the number of items, where they go on past `data.items`.
    """
    width = width or data.n_items
    rows = _added_rows(data, owners, entries, items)
    if users.max() >= 0:
        stored = data.rows(users)
        # A pair that the matrix lacks was returned in full, and nothing here can add to it.
        rows = (stored if data.log is None else stored.take(stored.items < data.n_items)).followed_by(rows)
        if data.feedback == "implicit" and any(entry.time is not None for entry in entries):
            rows = without_exported_events(rows)
    assert rows.times is not None and rows.origins is not None
    if rows.sequence is None:
        rows.sequence = np.arange(len(rows), dtype=np.int32)
    is_untimed = np.isnan(rows.times) & (rows.origins == POSTED)
    dated = rows
    if data.feedback == "implicit" and data.clock.newest is not None:
        # Or buying something again would leave it as old as it was.
        dated = replace(rows, times=np.where(is_untimed, data.clock.newest, rows.times))
    by_pair = np.argsort(rows.users * np.int64(width) + rows.items, kind="stable")
    pairs, _ = combine_repeats(dated.take(by_pair), data.feedback)
    indptr = pairs.users.searchsorted(np.arange(len(users) + 1, dtype=np.int32))
    table = Sparse.of(indptr, pairs.items, pairs.values, width)
    events = partial(_events, data, dated, is_untimed, pairs, len(users))
    return Histories(
        table, pairs.times, pairs.repeats, _in_matrix(data, users), stored=False, make_events=events
    )


def _in_matrix(data: Interactions, users: Array) -> Array:
    """`users`, with -1 for those who have only returned things. To a scorer, they are new."""
    return users if data.log is None else np.where(users < data.n_users, users, -1)


def of_table(data: Interactions, other: Interactions) -> Histories:
    """A history for each user of `other`, from its rows alone, with items numbered as in `data`.

    Args:
        data: The model's data. Items that it lacks are left out.
        other: The histories, with the same kind of feedback.
    """
    histories = _renumbered(data, other)
    if data.all_items.positions(other.items.values).max(initial=0) < data.n_items:
        return histories
    return replace(histories, wider=_renumbered(replace(data, items=data.all_items), other))


def _renumbered(data: Interactions, other: Interactions) -> Histories:
    table, rows = other.event_table(), other.rows()
    rows.items = data.items.positions(table.items.values)[rows.items]
    kinds = no_ids() if data.log is None else data.log.kinds
    if rows.kinds is not None:
        rows.kinds = np.append(kinds.positions(table.kinds.values), np.int32(-1))[rows.kinds]
    known = replace(table, users=other.users, items=data.items, kinds=kinds, rows=rows.take(rows.items >= 0))
    histories = Histories.of(replace(data, users=other.users).with_rows(known))
    return replace(histories, users=np.full(other.n_users, -1, np.int32), stored=False)


def _added_rows(data: Interactions, owners: Array, entries: list[HistoryEntry], items: Array) -> Rows:
    _, values, times, kinds, baskets = zip(*entries, strict=True)
    rows = Rows(
        users=owners,
        items=items.astype(np.int32),
        values=np.array(values, np.float32),
        times=np.array(times, np.float64),
        origins=np.full(len(entries), POSTED, np.uint8),
    )
    log = data.log
    if data.ordered and log is not None:
        rows.sequence = np.arange(len(log), len(log) + len(entries), dtype=np.int32)
    if log is not None and log.rows.kinds is not None:
        found = [-1 if kind is None else log.kinds.position(kind) for kind in kinds]
        rows.kinds = np.array(found, log.rows.kinds.dtype)
    if any(basket is not None for basket in baskets):
        rows.baskets = _basket_positions(no_ids() if log is None else log.baskets, baskets)
    return rows


def _basket_positions(known: Ids, baskets: Iterable[Any]) -> Array:
    """-1 for no basket, and numbers past those of `known` for new ones."""
    new: dict[str, int] = {}

    def position(basket: object) -> int:
        found = known.position(basket)
        return found if found >= 0 else new.setdefault(spell(basket), len(known) + len(new))

    return np.array([-1 if basket is None else position(basket) for basket in baskets], np.int32)


def _events(data: Interactions, rows: Rows, is_untimed: Array, pairs: Rows, n_users: int) -> Events:
    """`rows` as events. `pairs` is what they add up to, and `is_untimed` marks bare entries."""
    assert rows.times is not None
    # For sorting only, an entry without a time gets the very next moment after all that came before it.
    moments = np.where(is_untimed, np.nan, rows.times)
    for user in set(rows.users[is_untimed].tolist()):
        own = np.flatnonzero(rows.users == user)
        latest = np.fmax.accumulate(np.fmax(moments[own], _BEFORE_ALL_TIMES))[is_untimed[own]]
        moment = _BEFORE_ALL_TIMES
        for place, before in zip(own[is_untimed[own]].tolist(), latest.tolist(), strict=True):
            moments[place] = moment = math.nextafter(max(moment, before), math.inf)
    sortable = replace(rows, times=moments)
    if data.feedback == "implicit":
        order = event_order(sortable, data.ordered)
        order = order[counted(rows)[order]]
    else:
        latest_ratings = np.flatnonzero(np.isin(rows.sequence, pairs.sequence))  # type: ignore[arg-type]
        order = latest_ratings[event_order(sortable.take(latest_ratings), data.ordered)]
    events = Events.of(rows.take(order), steps_of(sortable.take(order), data.ordered), n_users)
    return events if data.ordered else replace(events, rows=None)


def _entries(history: History) -> Iterable[Any]:
    if hasattr(history, "columns"):
        raise AlsoLikedError(
            "history must be {item: value} or a list of items, not a table; use dict(zip(...))"
        )
    if hasattr(history, "items"):
        return history.items()  # type: ignore[no-any-return]
    return history if isinstance(history, Iterable) and not isinstance(history, str) else [history]


def _checked(given: Any, data: Interactions) -> HistoryEntry:
    """An entry of a history, with its value filled in, checked and weighed."""
    fields: list[Any] = list(given) if isinstance(given, tuple | list) else [given]
    item, value, time, kind, basket, *_ = fields + _ABSENT
    scale = data.scale
    amount = (scale.high if scale else 1.0) if value is None else _number(value, "value", item)
    if scale and not (math.isnan(amount) or scale.low - 1e-6 <= amount <= scale.high + 1e-6):
        raise AlsoLikedError(f"the rating {amount:g} of {item!r} is off the model's scale of {scale}")
    if not (scale or abs(amount) <= _LARGEST):
        raise AlsoLikedError(f"the value of {item!r} in the history must be a finite number, not {value!r}")
    if kind is not None:
        kind = spell(kind).casefold()
        amount *= weight_of_kind(data, kind)
    return HistoryEntry(item, amount, None if time is None else _number(time, "time", item), kind, basket)


def weight_of_kind(data: Interactions, kind: str) -> float:
    """What an event of this `kind` counts in `data`. If `data` has weights, they must name the kind."""
    if not data.event_weights:
        return 1.0
    if (weight := data.event_weights.get(spell(kind).casefold())) is None:
        raise unknown("kind of event", kind, list(data.event_weights))
    return weight


def _number(given: Any, what: str, item: object) -> float:
    try:
        return float(given)
    except (TypeError, ValueError, OverflowError):
        raise AlsoLikedError(
            f"the {what} of {item!r} in the history must be a number, not {given!r}"
        ) from None
