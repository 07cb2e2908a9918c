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


class ScratchRows(Rows):
    """Rows whose arrays nothing else holds. They are changed in place, which spares new memory."""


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
    return ScratchRows(**{name: array[:size] for name, array in whole.items()})


def sort_rows(rows: Rows, n_users: int, n_items: int) -> None:
    """Order by user and item, keeping the order within each pair."""
    is_by_user = bool((rows.users[1:] >= rows.users[:-1]).all())
    held = [name for name, array in vars(rows).items() if array is not None]
    names = [name for name in held if name != "users" or not is_by_user]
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
