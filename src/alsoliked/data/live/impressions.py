"""What a user was shown, and which of that they ignored."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from alsoliked.data.events import Events, changes
from alsoliked.data.rows import Rows
from alsoliked.kernels.indptr import pair_keys, starts
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse

MOST_SHOWN = 500
"""How many of a user's latest impressions count."""

CLICKED = math.inf
"""The value that marks an impression as a click on a list, for a model that takes no clicks as events."""
TO_DECIDE = 300
"""The seconds for which a user may look at a page, or reload it, before they have ignored it."""

_ONE_SHOWING = 10  # seconds within which a site may report the page that the server has just logged


class Impressions(NamedTuple):
    """Each table has a row of items for each history."""

    ignored: Sparse
    """An entry for each time that the item was ignored, with the seconds since. Items ascend."""
    undecided: Sparse
    """The distinct items of the page that the user is still looking at, ascending."""

    def each(self, change: Callable[[Sparse], Sparse]) -> "Impressions":
        """The same change to the rows of both tables."""
        return Impressions(*map(change, self))


def judged(shown: Rows, events: Events, asked_at: Array, n_items: int) -> Impressions:
    """Sort impressions into those that were ignored and those that may yet be taken up.

    An item is ignored once the user has done something else, or some minutes have passed. Reloads in between
    count as one impression, and so do any a few seconds apart. An event on the item itself wipes out its
    earlier impressions.

    Args:
        shown: The impressions, with times. Their users are rows of `events`.
        events: What those users did, oldest first.
        asked_at: For each of them, the time that is now.
        n_items: The number of items.
    """
    assert shown.times is not None
    users, items, times = shown.users, shown.items, shown.times
    done_at = np.zeros(len(events)) if events.times is None else np.nan_to_num(events.times)
    # Complex numbers sort by their real part and then the imaginary, so one search serves all users.
    done = np.sort(events.owners() + 1j * done_at)
    next_event = done.searchsorted(users + 1j * times)
    ages = asked_at[users] - times
    is_decided = (next_event < events.indptr[users + 1]) | (ages >= TO_DECIDE)

    pairs = users.astype(np.int64) << 32 | items
    had = np.sort(pair_keys(events.indptr, events.items) + 1j * done_at)
    is_taken_up = np.append(had.real, -1)[had.searchsorted(pairs + 1j * times)] == pairs

    order = np.lexsort((times, pairs))
    order = order[(is_decided & ~is_taken_up)[order]]
    pauses = np.diff(times[order], prepend=-np.inf)
    is_another = (pauses >= TO_DECIDE) | (changes(next_event[order]) & (pauses >= _ONE_SHOWING))
    ignored = order[changes(pairs[order]) | is_another]
    waiting = np.unique(pairs[~is_decided])
    return Impressions(
        _table(pairs[ignored], ages[ignored].clip(0), events.n_rows, n_items),
        _table(waiting, np.ones(len(waiting)), events.n_rows, n_items),
    )


def _table(pairs: Array, values: Array, n_rows: int, n_items: int) -> Sparse:
    return Sparse.of(starts(np.bincount(pairs >> 32, minlength=n_rows)), pairs & 0xFFFFFFFF, values, n_items)
