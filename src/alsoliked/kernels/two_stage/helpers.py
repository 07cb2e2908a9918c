"""What several kernels of the second stage call."""

import numpy as np

from alsoliked.kernels.runtime.jit import Array, helper, inlined
from alsoliked.kernels.runtime.simd import LANES, at, fma, load, splat, total
from alsoliked.kernels.sparse import Sparse


@inlined
def dot_product(left: Array, right: Array) -> float:
    """The dot product of two float32 vectors."""
    sums, whole = splat(0.0), len(left) - len(left) % LANES
    for factor in range(0, whole, LANES):
        sums = fma(load(left, factor), load(right, factor), sums)
    dot: float = total(sums)
    for factor in range(whole, len(left)):
        dot += at(left, factor) * at(right, factor)
    return dot


@helper
def write_for_history(out: Array, feature: int, candidates: Sparse, row: int, value: float) -> None:
    """Give one history's candidates the same value, if `out` has room for the feature."""
    for entry in range(candidates.indptr[row], candidates.indptr[row + 1] if feature < len(out) else 0):
        out[np.uint64(feature), np.uint64(entry)] = value
