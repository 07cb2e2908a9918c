"""A history as a caller gives it, and its entries as checked rows."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import repeat, zip_longest
from typing import Any, NamedTuple

import numpy as np

from alsoliked.data.effects import effects_of, weighed
from alsoliked.data.ids import Ids, no_ids, spell
from alsoliked.data.interactions import Interactions
from alsoliked.data.rows import POSTED, Rows
from alsoliked.data.scale import Scale
from alsoliked.errors import AlsoLikedError, unknown
from alsoliked.kernels.runtime.jit import Array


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

_ABSENT: list[Sequence[Any]] = [()] * len(HistoryEntry._fields)
_SEQUENCES = (tuple, list)
_LARGEST = 1e30


class Posted(NamedTuple):
    """Some entries of histories, as rows."""

    rows: Rows
    """A row for each entry. Its item is -1 if that is unknown, or if the entry counts for nothing."""
    kinds: list[str]
    """The names of the rows' kinds: `data.kind_names`, and then those that only the entries have."""
    shown: Rows | None
    """The impressions of known items, if there are any."""


def entries_in(history: History) -> list[Any]:
    """The entries of `history`, not yet checked."""
    if isinstance(history, list):
        return history
    if hasattr(history, "columns"):
        raise AlsoLikedError(
            "history must be {item: value} or a list of items, not a table; use dict(zip(...))"
        )
    if hasattr(history, "items"):
        return list(history.items())
    return list(history) if isinstance(history, Iterable) and not isinstance(history, str) else [history]


def entries_as_rows(
    data: Interactions, owners: Array, entries: list[Any], find: Callable[[Sequence[Any]], Array]
) -> Posted:
    """The `entries` of histories, checked, filled in and weighed.

    Args:
        data: The model's data.
        owners: The history that each entry belongs to.
        entries: Items, or sequences with the first fields of `HistoryEntry`.
        find: Gives the positions of items (-1: unknown).
    """
    fields: list[Sequence[Any]] = [entries]  # a column for each field that any entry has
    if (types := set(map(type, entries))) == {HistoryEntry}:  # as the live state keeps them
        fields = list(zip(*entries, strict=True))
    elif any(issubclass(kind, _SEQUENCES) for kind in types):
        fields = list(
            zip_longest(*[(each or [None]) if isinstance(each, _SEQUENCES) else [each] for each in entries])
        )
    items, values, times, kinds, baskets, *_ = fields + _ABSENT
    amounts, moments = np.empty(len(items)), np.empty(len(items))
    usual = data.scale.high if data.scale else 1.0
    amounts[:] = [
        usual if value is None else _amount(data.scale, value, item)
        for value, item in zip(values, items, strict=False)
    ] or usual
    moments[:] = times if set(map(type, times)) == {float} else list(map(_moment, times, items)) or math.nan
    positions = find(items).astype(np.int32)
    shown = None
    spelt = {kind: kind if kind is None else spell(kind).casefold() for kind in dict.fromkeys(kinds)}
    weight_of = {kind: 1 if kind is None else weight_of_kind(data, kind) for kind in spelt.values()}
    if kinds := list(map(spelt.__getitem__, kinds)):
        weights = np.array(list(map(weight_of.__getitem__, kinds)), np.float64)
        if impressions := set(filter(data.event_kinds.is_impression, weight_of)):
            is_shown = np.array(list(map(impressions.__contains__, kinds))) & (positions >= 0)
            shown = Rows(owners, positions, weights, moments).take(is_shown)
        positions[weights == 0] = -1  # left out, as unknown items are
        if data.scale is None:
            amounts[:] = weighed(amounts, weights)
        else:  # a dislike that has no rating of its own is the lowest rating
            dislikes = {kind for kind in weight_of if data.event_kinds.meaning(kind or "") == "dislike"}
            is_dislike = np.array(list(map(dislikes.__contains__, kinds)))
            amounts[is_dislike & np.isnan(np.array(values, np.float64))] = data.scale.low
    rows, log = Rows(owners, positions, amounts.astype(np.float32), moments), data.log
    rows.origins = np.full(len(items), POSTED, np.uint8)
    counted_kinds = (kind for kind, weight in weight_of.items() if kind and weight)
    kind_names = list(dict.fromkeys([*data.kind_names, *counted_kinds]))
    if kind_names:
        codes = {kind: code for code, kind in enumerate(kind_names)}
        found = list(map(codes.get, kinds, repeat(-1)))
        rows.kinds = np.array(found or [-1] * len(items), np.int32)
        rows.effects = None if data.scale else effects_of(rows, kind_names, data.event_kinds)
    if baskets.count(None) < len(baskets):
        rows.baskets = _positions(no_ids() if log is None else log.baskets, baskets)
    if data.catalogue and (products := data.catalogue.products):
        variants = (item if spell(item) in products.product_of else None for item in items)
        rows.variants = _positions(no_ids() if log is None else log.variants, variants)
    return Posted(rows, kind_names, shown)


def _positions(known: Ids, ids: Iterable[Any]) -> Array:
    """The position of each of `ids`: -1 for None, and numbers past those of `known` for new ones."""
    new: dict[str, int] = {}

    def position(id: object) -> int:
        found = known.position(id)
        return found if found >= 0 else new.setdefault(spell(id), len(known) + len(new))

    return np.array([-1 if id is None else position(id) for id in ids], np.int32)


def _amount(scale: Scale | None, value: Any, item: object) -> float:
    """An entry's value, checked."""
    amount = _number(value, "value", item)
    if scale and not (math.isnan(amount) or scale.low - 1e-6 <= amount <= scale.high + 1e-6):
        raise AlsoLikedError(f"the rating {amount:g} of {item!r} is off the model's scale of {scale}")
    if not (scale or abs(amount) <= _LARGEST):
        raise AlsoLikedError(f"the value of {item!r} in the history must be a finite number, not {value!r}")
    return amount


def _moment(time: Any, item: object) -> float:
    return math.nan if time is None else _number(time, "time", item)


def weight_of_kind(data: Interactions, kind: str) -> float:
    """What an event of this `kind` counts in `data`. If `data` has weights, they must cover the kind."""
    if (weight := data.event_kinds.weight(spell(kind).casefold())) is None:
        raise unknown("kind of event", kind, list(data.event_weights or ()))
    return weight


def _number(given: Any, what: str, item: object) -> float:
    try:
        return float(given)
    except (TypeError, ValueError, OverflowError):
        raise AlsoLikedError(
            f"the {what} of {item!r} in the history must be a number, not {given!r}"
        ) from None
