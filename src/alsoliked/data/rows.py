"""Interactions as parallel arrays of positions, and sorting them by pair."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.slices import SLICE, gather, in_slices

FROM_FILE, POSTED = 1, 2
"""The bits of `Rows.origins`. A purchase that was both posted and exported has both."""

GOAL, INTEREST, CART, RETURN, DISLIKE = 0, 1, 2, 4, 8
"""The bits of `Rows.effects`. INTEREST marks a kind that is lighter than the goal, and CART both an addition
to a cart and a removal from it. A row with no bit set is the goal."""

_WHEN_ABSENT = {
    "effects": GOAL,
    "times": np.nan,
    "repeats": 1,
    "kinds": -1,
    "baskets": -1,
    "variants": -1,
    "origins": FROM_FILE,
    "in_visit": False,
    "exports": 0,
    "revenues": np.nan,
}


@dataclass
class Rows:
    """A table of interactions held as parallel NumPy arrays, with one element of each array per row.

    This is the raw form that reading, deduplication, merging and splitting work on. Users, items, kinds and
    baskets are integer positions, and an `EventTable` adds the ids that they stand for. Rows may be in any
    order, a user-item pair may occur many times, and returns have not been subtracted.

    Only `users`, `items` and `values` are required. Any other array is None if the data has no such column.
    The class is mutable so that sorting can replace the arrays one at a time, and never holds two copies of
    all of them.
    """

    users: NDArray[np.int32]
    """Each row's user. It is -1 for a guest, whose row has a basket but no user."""
    items: NDArray[np.int32]
    """Each row's item."""
    values: NDArray[np.floating]
    """A rating (NaN: seen, but not rated), or an implicit amount (negative: a return; 0: cancelled)."""
    times: NDArray[np.float64] | None = None
    """When each row happened, in seconds since 1970 (NaN: unknown)."""
    repeats: NDArray[np.float32] | None = None
    """How many rows each stands for, once repeats have been added up."""
    kinds: NDArray[np.signedinteger] | None = None
    """Each row's kind of event, such as a view or a purchase, or -1 if it has none."""
    baskets: NDArray[np.int32] | None = None
    """The order or visit that each row belongs to, or -1 if it has none."""
    origins: NDArray[np.uint8] | None = None
    """FROM_FILE, POSTED or both. None if every row is from a file."""
    sequence: NDArray[np.int32] | None = None
    """Each row's place in the input, where that is the order in which things happened."""
    in_visit: NDArray[np.bool_] | None = None
    """Whether a row's basket is a visit, whose rows keep their order, and not an order placed at once."""
    exports: NDArray[np.int32] | None = None
    """The export that each row came from, as an index into `Provenance.exports`. None means all 0."""
    effects: NDArray[np.uint8] | None = None
    """What each row does to its pair, as `effects_of` works out from its kind. None means all GOAL."""
    variants: NDArray[np.int32] | None = None
    """The variant that each row named, of which its item is the product, or -1 if it named the item."""
    revenues: NDArray[np.float32] | None = None
    """The total of each exported line, in money (NaN: unknown). It is not negative for a return either."""

    def __len__(self) -> int:
        return len(self.users)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays that are not None, by name."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def take(self, which: NDArray[np.integer] | NDArray[np.bool_] | slice) -> "Rows":
        """The rows that `which` indexes."""
        return Rows(**{name: array[which] for name, array in vars(self).items() if array is not None})

    def from_file(self) -> NDArray[np.bool_]:
        """Mark the rows that came from a file, including those that were also posted to the server."""
        return np.ones(len(self), np.bool_) if self.origins is None else self.origins != POSTED

    def without_file_rows(self, which: NDArray[np.bool_]) -> "Rows":
        """Drop the file rows that `which` marks. One that was also posted stays, as a posted event."""
        if not which.any():
            return self
        if self.origins is None:
            return self.take(~which)
        origins = self.origins ^ which * np.uint8(FROM_FILE)
        return replace(self, origins=origins).take(origins > 0)

    def without_visits(self) -> "Rows":
        """Clear the basket of each row in a visit, so that only simultaneous rows share a basket."""
        if self.in_visit is None or self.baskets is None:
            return self
        return replace(self, baskets=np.where(self.in_visit, np.int32(-1), self.baskets), in_visit=None)

    def followed_by(self, more: "Rows", *, same_input: bool = False) -> "Rows":
        """These rows and then `more`. An array that only one side has is filled in for the other.

        `more` come later in the `sequence` too, unless both are parts of the `same_input`.
        """
        first, second = self.arrays(), more.arrays()
        if not same_input and ("sequence" in first or "sequence" in second):
            first.setdefault("sequence", np.arange(len(self), dtype=np.int32))
            own = second.get("sequence", np.arange(len(more), dtype=np.int32))
            second["sequence"] = own + (first["sequence"].max(initial=-1) + 1)
        for side, size, other in ((first, len(self), second), (second, len(more), first)):
            for name in other.keys() - side.keys():
                side[name] = np.full(size, _WHEN_ABSENT[name], other[name].dtype)
        return Rows(**{name: np.concatenate([first[name], second[name]]) for name in first})


