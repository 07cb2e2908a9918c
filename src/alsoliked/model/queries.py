"""From a question (a user's id, a history, or both) to the Histories that scorers take."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from alsoliked.data.building import Rows, combine_repeats
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.item_names import ItemNames
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.jit import Array
from alsoliked.kernels.sparse import Sparse, starts

History = Mapping[Any, Any] | Iterable[Any]
"""{item: value}, or a list of items, of (item, value) or of (item, value, seconds since 1970).

No value means a top rating, or one interaction. A rating of NaN means seen, but not rated.
"""

_LARGEST = 1e30


def of_users(data: Interactions, users: Array) -> Histories:
    """The stored histories of these positions; an empty one for each -1."""
    known = users >= 0
    if known.all():
        return Histories.of(data, users)
    found = Histories.of(data, users[known])
    lengths = np.zeros(len(users), np.int64)
    lengths[known] = found.table.lengths
    return replace(found, table=found.table._replace(indptr=starts(lengths)), users=users)


def of_question(data: Interactions, names: ItemNames, user: int, history: History | None) -> Histories:
    """The stored history of `user` (a position, or -1), with `history` added as new rows would be."""
    stored = of_users(data, np.array([user], np.int32))
    entries = [] if history is None else [_entry(entry, data) for entry in _entries(history)]
    items = names.find_each([item for item, _, _ in entries], "left out") if entries else np.empty(0)
    if not (items >= 0).any():
        return stored
    values, times = np.array([entry[1:] for entry in entries], np.float64)[items >= 0].T
    held = len(stored.table.indices)
    rows = Rows(
        users=np.zeros(held + len(values), np.int32),
        items=np.concatenate([stored.table.indices, items[items >= 0]]).astype(np.int32),
        values=np.concatenate([stored.table.values, values]),
        times=np.concatenate([np.full(held, np.nan) if stored.times is None else stored.times, times]),
        repeats=np.concatenate(
            [np.ones(held) if stored.repeats is None else stored.repeats, np.ones(len(values))]
        ),
    )
    if data.feedback == "implicit" and data.latest is not None:
        # Or buying something again would leave it as old as it was.
        rows.times[held:] = np.where(np.isnan(times), data.latest, times)  # type: ignore[index]
    pairs, _ = combine_repeats(rows.take(np.argsort(rows.items, kind="stable")), data.feedback)
    table = Sparse.of(np.array([0, len(pairs)]), pairs.items, pairs.values, data.n_items)
    return Histories(table, pairs.times, pairs.repeats, stored.users, stored=False)


def _entries(history: History) -> Iterable[Any]:
    if hasattr(history, "columns"):
        raise AlsoLikedError(
            "history must be {item: value} or a list of items, not a table; use dict(zip(...))"
        )
    if hasattr(history, "items"):
        return history.items()  # type: ignore[no-any-return]
    return history if isinstance(history, Iterable) and not isinstance(history, str) else [history]


def _entry(entry: Any, data: Interactions) -> tuple[object, float, float]:
    item, value, time, *_ = (
        (*entry, None, None, None) if isinstance(entry, tuple | list) else (entry, None, None)
    )
    scale = data.scale
    try:
        amount = (scale.high if scale else 1.0) if value is None else float(value)
        moment = math.nan if time is None else float(time)
    except (TypeError, ValueError, OverflowError):
        raise AlsoLikedError(
            f"the value of {item!r} in the history must be a number, not {value!r}"
        ) from None
    if scale and not (math.isnan(amount) or scale.low - 1e-6 <= amount <= scale.high + 1e-6):
        raise AlsoLikedError(f"the rating {amount:g} of {item!r} is off the model's scale of {scale}")
    if not (scale or abs(amount) <= _LARGEST):
        raise AlsoLikedError(f"the value of {item!r} in the history must be a finite number, not {value!r}")
    return item, amount, moment
