"""A small ridge regression of each column of a sparse table on a few of the other columns."""

import numpy as np

from alsoliked.kernels.dense import times_vector
from alsoliked.kernels.runtime.jit import Array, float32, kernel
from alsoliked.kernels.runtime.simd import at
from alsoliked.kernels.runtime.threads import balanced_ranges, run_with
from alsoliked.kernels.sparse import Sparse, starts


def regress_on_neighbours(columns: Sparse, neighbours: Sparse, penalty: float, sweeps: int) -> Sparse:
    """`neighbours`, with the coefficients of each row's regression as its values.

    Row j of `columns` is regressed on the rows that row j of `neighbours` names, by `sweeps` rounds of
    coordinate descent from 0, in the order in which they are named.
    """
    coefficients = neighbours.with_values(np.zeros(len(neighbours.indices), np.float32))
    curvatures = (columns.row_norms() ** 2 + penalty).astype(np.float32)
    terms = times_vector(neighbours.with_values(np.ones(len(neighbours.indices))), columns.lengths)
    run_with(
        lambda: np.zeros(columns.n_cols, np.float32),
        lambda start, stop, residuals: _descend(
            columns, curvatures, float(penalty), sweeps, start, stop, residuals, coefficients
        ),
        balanced_ranges(starts(terms.astype(np.int64)), 2 * sweeps + 1),
        "Regressing",
    )
    return coefficients


@kernel
def _descend(
    columns: Sparse,
    curvatures: Array,
    penalty: float,
    sweeps: int,
    start: int,
    stop: int,
    residuals: Array,
    coefficients: Sparse,
) -> None:
    indptr, rows, values = columns.indptr, columns.indices, columns.values
    for target in range(start, stop):
        for entry in range(indptr[target], indptr[target + 1]):
            residuals[at(rows, entry)] = at(values, entry)
        for _ in range(sweeps):
            for place in range(coefficients.indptr[target], coefficients.indptr[target + 1]):
                source, slope = coefficients.indices[place], float32(0)
                for entry in range(at(indptr, source), at(indptr, source + 1)):
                    slope += residuals[at(rows, entry)] * at(values, entry)
                step = float32((slope - penalty * coefficients.values[place]) / curvatures[source])
                coefficients.values[place] += step
                for entry in range(at(indptr, source), at(indptr, source + 1)):
                    residuals[at(rows, entry)] -= step * at(values, entry)
        for entry in range(indptr[target], indptr[target + 1]):
            residuals[at(rows, entry)] = 0
        for place in range(coefficients.indptr[target], coefficients.indptr[target + 1]):
            source = coefficients.indices[place]
            for entry in range(at(indptr, source), at(indptr, source + 1)):
                residuals[at(rows, entry)] = 0
