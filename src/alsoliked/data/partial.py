"""The data of a model that was fitted on a cluster, where its rows stay."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.event_table import EventTable
from alsoliked.data.interactions import Interactions


@dataclass(frozen=True, eq=False, repr=False)
class PartialInteractions(Interactions):
    """All of the items, but only the rows that were added afterwards. `fixed_clock` is that of all rows."""

    all_counts: NDArray[np.int64] | None = None
    """Each item's number of users among all rows, once they have been counted."""

    @property
    def complete(self) -> bool:
        return False

    @property
    def fitted_counts(self) -> NDArray[np.int64]:
        return self.item_counts if self.all_counts is None else self.all_counts

    @property
    def is_timed(self) -> bool:
        return self.latest is not None

    def with_rows(self, table: EventTable, *, in_order: bool = False) -> Interactions:
        return replace(super().with_rows(table, in_order=in_order), fixed_clock=self.fixed_clock)
