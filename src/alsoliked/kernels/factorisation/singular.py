"""The leading singular vectors of a sparse table, from SciPy's solvers over our threaded products."""

import numpy as np

from alsoliked.kernels.dense import times_vector
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.progress import task


def right_vectors(table: Sparse, count: int, seed: int) -> Array:
    """A column for each of the `count` largest singular values; zeros in place of those that are 0."""
    from scipy.sparse.linalg import LinearOperator, svds

    vectors = np.zeros((table.n_cols, count), np.float32)
    size = float(np.abs(table.values).max(initial=0))
    if size == 0:
        return vectors
    if min(table.n_rows, table.n_cols) <= 2 * count + 20:  # no more room than the iterative solver would take
        _, values, rows = np.linalg.svd(table.to_dense().astype(np.float64), full_matrices=False)
    else:
        transposed = table.transposed()
        with task("Decomposing"):
            operator = LinearOperator(
                (table.n_rows, table.n_cols),
                matvec=lambda vector: times_vector(table, vector) / size,
                rmatvec=lambda vector: times_vector(transposed, vector) / size,
                dtype=np.float64,
            )
            _, values, rows = svds(operator, count, tol=1e-4, rng=np.random.default_rng(seed))
    order = np.argsort(-values, kind="stable")[:count]
    vectors[:, : len(order)] = rows[order].T * (values[order] > 1e-7 * values.max())
    return vectors
