"""The whole users × users or items × items table of similarities, as a textbook prints it."""

from typing import Literal

import numpy as np
import polars as pl

from alsoliked.algorithms.shared.neighbour_index import (
    SIMILARITIES,
    Comparison,
    Neighbours,
    textbook_similarity,
)
from alsoliked.algorithms.shared.weighting import Weighting
from alsoliked.data.interactions import Interactions
from alsoliked.errors import unknown
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.machine import require_memory
from alsoliked.progress import log

Side = Literal["users", "items"]

_OF_WHOLE_VECTORS = ("cosine", "adjusted-cosine", "jaccard")  # these are 0 for a pair that shares nothing
_BYTES_PER_CELL = 10  # a float64, and the masks that mark it as missing


def checked_choices(of: str, measure: str | None) -> tuple[Side, str | None]:
    """`of` and `measure` in their standard spelling. An unknown one is an error."""
    sides: dict[str, Side] = {"users": "users", "items": "items"}
    if (side := sides.get(str(of).strip().lower())) is None:
        raise unknown("choice for --of", of, sides)
    name = None if measure is None else str(measure).strip().lower().replace("_", "-")
    if name is not None and name not in SIMILARITIES:
        raise unknown("measure", measure, SIMILARITIES)
    return side, name


def similarity_matrix(data: Interactions, of: Side, measure: str | None, min_overlap: int) -> pl.DataFrame:
    """The column `id`, and a column for each id, both in order of id. Null where there is no similarity."""
    ids, measure = data.users if of == "users" else data.items, measure or textbook_similarity(data)
    size = len(ids)
    require_memory(
        _BYTES_PER_CELL * size * size,
        f"the matrix of {size:,} × {size:,} {of}",
        f"give fewer {of}, or train a kNN model and ask `similar` for each one's nearest",
    )
    order = np.array(sorted(range(size), key=ids.__getitem__), np.int64)
    comparison = Comparison(
        measure, Weighting("raw", data.scale), min_overlap, positive_only=False, exact=True
    )
    matrix = _measured(Neighbours(data, comparison, of_users=of == "users"), order, comparison)
    if np.isnan(np.fmax.reduce(matrix, axis=None, initial=np.nan)):
        log.warning(
            f"No pair has a {measure} similarity: none shares enough values that vary. "
            "For purchases or clicks, use --measure=jaccard or cosine."
        )
    names = [str(ids[position]) for position in order]
    label = "id"
    while label in names:  # a user or item may itself be called "id"
        label += "_"
    # The matrix is symmetric, so each row serves as a column without a copy.
    columns = [pl.Series(name, row, nan_to_null=True) for name, row in zip(names, matrix, strict=True)]
    return pl.DataFrame([ids.take(order).rename(label), *columns])


def _measured(neighbours: Neighbours, order: Array, comparison: Comparison) -> Array:
    size, place_of = len(order), np.argsort(order)
    queries = neighbours.vectors.take(order)
    queries = queries._replace(own=np.full(size, -1, np.int32))  # so that each is compared with itself too
    matrix = np.full((size, size), np.nan)
    if comparison.similarity in _OF_WHOLE_VECTORS and comparison.min_overlap <= 1:
        matrix[queries.sizes > 0] = np.where(queries.sizes > 0, 0.0, np.nan)

    def keep(first: int, block: Sparse) -> None:
        rows, columns = first + block.spread(np.arange(block.n_rows)), place_of[block.indices]
        matrix[rows, columns] = np.where(rows == columns, 1, np.clip(block.values, -1, 1))  # undo rounding

    neighbours.index.compare(queries, keep, label="Comparing")
    return matrix
