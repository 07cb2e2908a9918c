"""Items that are described alike: the nearest neighbours by TF-IDF of the catalogue's columns."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from alsoliked.algorithms.algorithm import Weighted
from alsoliked.algorithms.parameters import number
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Scorer, State
from alsoliked.algorithms.scorers.item_weights import SparseWeights, sparse_state
from alsoliked.data.catalogue.item_features import ItemFeatures, had_item_features
from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.forks import needs_polars_threads
from alsoliked.kernels.similarity.feature_neighbours import nearest_neighbours
from alsoliked.kernels.sparse import Sparse

# A cache of the neighbours for each k. A two-stage model fits many slices of the data with one catalogue.
_neighbours: "WeakKeyDictionary[ItemFeatures, dict[int, Sparse]]" = WeakKeyDictionary()


@register
@dataclass(frozen=True, kw_only=True)
class ContentKNN(Weighted):
    """Items that the catalogue describes like those of a history. It learns nothing from other users."""

    name = "content-knn"
    needs_catalogue = runs_on_spark = True
    k: int = number(50, "Neighbours kept for each item.", 1, 10_000, whole=True)

    @staticmethod
    def can_compare(data: Interactions) -> bool:
        """Whether `data` has a catalogue with some column by which items can be compared."""
        return had_item_features(data) is not None

    @needs_polars_threads
    def learn_over(self, blocks: UserBlocks) -> State:
        data = blocks.data
        if (features := had_item_features(data)) is None:
            return sparse_state(Sparse.of(np.zeros(data.n_items + 1), np.empty(0), np.empty(0), data.n_items))
        found = _neighbours.setdefault(features, {})
        if self.k not in found:
            found[self.k] = nearest_neighbours(features.combined, self.k)
        return sparse_state(found[self.k])

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return SparseWeights(state, data, self.weights_for(data).evidence, "described like {}")
