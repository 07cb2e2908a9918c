"""Lists that are made in bulk when a model is loaded, so that most first requests only look one up."""

import time

import numpy as np

from alsoliked.data.interactions import Interactions
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.model import Model
from alsoliked.model.results.records import Recommendation
from alsoliked.model.results.table import Table
from alsoliked.server.limits import SHORT_LIST

_SECONDS, _MOST_USERS = 2, 100_000  # the lists of that many take 20 MB
_FIRST_BATCH, _LARGEST_BATCH = 8, 1024  # batches grow, so that a slow model overruns its time by little


class ReadyLists:
    """Short lists of `model` under its own filters, for as many of its latest users as there is time for."""

    def __init__(self, model: Model) -> None:
        self._lists, data = model.lists, model.data
        users, deadline = _latest_first(data)[:_MOST_USERS], time.monotonic() + _SECONDS
        self._row_of = np.full(data.n_users, -1, np.int32)
        self._items = np.empty((len(users), SHORT_LIST), np.int32)
        self._scores = np.empty(self._items.shape, np.float32)
        start = 0
        while start < len(users) and time.monotonic() < deadline:
            batch = users[start : start + min(max(start, _FIRST_BATCH), _LARGEST_BATCH)]
            if (ranked := model.lists.ranked_ahead(batch, SHORT_LIST)) is None:
                break
            rows = np.arange(start, start := start + len(batch))
            self._items[rows], self._scores[rows] = ranked
            self._row_of[batch] = rows

    def of_user(self, user: int, n: int) -> Table[Recommendation] | None:
        """The first `n` of the list of the user at this position, or None if they are not ready."""
        row = self._row_of.item(user) if 0 <= user < len(self._row_of) and n <= SHORT_LIST else -1
        if row < 0 or -1 in (items := self._items[row, :n].tolist()):
            return None
        return self._lists.ready_table(items, self._scores[row, :n].tolist())


def _latest_first(data: Interactions) -> Array:
    """The users who have a history: by their latest time or, without times, by its length."""
    lengths = np.diff(data.indptr)
    users = np.flatnonzero(lengths).astype(np.int32)
    if data.times is None or not len(users):
        return users[np.argsort(-lengths[users], kind="stable")]
    return users[np.argsort(-np.fmax.reduceat(data.times, data.indptr[users]), kind="stable")]
