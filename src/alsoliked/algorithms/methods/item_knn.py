"""Item-based neighbours (Sarwar et al. 2001; Deshpande and Karypis 2004)."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Scorer, State
from alsoliked.algorithms.scorers.item_weights import SparseWeights, sparse_state
from alsoliked.algorithms.shared.hubs import HubUsers
from alsoliked.algorithms.shared.knn import KnnScorer, Neighbourhood, Voting
from alsoliked.algorithms.shared.neighbour_index import Comparison, Neighbours
from alsoliked.algorithms.shared.user_table import user_table
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.item_side import ItemSide
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.kernels.ranking.top_k import TopKHeaps
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.similarity.rows import Vectors
from alsoliked.kernels.sparse import Sparse
from alsoliked.progress import log


@register
@dataclass(frozen=True, kw_only=True)
class ItemKNN(Neighbourhood):
    """Items that resemble the ones in a user's history. Quick, and easy to explain."""

    name = "item-knn"
    runs_on_spark = True
    auto_values = {  # noqa: RUF012
        "sum": {"similarity": "cosine", "k": 100, "shrink": 5.0},
        "prediction": {"similarity": "pearson-baseline", "k": 25, "shrink": 500.0, "damping": 0.05},
    }

    @classmethod
    def default_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        return [cls()]

    @classmethod
    def default_rating_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        return [cls(rank_by="prediction")]  # which skips the neighbours that only lists would use

    @property
    def needs_all_histories(self) -> bool:
        return self.rank_by == "prediction"

    def learn_over(self, blocks: UserBlocks) -> State:
        hubs = None if self.textbook else HubUsers.of(blocks).report(self.name)
        if self.rank_by == "prediction":
            return {}
        comparison = self.comparison_for("sum", blocks.data)
        centre = comparison.centre(lambda: user_table(blocks, comparison.values), of_users=False)
        values = partial(comparison.centred, centre)
        table = user_table(blocks, values if hubs is None else hubs.left_out_of(values))
        k = self.neighbours_for("sum")
        weights = table.nearest_items(comparison.measure, comparison.sizes, k, "Comparing items")
        if not len(weights.indices):
            log.warning(
                "No two items are similar under these settings, so lists will hold popular items only."
            )
        return sparse_state(weights)

    def scorer(self, state: State, data: Interactions) -> Scorer:
        if self.rank_by == "prediction":
            return _ItemPredictor(data, self)
        return (_StoredNeighbours if isinstance(data, ItemSide) else _ItemSumScorer)(state, data, self)


class _ItemPredictor(Voting):
    voter = "item"

    def prediction_inputs(
        self, histories: Histories, residuals: Sparse
    ) -> tuple[Neighbours, Vectors, Sparse]:
        return self.item_neighbours, self.item_neighbours.vectors, residuals


class _StoredNeighbours(SparseWeights):
    """Answers from the k neighbours that the fit kept for each item, and so needs no training rows."""

    def __init__(self, state: State, data: Interactions, algorithm: ItemKNN) -> None:
        super().__init__(state, data, lambda histories, n: algorithm.summed(histories, data).first_columns(n))
        self._algorithm = algorithm

    @property
    def comparison(self) -> Comparison:
        return self._algorithm.comparison_for("sum", self.data)

    def predict(self, histories: Histories, rows: Array, items: Array) -> Array:
        return np.full(len(rows), np.nan)


class _ItemSumScorer(_StoredNeighbours, KnnScorer):
    """Also finds neighbours in the training rows, to predict ratings and to list similar items."""

    @cached_property
    def _predictor(self) -> Voting:
        return _ItemPredictor(self.data, self._algorithm)

    def predict(self, histories: Histories, rows: Array, items: Array) -> Array:
        return self._predictor.predict(histories, rows, items)

    def similar_items(self, items: Array, top: TopKHeaps) -> None:
        # From the data, so that k does not cut a long or a filtered list short.
        Scorer.similar_items(self, items, top)
