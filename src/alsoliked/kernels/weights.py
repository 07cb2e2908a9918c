"""Turning ratings into weights, each step in one pass. NumPy would take several, and several calls."""

import numpy as np

from alsoliked.kernels.runtime.jit import Array, float32, kernel
from alsoliked.kernels.runtime.simd import at
from alsoliked.kernels.sparse import Sparse, tidy


def signed_weights(ratings: Array, disliked_at: float, liked_at: float) -> Array:
    """0 at `disliked_at` and 1 at `liked_at`, on a straight line. An item that was not rated is halfway."""
    weights = np.empty(len(ratings), np.float32)
    _signed(tidy(ratings, np.float32), disliked_at, liked_at, weights)
    return weights


def only_rows_with_a_like(table: Sparse) -> Sparse:
    """`table`, with 0 for every weight of a row that has none above 0."""
    weights = np.empty(len(table.values), np.float32)
    _only_rows_with_a_like(table.indptr, table.values, weights)
    return Sparse(table.indptr, table.indices, weights, table.n_cols)


@kernel
def _signed(ratings: Array, disliked_at: float, liked_at: float, weights: Array) -> None:
    low, span = float32(disliked_at), float32(liked_at - disliked_at)
    halfway = float32((disliked_at + liked_at) / 2)
    for entry in range(len(ratings)):
        rating = at(ratings, entry)
        weights[np.uint64(entry)] = ((rating if rating == rating else halfway) - low) / span


@kernel
def _only_rows_with_a_like(indptr: Array, values: Array, weights: Array) -> None:
    for row in range(len(indptr) - 1):
        has_like = False
        for entry in range(indptr[row], indptr[row + 1]):
            has_like |= at(values, entry) > 0
        for entry in range(indptr[row], indptr[row + 1]):
            weights[np.uint64(entry)] = at(values, entry) if has_like else float32(0)
