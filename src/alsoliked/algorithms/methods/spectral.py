"""A low-pass filter on the user-item graph: the history, projected on the graph's smoothest directions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alsoliked.algorithms.algorithm import Weighted, check_state
from alsoliked.algorithms.parameters import seed
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Contributions, Scorer, State
from alsoliked.algorithms.scorers.factors import Factors, factor_count, require_room
from alsoliked.algorithms.scorers.history_views import HistoryViews
from alsoliked.algorithms.shared.embeddings import column_embeddings
from alsoliked.algorithms.shared.user_table import user_table
from alsoliked.algorithms.shared.weighting import Weighting
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.kernels.dense import padded, times_dense
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.kernels.two_stage.candidates import Workspace, leading_dots

_ROUNDS = 6  # of subspace iteration
# The second stage also gets the scores from the smoothest 1/2, 1/4, ... of the directions. By weighing those
# it learns the shape of the filter, which would otherwise have to be tuned.
_NARROWER = (2, 4, 8, 16)


@register
@dataclass(frozen=True, kw_only=True)
class Spectral(Weighted):
    """A history projected on the communities of the user-item graph. For wide, sparse data."""

    name = "spectral"
    runs_on_spark = True
    factors: int = factor_count(256)
    seed: int = seed()

    def learn_over(self, blocks: UserBlocks) -> State:
        factors = max(1, min(self.factors, min(blocks.n_users, blocks.data.n_items) // 8))
        require_room(blocks.data, factors, copies=4)
        likes = user_table(blocks, self.weights_for(blocks.data).likes)
        degrees = (likes.item_sums() + 1).astype(np.float32)

        def normalised(own: Sparse) -> Sparse:
            scales = own.spread(own.row_sums() + 1) * degrees[own.indices]
            return own.with_values(own.values / np.sqrt(scales))

        vectors = column_embeddings(likes.mapped(normalised), factors, self.seed, _ROUNDS)
        lengths = np.linalg.norm(vectors, axis=0)
        directions = np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > 1e-4)
        return {"items": directions * np.sqrt(degrees)[:, None], "degrees": degrees}

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _FilterScorer(state, data, self.weights_for(data))


class _FilterScorer(Factors):
    min_score = 1e-7  # an item that the directions do not reach scores 0, but for rounding

    def __init__(self, state: State, data: Interactions, weighting: Weighting) -> None:
        super().__init__(state, data)
        self._degrees, self._weighting, self._padded = state["degrees"], weighting, padded(self.items)
        check_state(self._degrees.shape == self.items.shape[:1])
        self._narrower_widths = self.items.shape[1] // np.array(_NARROWER)

    def fold_in(self, histories: Histories) -> Array:
        return times_dense(self._evidence(histories), self._padded)[:, : self.items.shape[1]]

    def candidate_score_names(self, view_names: Sequence[str]) -> Sequence[str]:
        return [*super().candidate_score_names(view_names), *(f"smoothest 1/{n}" for n in _NARROWER)]

    def score_candidates(self, views: HistoryViews, candidates: Sparse, work: Workspace, out: Array) -> None:
        super().score_candidates(views, candidates, work, out)
        narrower = out[-len(_NARROWER) :]
        leading_dots(self._cached_vectors(views), self.items, self._narrower_widths, candidates, narrower)

    def contributions(self, history: Histories, items: Array) -> list[Contributions]:
        own, weights = self._evidence(history).row(0)
        products = np.einsum("ik,jk->ij", self.items[items], self.items[own], dtype=np.float64)
        return [Contributions("item", own, products * weights)]

    def _evidence(self, histories: Histories) -> Sparse:
        table = self._weighting.evidence(histories, len(self.items))
        return table.with_values(table.values / self._degrees[table.indices])
