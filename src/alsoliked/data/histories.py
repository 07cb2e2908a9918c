"""What a scorer is asked about: a batch of users' histories."""

from dataclasses import dataclass

import numpy as np

from alsoliked.data.interactions import Interactions
from alsoliked.kernels.jit import Array
from alsoliked.kernels.sparse import Sparse, entries_of


@dataclass(frozen=True, slots=True)
class Histories:
    table: Sparse
    """A row per history, with ascending items and values as in Interactions."""
    times: Array | None
    repeats: Array | None
    users: Array
    """Each history's user in the model's data, or -1 for somebody new."""
    stored: bool
    """Whether these are exactly the data's rows, so that what was learnt about the users still holds."""

    @classmethod
    def of(cls, data: Interactions, users: Array | None = None) -> "Histories":
        """The rows of `users` (positions), or of everyone."""
        if users is None:
            table = Sparse.of(data.indptr, data.indices, data.values, data.n_items)
            return cls(table, data.times, data.repeats, np.arange(data.n_users, dtype=np.int32), True)
        indptr, entries = entries_of(data.indptr, users)
        table = Sparse.of(indptr, data.indices[entries], data.values[entries], data.n_items)
        return cls(table, _at(data.times, entries), _at(data.repeats, entries), users, True)

    def __len__(self) -> int:
        return len(self.users)

    def part(self, start: int, stop: int) -> "Histories":
        entries = slice(self.table.indptr[start], self.table.indptr[stop])
        times, repeats = _at(self.times, entries), _at(self.repeats, entries)
        return Histories(self.table.rows(start, stop), times, repeats, self.users[start:stop], self.stored)

    def rated(self) -> Sparse:
        """Without the items that were seen but not rated."""
        return self.table.where(~np.isnan(self.table.values))


def _at(values: Array | None, entries: Array | slice) -> Array | None:
    return None if values is None else values[entries]
