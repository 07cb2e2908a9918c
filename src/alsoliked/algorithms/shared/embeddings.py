"""Vectors for the items, from the leading singular vectors of a table of users and items."""

import numpy as np

from alsoliked.algorithms.shared.user_table import UserTable
from alsoliked.kernels.dense import gram, padded, times_dense
from alsoliked.kernels.factorisation.normals import standard_normals
from alsoliked.kernels.runtime.jit import Array
from alsoliked.progress import task

_SPARE = 16  # directions found beyond those asked for, which makes those converge sooner


def column_embeddings(table: UserTable, count: int, seed: int, rounds: int = 4) -> Array:
    """A row for each column: about its `count` leading right singular vectors, times their singular values.

    This is subspace iteration (Halko et al. 2011). It is several times quicker than `singular.right_vectors`
    for a hundred vectors, and exact only where `count` reaches the table's rank.
    """
    basis = padded(standard_normals(seed, table.n_cols, count + _SPARE))
    with task("Decomposing", rounds) as advance:
        for _ in range(rounds):
            basis = _orthonormal(table.gram_times(basis))
            advance(1)
    (projected,) = table.total(lambda own: (gram(times_dense(own, basis)),))
    squares, rotation = np.linalg.eigh(projected)
    return basis @ (rotation * np.sqrt(np.maximum(squares, 0)))[:, ::-1][:, :count].astype(np.float32)  # type: ignore[no-any-return]


def _orthonormal(matrix: Array) -> Array:
    """Orthonormal columns that span the same space, with zeros in place of those that are only rounding."""
    squares, rotation = np.linalg.eigh(gram(matrix))
    is_real = squares > 1e-6 * squares.max()
    return matrix @ (rotation * is_real / np.sqrt(np.where(is_real, squares, 1))).astype(np.float32)  # type: ignore[no-any-return]
