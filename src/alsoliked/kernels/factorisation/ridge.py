"""A ridge regression on a large sparse table, which needs only its products with a dense matrix."""

import numpy as np

from alsoliked.kernels.dense import times_dense
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.progress import task


def ridge_regression(features: Sparse, targets: Array, penalty: float, steps: int = 10) -> Array:
    """The W that minimises |features × W − targets|² + penalty × |W|², by preconditioned conjugate gradient.

    Args:
        features: A row for each example.
        targets: A padded matrix with a row for each example. Its columns are solved side by side.
        penalty: Above 0.
        steps: The number of steps, each of which takes two products.
    """
    transposed = features.transposed()
    scaling = (1 / (transposed.row_norms() ** 2 + penalty)).astype(np.float32)[:, None]
    residual = times_dense(transposed, targets)
    weights, direction = np.zeros_like(residual), residual * scaling
    error = _column_dots(residual, direction)
    with task("Learning which features matter", steps) as advance:
        for _ in range(steps):
            change = times_dense(transposed, times_dense(features, direction))
            change += np.float32(penalty) * direction
            length = error / np.maximum(_column_dots(direction, change), 1e-30)
            weights += length * direction
            residual -= length * change
            scaled = residual * scaling
            error, previous = _column_dots(residual, scaled), error
            direction = scaled + error / np.maximum(previous, 1e-30) * direction
            advance(1)
    return weights


def _column_dots(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->j", left, right)  # type: ignore[no-any-return]
