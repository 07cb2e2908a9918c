"""User-based neighbours (Resnick et al. 1994). Nothing is fitted: neighbours are found when asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from alsoliked.algorithms.algorithm import MOST_STEPS
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Contributions, Scorer, State, dense_columns
from alsoliked.algorithms.shared.hubs import HubUsers, hub_items, report_hub_items
from alsoliked.algorithms.shared.knn import KnnScorer, Neighbourhood, Voting
from alsoliked.algorithms.shared.neighbour_index import Comparison, Neighbours
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import OneBlock, UserBlocks
from alsoliked.kernels.ranking.top_k import TopKHeaps, dense_product, offer_product, part_of
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.similarity.neighbours import nearest, use_nearest
from alsoliked.kernels.similarity.rows import Vectors
from alsoliked.kernels.sparse import Sparse


@register
@dataclass(frozen=True, kw_only=True)
class UserKNN(Neighbourhood):
    """What the most similar users liked. Always up to date, and slower to ask on large data."""

    name = "user-knn"
    runs_on_spark = True
    auto_values = {  # noqa: RUF012
        "sum": {"similarity": "cosine", "k": 50, "shrink": 5.0},
        "prediction": {"similarity": "pearson-baseline", "k": 40, "shrink": 100.0, "damping": 0.3},
    }

    @classmethod
    def default_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        counts = np.delete(data.item_counts, hub_items(OneBlock(data)))
        return [cls()] if np.square(counts, dtype=np.float64).sum() <= MOST_STEPS else []

    @property
    def needs_all_histories(self) -> bool:
        return True

    def learn_over(self, blocks: UserBlocks) -> State:
        if not self.textbook:
            HubUsers.of(blocks).report(self.name)
            report_hub_items(blocks, self.name)
        return {}

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _UserPredictor(data, self) if self.rank_by == "prediction" else _UserSumScorer(data, self)


class _UserPredictor(Voting):
    voter = "user"

    def prediction_inputs(
        self, histories: Histories, residuals: Sparse
    ) -> tuple[Neighbours, Vectors, Sparse]:
        return self.user_neighbours, self.user_neighbours.of_histories(histories), self._by_item

    @cached_property
    def _by_item(self) -> Sparse:
        return self.centre.residuals(Histories.of(self.data).rated())[0].transposed()


class _UserSumScorer(KnnScorer):
    def __init__(self, data: Interactions, algorithm: UserKNN) -> None:
        super().__init__(data)
        self._algorithm, self._k = algorithm, algorithm.neighbours_for("sum")

    @property
    def comparison(self) -> Comparison:
        return self._algorithm.comparison_for("sum", self.data)

    @cached_property
    def _summed(self) -> Sparse:
        return self._algorithm.summed(Histories.of(self.data), self.data)

    @cached_property
    def _predictor(self) -> Voting:
        return _UserPredictor(self.data, self._algorithm)

    def _with_neighbours(
        self, histories: Histories, use: Callable[[int, int, Sparse, Sparse], object]
    ) -> None:
        users, summed = self.user_neighbours, self._summed
        queries = users.of_histories(histories)
        use_nearest(
            users.index, queries, self._k, lambda first, near: use(first, first + near.n_rows, near, summed)
        )

    def scores(self, histories: Histories) -> Array:
        scores = np.zeros((len(histories), self.data.n_items), np.float32)

        def keep(start: int, stop: int, near: Sparse, summed: Sparse) -> None:
            scores[start:stop] = dense_product(near, summed)

        self._with_neighbours(histories, keep)
        return scores

    def rank(self, histories: Histories, top: TopKHeaps) -> None:
        def offer(start: int, stop: int, near: Sparse, summed: Sparse) -> None:
            offer_product(part_of(top, start, stop), near, summed)

        self._with_neighbours(histories, offer)

    def contributions(self, history: Histories, items: Array) -> list[Contributions]:
        queries = self.user_neighbours.of_histories(history)
        users, similarities = nearest(self.user_neighbours.index, queries, self._k).row(0)
        rows = self._summed.take(users.astype(np.int64))
        return [Contributions("user", users, dense_columns(rows, items) * similarities)]

    def predict(self, histories: Histories, rows: Array, items: Array) -> Array:
        return self._predictor.predict(histories, rows, items)
