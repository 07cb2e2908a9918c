"""First impressions that are later than the newest event, and so do not count for their items yet."""

from collections import deque

import numpy as np

from alsoliked.data.live.changes import no_rows
from alsoliked.data.rows import Rows

_MOST_HELD = 1_000_000  # of 20 bytes each; beyond these, the oldest are dropped


class HeldShowings:
    """Holds the showings of served lists until an event is as late, so that serving alone moves no count."""

    def __init__(self) -> None:
        self._batches: deque[Rows] = deque()
        self._size = 0

    def add(self, showings: Rows) -> None:
        """Hold `showings`, which are as in `Changes`."""
        if len(showings):
            self._batches.append(showings)
            self._size += len(showings)
        while self._size > _MOST_HELD:
            self._size -= len(self._batches.popleft())

    def take_until(self, time: float) -> Rows:
        """Let go of those at or before `time`. Batches come nearly in order, so it stops at a later one."""
        taken = []
        while self._batches:
            first = self._batches[0]
            assert first.times is not None
            if not (is_due := first.times <= time).any():
                break
            taken.append(self._batches.popleft().take(is_due))
            if not is_due.all():
                self._batches.appendleft(first.take(~is_due))
        self._size -= sum(map(len, taken))
        return _joined(taken)


def _joined(batches: list[Rows]) -> Rows:
    columns = zip(
        *((each.users, each.items, each.values, each.times) for each in (no_rows(), *batches)), strict=True
    )
    return Rows(*map(np.concatenate, columns))
