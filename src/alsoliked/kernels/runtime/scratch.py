"""Working memory that each thread keeps, so that a list need not clear an array as long as the catalogue."""

import threading
from typing import Any

import numpy as np

from alsoliked.kernels.runtime.jit import Array

_kept = threading.local()


def zeroed(size: int, dtype: type) -> Array:
    """`size` zeros. Every kernel that is given them must leave them all 0 again."""
    kept: dict[Any, Array] = vars(_kept)
    if dtype not in kept or len(kept[dtype]) < size:
        kept[dtype] = np.zeros(size, dtype)
    return kept[dtype][:size]
