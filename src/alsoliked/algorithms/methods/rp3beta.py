"""The three-step walk from a user to items, discounted by popularity (Paudel et al. 2016)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from alsoliked.algorithms.algorithm import Weighted
from alsoliked.algorithms.parameters import number
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Scorer, State
from alsoliked.algorithms.scorers.item_weights import SparseWeights, sparse_state
from alsoliked.algorithms.shared.hubs import HubUsers
from alsoliked.algorithms.shared.user_table import user_table
from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.kernels.similarity.rows import SCALED_DOT, Measure
from alsoliked.kernels.sparse import Sparse

# weight[i, j] = Σ over users of (w_ui / d_i)^α × (w_uj / d_u)^α / d_j^β. But for a factor in each row, that
# is a symmetric dot product, which the similarity kernels find in half the time.
PATHS = Measure(SCALED_DOT, rounding=0.0)


@register
@dataclass(frozen=True, kw_only=True)
class RP3Beta(Weighted):
    """A three-step walk on the user-item graph. Strong on sparse data with many items."""

    name = "rp3beta"
    runs_on_spark = True
    beta: float = number(
        0.4,
        "Scores are divided by popularity to this power.",
        0,
        2,
        tune=(0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7),
    )
    alpha: float = number(0.7, "Power of each step's probability.", 0, 2, tune=(0.1, 0.3, 0.5, 0.7, 0.9, 1.2))
    k: int = number(200, "Neighbours kept for each item.", 1, whole=True, tune=(25, 75, 200, 500))

    @classmethod
    def default_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        return [cls()]

    def learn_over(self, blocks: UserBlocks) -> State:
        return sparse_state(self.walks(blocks))

    def walks(self, blocks: UserBlocks) -> Sparse:
        """The weights of the `k` strongest walks from each item."""
        hubs = HubUsers.of(blocks).report(self.name)
        edges = user_table(blocks, hubs.left_out_of(self.weights_for(blocks.data).likes))
        degrees = np.maximum(edges.item_sums(), 1e-30)
        discounts = degrees**self.beta
        near = edges.mapped(self._half_paths).nearest_items(
            PATHS, lambda first, items: discounts[first : first + items.n_rows], self.k, "Walking"
        )
        # Restoring each row's factor turns the symmetric similarities into the walk's weights.
        return near.with_values(near.values * near.spread(degrees ** (self.beta - self.alpha)))

    def _half_paths(self, edges: Sparse) -> Sparse:
        """Scale the edges so that the product of two edges of a user is that user's term in `weight`."""
        roots = np.sqrt(edges.row_sums()).astype(np.float32)
        return edges.with_values((edges.values / edges.spread(roots)) ** np.float32(self.alpha))

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return SparseWeights(state, data, self.weights_for(data).evidence)
