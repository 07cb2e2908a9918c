"""The keys that identify an event besides its user, item and time: its kind, order id and variant."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.event_kinds import MEANINGS, PURCHASE
from alsoliked.data.events import changes
from alsoliked.data.ordering import sort_order
from alsoliked.data.rows import Rows

NO_KIND, PURCHASE_KIND = 0, 1


def kind_codes(rows: Rows, kinds: Sequence[str]) -> NDArray[np.int32]:
    """A number for each row's kind, which synonyms such as `buy` and `purchase` share.

    It is negative for a kind that is surely no purchase, such as a view. A return counts as having no kind,
    since its negative value says what it is.

    Args:
        rows: The rows.
        kinds: The `EventKinds.meanings` of the names to which `rows.kinds` refers.
    """
    if rows.kinds is None:
        return np.full(len(rows), NO_KIND, np.int32)
    codes = np.array([*(_code(kind, place) for place, kind in enumerate(kinds)), NO_KIND], np.int32)
    return np.where(rows.values < 0, np.int32(NO_KIND), codes[rows.kinds])


def _code(meaning: str, place: int) -> int:
    if meaning not in MEANINGS:
        return PURCHASE_KIND + 1 + place
    return PURCHASE_KIND if meaning == PURCHASE else -1 - MEANINGS.index(meaning)


def orders_of(rows: Rows, codes: NDArray[np.int32]) -> NDArray[np.int32]:
    """Find each row's order id, or -1. Visits, and the baskets of events such as views, are not orders."""
    baskets = rows.without_visits().baskets
    return np.full(len(rows), -1, np.int32) if baskets is None else np.where(codes < 0, np.int32(-1), baskets)


def group_numbers(keys: Sequence[NDArray[Any]]) -> NDArray[np.intp]:
    """A number from 0 for each row, which the rows that are equal in all `keys` share."""
    order = sort_order(keys)
    numbers = np.empty(len(order), np.intp)
    numbers[order] = np.logical_or.reduce([changes(key[order]) for key in keys]).cumsum() - 1
    return numbers


def split_by_variant(groups: NDArray[np.intp], rows: Rows) -> NDArray[np.intp]:
    """Split each group by its rows' variants, unless a row names only the product, and so may be any."""
    if rows.variants is None:
        return groups
    return group_numbers([groups, np.where(in_group_with(groups, rows.variants < 0), -1, rows.variants)])


def in_group_with(groups: NDArray[np.intp], marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which rows are in the same group as one of the `marked` rows."""
    has_mark = np.zeros(len(groups), np.bool_)
    has_mark[groups[marked]] = True
    return has_mark[groups]
