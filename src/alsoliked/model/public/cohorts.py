"""Finding the people on whom a public list rests."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from alsoliked.algorithms.shared.hubs import hub_users, without_rows
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.indptr import contains
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.similarity.baskets import shared_baskets
from alsoliked.kernels.sparse import Sparse

LEAST_PEOPLE = 3
"""The fewest people on whom a public answer may rest."""

# A cohort that narrowed down to three would have too few items in common to fill a list.
_SMALLEST_NARROWED = 5
_MOST_COUNTED = 1_000  # members whose items are counted; a larger cohort is sampled, which bounds the work


class Cohort(NamedTuple):
    """What some people have in common."""

    asked: Array
    """Those of the items asked about that every one of the people has had."""
    shared: Array
    """The items that at least `LEAST_PEOPLE` of them have had."""


class Cohorts:
    """Who has had each item of `data`. A crawler is nobody, since it has had nearly everything."""

    def __init__(self, data: Interactions) -> None:
        self._items_of = without_rows(Histories.of(data).table, hub_users(data))
        self._people_of = self._items_of.transposed()
        self._each_their_own = np.arange(data.n_users, dtype=np.int32)
        self.of = lru_cache(256)(self._find)
        """The cohort of some items, given as a tuple with the most important first."""

    @property
    def sizes(self) -> Array:
        """How many people have had each item."""
        return self._people_of.lengths

    def _find(self, items: tuple[int, ...]) -> Cohort:
        """The people who have had the first item, narrowed by each other one that leaves enough of them."""
        asked, people = [items[0]], self._people_of.row(items[0])[0]
        for item in items[1:]:
            fewer, more = sorted((people, self._people_of.row(item)[0]), key=len)
            if len(both := fewer[contains(more, fewer)]) >= _SMALLEST_NARROWED:
                asked, people = [*asked, item], both
        counted = people[:: 1 + len(people) // _MOST_COUNTED]
        row = Sparse.of(np.array([0, len(counted)]), counted, np.ones(len(counted)), self._items_of.n_rows)
        shared = shared_baskets(row, self._items_of, self._each_their_own, LEAST_PEOPLE)
        return Cohort(np.array(asked), shared.indices.copy())
