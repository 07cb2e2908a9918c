"""First impressions that are later than the newest event, and so do not count for their items yet."""

from heapq import heappop, heappush

import numpy as np

from alsoliked.data.rows import Rows

_MOST_HELD = 400_000  # of about 120 bytes each; beyond these, the oldest are dropped


class HeldShowings:
    """Holds the showings of served lists until an event is as late, so that serving alone moves no count."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int]] = []  # each one's time and item

    def add(self, showings: Rows) -> None:
        """Hold `showings`, which are as in `Changes`. Their users are not kept, since no count needs them."""
        assert showings.times is not None
        for showing in zip(showings.times.tolist(), showings.items.tolist(), strict=True):
            heappush(self._heap, showing)
        while len(self._heap) > _MOST_HELD:
            heappop(self._heap)

    def take_until(self, time: float) -> Rows | None:
        """Remove and return those at or before `time`, if there are any."""
        due = []
        while self._heap and self._heap[0][0] <= time:
            due.append(heappop(self._heap))
        if not due:
            return None
        times, items = np.array(due).T
        return Rows(
            np.zeros(len(due), np.int32), items.astype(np.int32), np.ones(len(due), np.float32), times
        )
