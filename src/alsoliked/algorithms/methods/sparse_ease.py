"""EASE for wide, sparse data: each item is regressed on its neighbours alone, with degrees normalised."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from alsoliked.algorithms.algorithm import Weighted
from alsoliked.algorithms.methods.rp3beta import RP3Beta
from alsoliked.algorithms.parameters import number
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Scorer, State
from alsoliked.algorithms.scorers.item_weights import SparseWeights, sparse_state
from alsoliked.algorithms.shared.hubs import hub_items, without_columns
from alsoliked.algorithms.shared.user_table import user_table
from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.kernels.sparse import Sparse

_SWEEPS = 2  # of coordinate descent; the penalty makes it converge quickly
_MOST_DENSITY = 0.005  # it is tried by default only if the matrix is at most this dense
_MOST_PAIRS = 5_000_000  # and has at most this many entries, since popular items make it slow


@register
@dataclass(frozen=True, kw_only=True)
class SparseEASE(Weighted):
    """Item-to-item regression among each item's neighbours. For catalogues that are too wide for ease."""

    name = "sparse-ease"
    runs_on_spark = True
    regularization: float = number(4.0, "The ridge penalty λ.", 1e-6, tune=(1, 2, 4, 8, 16))
    item_power: float = number(0.4, "An item's column is divided by its degree to this power.", 0, 1)
    user_power: float = number(0.15, "A user's row is divided by their degree to this power.", 0, 1)
    k: int = number(100, "Neighbours that each item is regressed on.", 1, whole=True)

    @classmethod
    def default_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        return (
            [cls()]
            if len(data) <= min(_MOST_DENSITY * data.n_users * data.n_items, _MOST_PAIRS * effort)
            else []
        )

    def learn_over(self, blocks: UserBlocks) -> State:
        walk = RP3Beta(alpha=0.5, beta=0.3, k=self.k, weighting=self.weighting, half_life=self.half_life)
        # An item that everybody has says nothing, and each regression on it would pass over every user.
        neighbours = without_columns(walk.walks(blocks), hub_items(blocks))
        likes = user_table(blocks, self.weights_for(blocks.data).likes)
        n_likes, squares = likes.total(
            lambda own: (len(own.indices), np.bincount(own.indices, own.values**2, own.n_cols))
        )
        mean_degree = (n_likes + blocks.n_users) / blocks.n_users
        item_scales = (squares + 1) ** -self.item_power

        def scaled(own: Sparse) -> Sparse:
            user_scales = ((own.lengths + 1.0) / mean_degree) ** -self.user_power
            return own.with_values(own.values * own.spread(user_scales) * item_scales[own.indices])

        weights = likes.mapped(scaled).regressed(neighbours, self.regularization, _SWEEPS)
        weights = weights.transposed()  # a row for each item of the history
        scales = weights.spread(item_scales) / item_scales[weights.indices]
        return sparse_state(weights.with_values(weights.values * scales))

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return SparseWeights(state, data, self.weights_for(data).evidence)
