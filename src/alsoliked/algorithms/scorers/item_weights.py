"""Scorers that add up item-to-item weights over a history, as item-knn, rp3beta and ease do."""

from collections.abc import Callable, Sequence

import numpy as np

from alsoliked.algorithms.algorithm import check_state
from alsoliked.algorithms.scorers.base import Contributions, Scorer, State, dense_columns
from alsoliked.algorithms.scorers.history_views import HistoryViews
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.dense import padded_width, times_dense
from alsoliked.kernels.ranking.top_k import (
    TopKHeaps,
    dense_product,
    offer_dense,
    offer_product,
    offer_row_product,
    part_of,
)
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse, starts, tidy
from alsoliked.kernels.two_stage.candidates import Workspace, dense_sums, sparse_sums

Evidence = Callable[[Histories, int], Sparse]
"""Turns histories into weights over the items that the fit knew, given the number of those."""


def sparse_state(weights: Sparse) -> State:
    """The state of a table with a row per history item and a column per recommended item."""
    return {"indptr": weights.indptr, "indices": weights.indices, "weights": weights.values}


class SparseWeights(Scorer):
    """Scores an item by adding up its weights from the history's items, in a sparse item-to-item table.

    Args:
        state: The table, as `sparse_state` stores it.
        data: The model's data.
        evidence: Says how much each item of a history counts.
        phrase: The wording of a reason, as in "often follows {}".
    """

    def __init__(
        self, state: State, data: Interactions, evidence: Evidence, phrase: str | None = None
    ) -> None:
        super().__init__(data)
        self.weights = Sparse.of(
            state["indptr"], state["indices"], state["weights"], len(state["indptr"]) - 1
        )
        self._evidence, self._phrase = evidence, phrase
        check_state(self.weights.is_sound() and self.weights.n_rows <= data.n_items)

    def scores(self, histories: Histories) -> Array:
        return dense_product(self._evidence(histories, self.weights.n_rows), self.weights)

    def rank(self, histories: Histories, top: TopKHeaps) -> None:
        offer_product(top, self._evidence(histories, self.weights.n_rows), self.weights)

    def offer_candidates(self, views: HistoryViews, top: TopKHeaps) -> None:
        if views.recent is None:
            self.rank(views.histories, top)
        else:  # `rank` might weigh old and recent events alike
            offer_product(top, views.recent, self.weights)

    def candidate_score_names(self, view_names: Sequence[str]) -> Sequence[str]:
        return [*view_names, "strongest"]

    def score_candidates(self, views: HistoryViews, candidates: Sparse, work: Workspace, out: Array) -> None:
        sparse_sums(self.weights, views.viewed, candidates, work, out)

    def contributions(self, history: Histories, items: Array) -> list[Contributions]:
        events, weights = self._evidence(history, self.weights.n_rows).row(0)
        own, places = np.unique(events, return_inverse=True)  # an item may be in the evidence many times
        amounts = dense_columns(self.weights.take(own.astype(np.int64)), items) * np.bincount(places, weights)
        return [Contributions("item", own, amounts, self._phrase)]

    def similar_items(self, items: Array, top: TopKHeaps) -> None:
        offer_product(top, one_each(items, self.weights.n_rows), self.weights)


class DenseWeights(Scorer):
    """As `SparseWeights`, with a dense table, which may cover only the most popular items."""

    def __init__(self, state: State, data: Interactions, evidence: Evidence) -> None:
        super().__init__(data)
        self.weights, self._evidence = tidy(state["weights"], np.float32), evidence
        self._size = len(self.weights)
        check_state(
            self.weights.shape == (self._size, padded_width(self._size)) and self._size <= data.n_items
        )

    def scores(self, histories: Histories) -> Array:
        return times_dense(self._evidence(histories, self._size), self.weights)[:, : self._size]

    def rank(self, histories: Histories, top: TopKHeaps) -> None:
        if len(histories) == 1:
            offer_row_product(top, self._evidence(histories, self._size), self.weights)
        else:
            super().rank(histories, top)

    def candidate_score_names(self, view_names: Sequence[str]) -> Sequence[str]:
        return [*view_names, "strongest"]

    def score_candidates(self, views: HistoryViews, candidates: Sparse, work: Workspace, out: Array) -> None:
        dense_sums(self.weights, views.viewed, candidates, work, out)

    def contributions(self, history: Histories, items: Array) -> list[Contributions]:
        own, weights = self._evidence(history, self._size).row(0)
        return [
            Contributions(
                "item",
                own,
                self.weights.take(own * np.int64(self.weights.shape[1]) + items[:, None]) * weights,
            )
        ]

    def similar_items(self, items: Array, top: TopKHeaps) -> None:
        offer_dense(top, times_dense(one_each(items, self._size), self.weights)[:, : self._size], 0.0)
        # Items too rare to have weights are compared in the data.
        edges = np.flatnonzero(np.diff(items >= self._size, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            super().similar_items(items[start:stop], part_of(top, start, stop))


def one_each(items: Array, n_items: int) -> Sparse:
    """Make a one-item history for each of `items`. It is empty for an item past the first `n_items`."""
    known = items < n_items
    return Sparse.of(starts(known), items[known], np.ones(known.sum()), n_items)
