"""Interactions as plain arrays, on their way to being sorted and combined."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.slices import SLICE, gather, in_slices


@dataclass
class Rows:
    """Interactions by position, in any order, perhaps with repeats.

    Sorting replaces the arrays one at a time, so that only one of them is ever held twice.
    """

    users: NDArray[np.int32]
    items: NDArray[np.int32]
    values: NDArray[np.floating]
    times: NDArray[np.float64] | None = None
    repeats: NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.users)

    def take(self, which: NDArray[np.integer] | NDArray[np.bool_] | slice) -> "Rows":
        times = None if self.times is None else self.times[which]
        repeats = None if self.repeats is None else self.repeats[which]
        return Rows(self.users[which], self.items[which], self.values[which], times, repeats)


def user_slices(rows: Rows) -> list[slice]:
    """Short slices of rows that are in order of user, each of whole users."""
    cuts = np.unique(np.searchsorted(rows.users, rows.users[::SLICE])).tolist()
    return [slice(start, stop) for start, stop in pairwise([*cuts, len(rows)])]


def joined(parts: Iterable[Rows], at_most: int) -> Rows:
    whole: dict[str, NDArray[Any]] = {}
    size = 0
    for part in parts:
        for name, array in vars(part).items():
            if array is not None:
                if name not in whole:
                    whole[name] = np.empty(at_most, array.dtype)
                whole[name][size : size + len(part)] = array
        size += len(part)
    return Rows(**{name: array[:size] for name, array in whole.items()})


def sort_rows(rows: Rows, n_users: int, n_items: int) -> None:
    """Order by user and item, keeping the order within each pair."""
    is_by_user = bool((rows.users[1:] >= rows.users[:-1]).all())
    order = _order(rows, n_users, n_items, is_by_user)
    for name in ("times", "values", "repeats", "items", *([] if is_by_user else ["users"])):
        if getattr(rows, name) is not None:
            setattr(rows, name, gather(getattr(rows, name), order))


def _order(rows: Rows, n_users: int, n_items: int, is_by_user: bool) -> NDArray[np.integer]:
    row_bits, item_bits = len(rows).bit_length(), n_items.bit_length()
    if n_users.bit_length() + item_bits + row_bits > 64 or row_bits > 32:
        return np.lexsort((rows.items, rows.users))
    order = np.empty(len(rows), np.uint32)

    # Sorting packed (user, item, row) keys is several times faster than an indirect sort.
    def packed(part: slice) -> NDArray[np.uint64]:
        keys = rows.users[part].astype(np.uint64)
        keys <<= item_bits
        keys |= rows.items[part].view(np.uint32)
        keys <<= row_bits
        keys |= np.arange(part.start, part.stop, dtype=np.uint64)
        return keys

    def sort(part: slice, keys: NDArray[np.uint64]) -> None:
        keys.sort()
        np.bitwise_and(keys, (1 << row_bits) - 1, out=order[part], casting="unsafe")

    if is_by_user:  # as most files are: each run of users can be sorted on its own
        in_slices(
            len(rows), lambda part: sort(part, packed(part)), [part.start for part in user_slices(rows)]
        )
    else:
        keys = np.empty(len(rows), np.uint64)
        in_slices(len(rows), lambda part: np.copyto(keys[part], packed(part)))
        keys.partition(half := len(rows) // 2)
        in_slices(len(rows), lambda part: sort(part, keys[part]), [0, half])
    return order
