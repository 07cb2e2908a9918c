"""What the similarity kernels are told, and the last step that they share."""

from typing import NamedTuple

import numpy as np

from alsoliked.kernels.runtime.jit import Array, inlined
from alsoliked.kernels.sparse import Sparse

SCALED_DOT, JACCARD, CORATED_COSINE, PEARSON, EUCLIDEAN, SPEARMAN = range(6)


class Measure(NamedTuple):
    kind: int
    min_overlap: int = 1
    shrink: float = 0.0
    positive_only: bool = True
    rounding: float = 1e-6
    """A similarity nearer to 0 than this is 0."""
    damping: float = 0.0
    """In a vote, the similarity of an imaginary neighbour who votes 0."""


class Vectors(NamedTuple):
    table: Sparse
    """A row per vector."""
    sizes: Array
    """What SCALED_DOT divides by (for a cosine, the norm), or JACCARD's set size. float64."""
    own: Array
    """Each vector's position in the index, or -1: nobody is their own neighbour. int32."""

    def take(self, rows: Array) -> "Vectors":
        return Vectors(self.table.take(rows), self.sizes[rows], self.own[rows])


class Walk(NamedTuple):
    """Queries, and the index that they are compared with."""

    postings: Sparse
    """The index: a row per dimension, ascending within each."""
    sizes: Array
    measure: Measure
    queries: Vectors
    limits: Array
    """Each query is compared with the vectors before this position."""
    terms: Array
    """The entries of the index that share a dimension with each query."""


@inlined
def shrunk(measure: Measure, above: float, below: float, overlap: float) -> float:
    """The similarity above / below as the measure wants it, or NaN where there is none."""
    above = 0.0 if abs(above) < measure.rounding * below else above
    similarity = above * overlap / (below * (overlap + measure.shrink))
    qualifies = (overlap >= measure.min_overlap) & (below > 0) & ((above > 0) | (not measure.positive_only))
    return similarity if qualifies else np.nan


@inlined
def from_dot(measure: Measure, dot: float, overlap: float, size: float, other_size: float) -> float:
    """For SCALED_DOT and JACCARD."""
    sets = measure.kind == JACCARD
    return shrunk(
        measure, overlap if sets else dot, size + other_size - overlap if sets else size * other_size, overlap
    )


@inlined
def from_moments(measure: Measure, n: float, xy: float, x: float, y: float, xx: float, yy: float) -> float:
    """For CORATED_COSINE, PEARSON and EUCLIDEAN, from the sums over n co-rated entries."""
    if measure.kind == EUCLIDEAN:
        above, below = 1.0, 1 + np.sqrt(max(0.0, xx + yy - 2 * xy))
    elif measure.kind == CORATED_COSINE:
        above, below = xy, np.sqrt(xx * yy)
    else:
        x_spread, y_spread = n * xx - x * x, n * yy - y * y
        varies = (x_spread > 1e-13 * n * xx) & (y_spread > 1e-13 * n * yy)
        above, below = n * xy - x * y, np.sqrt(abs(x_spread * y_spread)) * varies
    return shrunk(measure, above, below, n)
