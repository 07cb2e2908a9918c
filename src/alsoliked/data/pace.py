"""The pace of the data: how soon people's attention moves on from an item."""

import math

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.ordering import sort_order

_FEWEST_EVENTS = 5  # with fewer, an item's times do not show that it passes


def pace(items: NDArray[np.integer], times: NDArray[np.float64]) -> float:
    """The seconds within which a typical item gets the middle half of its events.

    That is hours for news. Where items sell steadily, it is half of the time that the events cover. It is
    the median over events, so popular items count for more. It is infinite if most events are of rare items.
    """
    return typical_spread(*spreads_of_items(items, times))


def spreads_of_items(
    items: NDArray[np.integer], times: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """For each distinct item, the seconds that the middle half of its events cover, and its events."""
    times = times[sort_order([items, times])]
    counts = np.unique_counts(items).counts
    ends = counts.cumsum()
    quarter = counts // 4
    spreads = times[ends - 1 - quarter] - times[ends - counts + quarter]
    spreads[counts < _FEWEST_EVENTS] = math.inf
    return spreads, counts


def typical_spread(spreads: NDArray[np.float64], counts: NDArray[np.intp]) -> float:
    """The `pace`, from what `spreads_of_items` gives."""
    return (
        float(np.quantile(spreads, 0.5, weights=counts, method="inverted_cdf")) if len(counts) else math.inf
    )