class ScratchRows(Rows):
    """Rows whose arrays are not shared with anything else, so sorting may overwrite them to save memory."""


def user_slices(rows: Rows) -> list[slice]:
    """Short slices that cover `rows`, which are sorted by user. No user is split between two."""
    cuts = np.unique(np.searchsorted(rows.users, rows.users[::SLICE])).tolist()
    return [slice(start, stop) for start, stop in pairwise([*cuts, len(rows)])]


def joined(parts: Iterable[Rows], at_most: int) -> Rows:
    """Concatenate `parts`, which have `at_most` rows in all, with only one part in memory at a time."""
    whole: dict[str, NDArray[Any]] = {}
    size = 0
    for part in parts:
        for name, array in part.arrays().items():
            if name not in whole:
                whole[name] = np.empty(at_most, array.dtype)
            whole[name][size : size + len(part)] = array
        size += len(part)
    return ScratchRows(**{name: array[:size] for name, array in whole.items()})


def sort_rows(rows: Rows, n_users: int, n_items: int) -> None:
    """Sort `rows` by user and item, keeping the order within each pair. The counts bound the positions."""
    is_by_user = bool((rows.users[1:] >= rows.users[:-1]).all())
    names = [name for name in rows.arrays() if name != "users" or not is_by_user]
    row_bits, item_bits = len(rows).bit_length(), n_items.bit_length()

    # Sorting packed (user, item, row) keys is several times faster than an indirect sort.
    def packed(part: slice) -> NDArray[np.uint64]:
        keys = rows.users[part].astype(np.uint64)
        keys <<= item_bits
        keys |= rows.items[part].view(np.uint32)
        keys <<= row_bits
        keys |= np.arange(part.start, part.stop, dtype=np.uint64)
        return keys

    def unpacked(keys: NDArray[np.uint64]) -> NDArray[np.int64]:
        keys.sort()
        keys &= (1 << row_bits) - 1
        return keys.view(np.int64)

    if n_users.bit_length() + item_bits + row_bits > 64:
        order = np.lexsort((rows.items, rows.users))
    elif is_by_user:  # as most files are: each run of users is sorted on its own, within the cache
        old = {name: np.ascontiguousarray(getattr(rows, name)) for name in names}
        new = old if isinstance(rows, ScratchRows) else {name: np.empty_like(old[name]) for name in names}

        def sort(part: slice) -> None:
            within = unpacked(packed(part))
            for name in names:
                new[name][part] = old[name].take(within)

        in_slices(len(rows), sort, [part.start for part in user_slices(rows)])
        vars(rows).update(new)
        return
    else:
        keys = np.empty(len(rows), np.uint64)
        in_slices(len(rows), lambda part: np.copyto(keys[part], packed(part)))
        keys.partition(half := len(rows) // 2)
        in_slices(len(rows), lambda part: unpacked(keys[part]), [0, half])
        order = keys.view(np.int64)
    for name in names:
        setattr(rows, name, gather(getattr(rows, name), order))
