"""What some events have changed: the input of the fold."""

from typing import NamedTuple

import numpy as np

from alsoliked.data.rows import Rows
from alsoliked.kernels.runtime.jit import Array


class Changes(NamedTuple):
    """The effect of some events on the user-item matrix.

    A pair that an event touches is taken out as it was, and put in as it now is. So one person counts once
    for an item however often they come back to it, and a purchase that is returned stops counting.

    Users are positions in the model's data, or -1. Items may lie past the model's own.
    """

    pairs: Rows
    """Each pair's value and latest time, before or after."""
    signs: Array
    """For each of `pairs`, -1 if it is taken out and 1 if it is put in."""
    events: Rows
    """The events that count for an item, as a purchase does and a return does not."""
    showings: Rows
    """The impressions in which a user was shown an item for the first time. The value -1 takes one back."""
    n_items: int
    """The number of items from now on."""


def no_rows() -> Rows:
    """No rows, in the form of each table of `Changes`."""
    return Rows(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0))


def widened(per_item: Array, n_items: int, blank: float = 0) -> Array:
    """A copy of an array with a row for each item, with `blank` rows added up to `n_items`."""
    wider = np.empty((max(n_items, len(per_item)), *per_item.shape[1:]), per_item.dtype)
    wider[: len(per_item)], wider[len(per_item) :] = per_item, blank
    return wider
