"""Two solvers for large sparse tables that need only their products with a dense matrix."""

import numpy as np

from alsoliked.kernels.dense import gram, padded, times_dense
from alsoliked.kernels.factorisation.normals import standard_normals
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.progress import task

_SPARE = 16  # directions found beyond those asked for, which makes those converge sooner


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


def column_embeddings(table: Sparse, count: int, seed: int, rounds: int = 4) -> Array:
    """A row for each column: about its `count` leading right singular vectors, times their singular values.

    This is subspace iteration (Halko et al. 2011). It is several times quicker than `singular.right_vectors`
    for a hundred vectors, and exact only where `count` reaches the table's rank.
    """
    transposed = table.transposed()
    basis = padded(standard_normals(seed, table.n_cols, count + _SPARE))
    with task("Decomposing", rounds) as advance:
        for _ in range(rounds):
            basis = _orthonormal(times_dense(transposed, times_dense(table, basis)))
            advance(1)
    squares, rotation = np.linalg.eigh(gram(times_dense(table, basis)))
    return basis @ (rotation * np.sqrt(np.maximum(squares, 0)))[:, ::-1][:, :count].astype(np.float32)  # type: ignore[no-any-return]


def _orthonormal(matrix: Array) -> Array:
    """Orthonormal columns that span the same space, with zeros in place of those that are only rounding."""
    squares, rotation = np.linalg.eigh(gram(matrix))
    is_real = squares > 1e-6 * squares.max()
    return matrix @ (rotation * is_real / np.sqrt(np.where(is_real, squares, 1))).astype(np.float32)  # type: ignore[no-any-return]


def _column_dots(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->j", left, right)  # type: ignore[no-any-return]
