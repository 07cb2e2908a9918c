"""Events in order, a row per user: what an algorithm that cares about order reads."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.rows import INTEREST, Rows
from alsoliked.kernels.indptr import entries_of


@dataclass(eq=False)
class Events:
    """Each user's interactions in the order in which they happened, for sequential algorithms.

    The layout is that of a CSR matrix with a row per user: user `u`'s events are the entries `indptr[u] :
    indptr[u + 1]` of the other arrays, oldest first. Unlike the user-item matrix, it keeps repeats and their
    order. Unlike `Rows`, it is always sorted and holds no returns or cancelled rows.

    A step is one moment in a user's sequence. Events that happened at once, such as the items of one order,
    share a step. Get an instance from `Interactions.events` or `Histories.events`.
    """

    indptr: NDArray[np.int64]
    items: NDArray[np.uint32]
    """Each event's item, as a position in `Interactions.items`. An item may occur many times in a row."""
    values: NDArray[np.float32]
    """A rating (NaN: seen, but not rated), or an implicit value times the weight of its kind."""
    steps: NDArray[np.int32]
    """0, 1, 2 and so on within a row. Events that share a step have no order among them."""
    times: NDArray[np.float64] | None = None
    """Seconds since 1970 (NaN: unknown)."""
    kinds: NDArray[np.signedinteger] | None = None
    """Positions in `Interactions.kind_names` (-1: none)."""
    baskets: NDArray[np.int32] | None = None
    """Equal for the events of one basket, which are adjacent (-1: none). Compare them only within a row."""
    rows: NDArray[np.int32] | None = None
    """For ordered data, each event's place among all the rows of the input: an order across users."""
    effects: NDArray[np.uint8] | None = None
    """As in `Rows`."""

    @classmethod
    def of(cls, rows: Rows, steps: NDArray[np.int32], n_rows: int) -> "Events":
        """Build the sequences of `n_rows` users from `rows` that are already in order, and their `steps`."""
        indptr = rows.users.searchsorted(np.arange(n_rows + 1, dtype=np.int32))
        values = rows.values.astype(np.float32, copy=False)
        items = rows.items.view(np.uint32)
        return cls(
            indptr, items, values, steps, rows.times, rows.kinds, rows.baskets, rows.sequence, rows.effects
        )

    def __len__(self) -> int:
        """The number of events, over all rows."""
        return len(self.items)

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def lengths(self) -> NDArray[np.int64]:
        """Each row's number of events."""
        return self.indptr[1:] - self.indptr[:-1]

    def are_goals(self) -> NDArray[np.bool_]:
        """Which events are the goal, such as a purchase, and not mere interest."""
        return np.ones(len(self), np.bool_) if self.effects is None else self.effects & INTEREST == 0

    def owners(self) -> NDArray[np.int32]:
        """For each event, the index of the row (the user) that it belongs to."""
        return np.arange(self.n_rows, dtype=np.int32).repeat(self.lengths)

    def steps_back(self) -> NDArray[np.int32]:
        """For each event, how many steps ago it was. A user's latest step is 0."""
        if not len(self):
            return self.steps
        return self.steps[self.indptr[1:] - 1].repeat(self.lengths) - self.steps

    def starts_step(self) -> NDArray[np.bool_]:
        """Which events are the first of their step."""
        starts = np.append(changes(self.steps), True)
        starts[self.indptr] = True
        return starts[:-1]

    def to_rows(self) -> Rows:
        """The same events as plain rows."""
        items = self.items.view(np.int32)
        rows = Rows(self.owners(), items, self.values, self.times, None, self.kinds, self.baskets)
        return replace(rows, sequence=self.rows, effects=self.effects)

    def take(self, users: NDArray[np.integer]) -> "Events":
        """The rows of `users`, in that order. -1 gives an empty row."""
        indptr, entries = entries_of(self.indptr, users)
        return Events(indptr, **self._at(entries))

    def ranges(self, starts: NDArray[np.int64], stops: NDArray[np.int64]) -> "Events":
        """Make a row of each range of events from `starts` to `stops`. Steps are not renumbered."""
        indptr = np.append(0, (stops - starts).cumsum())
        return Events(
            indptr, **self._at(np.arange(indptr[-1]) + (starts - indptr[:-1]).repeat(stops - starts))
        )

    def part(self, start: int, stop: int) -> "Events":
        """The rows from `start` up to `stop`, sharing this table's memory."""
        entries = slice(self.indptr[start], self.indptr[stop])
        return Events(self.indptr[start : stop + 1] - entries.start, **self._at(entries))

    def where(self, mask: NDArray[np.bool_]) -> "Events":
        """Only the events that `mask` marks. Every row stays, and its steps count from 0 again."""
        entries = np.flatnonzero(mask)
        arrays = self._at(entries)
        arrays["steps"] = numbered_steps(self.owners()[entries], changes(arrays["steps"]))
        return Events(np.searchsorted(entries, self.indptr), **arrays)

    def _at(self, entries: NDArray[np.integer] | slice) -> dict[str, Any]:
        arrays = vars(self).items()
        return {name: array[entries] for name, array in arrays if array is not None and name != "indptr"}


def changes(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark each element that differs from the one before it. The first is always marked."""
    differs = np.empty(len(values), np.bool_)
    differs[:1] = True
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    return differs


def numbered_steps(users: NDArray[np.int32], starts_step: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Number each user's steps from 0, given sorted `users` and a mask of the rows that start a step."""
    steps = starts_step.cumsum(dtype=np.int32)
    steps -= (
        steps[0] if len(users) and users[0] == users[-1] else np.maximum.accumulate(steps * changes(users))
    )
    return steps
