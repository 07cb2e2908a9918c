"""What a user was shown, and which of that they ignored."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from alsoliked.data.events import Events, changes
from alsoliked.data.rows import Rows
from alsoliked.kernels.indptr import pair_keys
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse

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
    pairs = shown.users.astype(np.int64) << 32 | shown.items
    order = np.lexsort((shown.times, pairs))
    users, pairs, times = shown.users[order], pairs[order], shown.times[order]
    done_at = (
        np.zeros(len(events)) if events.times is None else np.where(np.isnan(events.times), 0, events.times)
    )
    # Complex numbers sort by their real part and then the imaginary, so one search serves all users.
    done = np.sort(events.owners() + 1j * done_at)
    next_event = done.searchsorted(users + 1j * times)
    ages = asked_at[users] - times
    is_decided = (next_event < events.indptr[users + 1]) | (ages >= TO_DECIDE)

    had = np.sort(pair_keys(events.indptr, events.items) + 1j * done_at)
    is_taken_up = np.concatenate((had.real, [-1]))[had.searchsorted(pairs + 1j * times)] == pairs

    passed = (is_decided & ~is_taken_up).nonzero()[0]
    pauses = times[passed[1:]] - times[passed[:-1]]
    counts = changes(pairs[passed])
    counts[1:] |= pauses >= np.where(changes(next_event[passed])[1:], _ONE_SHOWING, TO_DECIDE)
    ignored, waiting = passed[counts], pairs[~is_decided]
    waiting = waiting[changes(waiting)]
    return Impressions(
        _table(pairs[ignored], np.maximum(ages[ignored], 0), events.n_rows, n_items),
        _table(waiting, np.ones(len(waiting)), events.n_rows, n_items),
    )


def _table(pairs: Array, values: Array, n_rows: int, n_items: int) -> Sparse:
    """A table from ascending `pairs`, each of which has a row in its upper half and an item in its lower."""
    return Sparse.of(pairs.searchsorted(np.arange(n_rows + 1) << 32), pairs & 0xFFFFFFFF, values, n_items)
