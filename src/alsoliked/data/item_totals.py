"""What remains known about each item when the rows themselves are not kept."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class ItemTotals(NamedTuple):
    """Totals over some rows, with an entry for each item. Items that were added later have no entry."""

    counts: NDArray[np.int64]
    """The number of users who have the item."""
    popularity: NDArray[np.float32]
    """The number of users who liked it, discounted for age if the model has a half-life."""
    last_seen: NDArray[np.float64]
    """The time of its latest interaction, or NaN."""
    counted_at: float | None
    """The time at which `popularity` was right, and from which it goes on ageing. None without times."""


NO_TOTALS = ItemTotals(np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0), None)
"""The totals over no rows."""
