"""What a fitted algorithm can do. Scorers know positions only: no ids, filters or files."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Literal, NamedTuple

from alsoliked.algorithms.comparison import Comparison, Neighbours
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.jit import Array
from alsoliked.kernels.neighbours import offer_similar
from alsoliked.kernels.ranking import TopKHeaps, offer_dense, part_of
from alsoliked.kernels.threads import even_ranges, run

State = dict[str, Array]
"""Everything that an algorithm learnt, as the model file keeps it."""


class Contributions(NamedTuple):
    """What some of a history's items, or some similar users, add to a score."""

    kind: Literal["item", "user"]
    positions: Array
    amounts: Array


class Scorer(ABC):
    min_score = 0.0
    """Only scores above this are recommended; the rest of a list is left to the popular items."""
    remainder = "approximation"
    """The name of whatever part of a score its shares leave over."""

    def __init__(self, data: Interactions) -> None:
        self.data = data

    @abstractmethod
    def scores(self, histories: Histories) -> Array:
        """A float32 row per history, over the leading items that the scorer knows. NaN is no opinion."""

    def contributions(self, history: Histories, item: int) -> list[Contributions]:
        """The parts of one history's score for one item."""
        return []

    def rank(self, histories: Histories, top: TopKHeaps) -> None:
        """Offer each history's scores to its row. Families with a way to skip the dense table use it."""

        def job(start: int, stop: int) -> None:
            offer_dense(part_of(top, start, stop), self.scores(histories.part(start, stop)), self.min_score)

        run(job, even_ranges(len(histories), self.batch_size))

    @property
    def batch_size(self) -> int:
        """Histories to score at once: about 16 MB of scores."""
        return max(16, min(1024, 4_000_000 // self.data.n_items))

    def predict(self, histories: Histories, rows: Array, items: Array) -> Array:
        """The rating of each pair of a history and an item of the data. NaN is no opinion."""
        raise NotImplementedError

    def similar_items(self, items: Array, top: TopKHeaps) -> None:
        offer_similar(top, self.item_neighbours.index, self.item_neighbours.vectors.take(items))

    def similar_users(self, users: Array, top: TopKHeaps) -> None:
        offer_similar(top, self.user_neighbours.index, self.user_neighbours.vectors.take(users))

    def update_users(self, users: Array) -> State:
        """The parts of the state that change now that these users' histories have."""
        return {}

    @property
    def comparison(self) -> Comparison:
        return Comparison.ordinary(self.data)

    @cached_property
    def item_neighbours(self) -> Neighbours:
        return Neighbours(self.data, self.comparison, of_users=False)

    @cached_property
    def user_neighbours(self) -> Neighbours:
        return Neighbours(self.data, self.comparison, of_users=True)
