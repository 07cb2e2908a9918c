"""Comparing items with items, or users with users, by their interactions. Everything is found on demand."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from alsoliked.algorithms.shared.hubs import hub_items, hub_users, without_columns, without_rows
from alsoliked.algorithms.shared.rating_baseline import Baseline, Ratings
from alsoliked.algorithms.shared.weighting import Weighting
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import OneBlock
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.similarity import rows as kinds
from alsoliked.kernels.similarity.rows import Measure, SimilarityIndex, Vectors
from alsoliked.kernels.sparse import Sparse, tidy

SIMILARITIES = {
    "cosine": kinds.SCALED_DOT,
    "adjusted-cosine": kinds.SCALED_DOT,
    "jaccard": kinds.JACCARD,
    "pearson": kinds.PEARSON,
    "spearman": kinds.SPEARMAN,
    "euclidean": kinds.EUCLIDEAN,
    "pearson-baseline": kinds.CORATED_COSINE,
}
OF_WEIGHTS = ("cosine", "jaccard")
"""The measures that compare weighted interactions. The others compare raw values, and ignore age."""


def textbook_similarity(data: Interactions) -> str:
    """The measure that textbooks start with for this kind of data."""
    return "pearson" if data.scale else "jaccard"


@dataclass(frozen=True)
class Comparison:
    """A similarity measure with its settings."""

    similarity: str
    weighting: Weighting
    min_overlap: int = 1
    shrink: float = 0.0
    positive_only: bool = True
    damping: float = 0.0
    exact: bool = False
    """Whether hubs are compared too, whatever that costs."""

    @classmethod
    def default(cls, data: Interactions) -> "Comparison":
        """Choose a shrunk cosine, for methods that have no similarity measure of their own."""
        return cls("cosine", Weighting("signed" if data.scale else "binary", data.scale), shrink=10.0)

    @property
    def measure(self) -> Measure:
        kind, shrink = SIMILARITIES[self.similarity], float(self.shrink)
        return Measure(kind, self.min_overlap, shrink, self.positive_only, damping=float(self.damping))

    def values(self, histories: Histories) -> Sparse:
        """Get the weights or ratings that this measure compares, before they are centred."""
        if self.similarity in OF_WEIGHTS:
            return self.weighting.table(histories)
        if self.weighting.scale:
            return histories.rated()
        return replace(self.weighting, half_life=None).table(histories)

    def centre(self, values: Callable[[], Ratings], *, of_users: bool) -> Baseline | None:
        """What this measure takes off the `values` before it compares them, if anything."""
        if self.similarity == "pearson-baseline":
            return Baseline.fitted(values())
        if self.similarity == "adjusted-cosine":
            return Baseline.item_means(values()) if of_users else Baseline.user_means(values())
        return None

    def centred(self, centre: Baseline | None, histories: Histories) -> Sparse:
        """`values`, less their `centre`."""
        return self.values(histories) if centre is None else centre.residuals(self.values(histories))[0]

    def sizes(self, _first: int, table: Sparse) -> Array:
        """What the similarity of each row of `table` is divided by."""
        return table.lengths if self.similarity == "jaccard" else table.row_norms()

    def vectors(self, table: Sparse, own: Array) -> Vectors:
        return Vectors(table, tidy(self.sizes(0, table), np.float64), tidy(own, np.int32))


class Neighbours:
    """An index of the data's users or items. `vectors` holds each of them as a query for it."""

    def __init__(self, data: Interactions, comparison: Comparison, *, of_users: bool) -> None:
        self._comparison = comparison
        everyone = Histories.of(data)
        values = comparison.values(everyone)
        self._centre = comparison.centre(lambda: values, of_users=of_users)
        self._hub_items = (
            hub_items(OneBlock(data)) if of_users and not comparison.exact else np.empty(0, np.int64)
        )
        by_user = self._compared(values)
        if not comparison.exact:
            by_user = without_rows(by_user, hub_users(data))
        by_item = by_user.transposed()
        rows, self._by_dimension = (by_user, by_item) if of_users else (by_item, by_user)
        self.vectors = comparison.vectors(rows, np.arange(rows.n_rows))

    @cached_property
    def index(self) -> SimilarityIndex:
        return SimilarityIndex(self._by_dimension, self.vectors.sizes, self._comparison.measure, self.vectors)

    def of_histories(self, histories: Histories) -> Vectors:
        """Histories as queries for an index of users."""
        return self._comparison.vectors(self._compared(self._comparison.values(histories)), histories.users)

    def before_shrinkage(self, vector: int, others: Array, scores: Array) -> tuple[Array, Array]:
        """Undo the shrinkage of one vector's `scores` with `others`. Also return each pair's overlap."""
        table, shared = self.vectors.table, np.zeros(self.vectors.table.n_cols, np.bool_)
        shared[table.row(vector)[0]] = True
        overlaps = np.array([np.count_nonzero(shared[table.row(other)[0]]) for other in others], np.int64)
        return (scores * (1 + self._comparison.shrink / np.maximum(overlaps, 1))).astype(np.float32), overlaps

    def _compared(self, values: Sparse) -> Sparse:
        centred = values if self._centre is None else self._centre.residuals(values)[0]
        return without_columns(centred, self._hub_items)
