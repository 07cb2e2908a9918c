"""What `boost` and `weigh_by` do to the entries of lists.

A boost multiplies a score. That cannot raise an item which the model has not scored, or has scored next to
nothing, so a large factor also lifts an item to a rank. A weight changes the order alone. The scores and the
reasons stay as they were, so they tell nothing of a private number such as a margin.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.ranking.top_k import Boosts, Lists
from alsoliked.kernels.runtime.jit import Array
from alsoliked.ranking.conditions import LARGEST_FACTOR, require_unambiguous
from alsoliked.ranking.sources import MODEL, is_fallback, origins

LIFTING_FACTOR = 10
"""The least factor that lifts an item to a rank. Smaller ones would lift it to beyond rank 100."""

_LEAST_WEIGHT = 1e-6  # of the median, for an item whose number is blank, 0 or negative


def lifted_ranks(factors: Array) -> Array:
    """The rank to which each factor lifts an item: 1 for a factor of 1,000, 10 for 100, and so on."""
    return np.ceil(LARGEST_FACTOR / factors).astype(np.int64)


class Boosted(NamedTuple):
    """Lists with their boosted scores, in their old order."""

    lists: Lists
    bands: Array
    """For each entry, the origin in whose band its score lies. That is its own, unless it was lifted."""

    @property
    def tiers(self) -> Array:
        """0 for the model's band, 1 for content's, 2 for the fallback's and 3 for an empty place."""
        return np.select([self.lists.positions < 0, is_fallback(self.bands), self.bands != MODEL], [3, 2, 1])


class Boosting(NamedTuple):
    """How factors change the scores of one batch of lists."""

    multiply: Callable[[Array, Array, Array], Array]
    """Given scores, their factors and their origins, the new scores."""
    unfiltered: Lists | None = None
    """The same lists without any filter or rule, which say what score a rank has. None: nothing is lifted."""

    def of_rows(self, start: int, stop: int) -> "Boosting":
        """The same for a range of the lists."""
        if (lists := self.unfiltered) is None:
            return self
        rows = slice(start, stop)
        part = Lists(lists.positions[rows], lists.scores[rows], lists.own[rows], origins(lists)[rows])
        return self._replace(unfiltered=part)

    def apply(self, lists: Lists, item_factors: Array | None) -> Boosted:
        """Boost `lists` by each item's factor, if there are any."""
        bands = origins(lists)
        if item_factors is None:
            return Boosted(lists, bands)
        factors, scores = (
            np.where(lists.positions >= 0, item_factors[lists.positions], 1),
            lists.scores.copy(),
        )
        changed = factors != 1
        scores[changed] = self.multiply(scores[changed], factors[changed], bands[changed])
        if (unfiltered := self.unfiltered) is not None:
            ranks = lifted_ranks(factors)
            rows, places = np.nonzero((factors >= LIFTING_FACTOR) & (ranks <= unfiltered.positions.shape[1]))
            rivals = rows, ranks[rows, places] - 1
            is_below = (unfiltered.positions[rivals] >= 0) & (
                scores[rows, places] <= unfiltered.scores[rivals]
            )
            lifted, bands = (rows[is_below], places[is_below]), bands.copy()
            scores[lifted] = np.nextafter(unfiltered.scores[rivals][is_below], np.float32(np.inf))
            bands[lifted] = origins(unfiltered)[rivals][is_below]
        boosts = Boosts(np.where(changed, factors, np.nan), lists.scores)
        return Boosted(lists._replace(scores=scores, boosts=boosts), bands)

    def weighed_order(self, pool: Boosted, weights: Array, is_fixed: Array) -> tuple[Array, Array]:
        """Order the start of some lists by score times weight, within each band.

        Args:
            pool: The entries, by falling score.
            weights: Each item's weight.
            is_fixed: Which entries keep their places.

        Returns:
            The old place of each entry of the new order, and whether it is sure to stay there however many
            more entries the pool is given.
        """
        positions, scores = pool.lists.positions, pool.lists.scores
        moves = (positions >= 0) & ~is_fixed

        def weighed(factors: Array) -> Array:
            keys = np.zeros(positions.shape)
            keys[moves] = self.multiply(scores[moves].astype(np.float64), factors, pool.bands[moves])
            return keys

        keys, tiers = weighed(weights[positions[moves]]), pool.tiers
        order = np.empty(positions.shape, np.int64)
        free_places_first = is_fixed.argsort(axis=1, kind="stable")
        np.put_along_axis(order, free_places_first, np.lexsort((-keys, np.where(is_fixed, 4, tiers))), axis=1)

        # An item beyond the pool does no better than the pool's last one would with the largest weight.
        last = np.arange(len(moves)), moves.shape[1] - 1 - moves[:, ::-1].argmax(axis=1)
        bounds = weighed(np.full(np.count_nonzero(moves), weights.max(initial=0)))[last]
        is_sure = ~moves | (tiers < tiers[last][:, None]) | (keys >= bounds[:, None])
        is_sure[positions[:, -1] < 0] = True  # there is no item beyond the pool
        return order, np.take_along_axis(is_sure, order, axis=1)


def weights_of(name: str, names: ItemNames) -> Array:
    """Each item's number in the catalogue's column `name`, as a multiple of the median."""
    column = names.column(name)
    if "number" not in column.fields:
        raise AlsoLikedError(
            f"--weigh-by needs numbers, such as prices, and the column {column.name!r} has none"
        )
    require_unambiguous(column, "number", "--weigh-by")
    is_usable = np.isfinite(column.numbers) & (column.numbers > 0)
    median = np.median(column.numbers[is_usable]) if is_usable.any() else 1
    return np.maximum(np.where(is_usable, column.numbers / median, 0), _LEAST_WEIGHT)
