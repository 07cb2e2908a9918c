"""Random normal numbers on all cores. On a small table, drawing them on one takes a third of a fit."""

from itertools import pairwise

import numpy as np

from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import run
from alsoliked.machine import thread_count

_LEAST_PIECE = 40_000  # numbers that are worth a thread of their own
_OVERLAP = 8  # numbers that must agree where two pieces are joined


def standard_normals(seed: int, rows: int, columns: int) -> Array:
    """The same as `np.random.default_rng(seed).standard_normal((rows, columns), np.float32)`.

    Most numbers take 32 bits of the generator's stream, and a few take more. So each piece, begun as if all
    took 32, runs a little way into the next. The pieces are joined where their numbers agree.
    """
    numbers = np.empty(rows * columns, np.float32)
    count = max(1, min(thread_count(), len(numbers) // _LEAST_PIECE))
    firsts = [2 * (len(numbers) // 2 * piece // count) for piece in range(count)]  # a draw has 64 bits
    pieces = list(pairwise([*firsts, len(numbers)]))
    generators = {first: np.random.Generator(np.random.PCG64(seed).advance(first // 2)) for first in firsts}
    run(lambda start, stop: generators[start].standard_normal(None, np.float32, numbers[start:stop]), pieces)
    end = pieces[0][1]
    for start, stop in pieces[1:]:
        joint, beginning = numbers[end - _OVERLAP : end], numbers[start : start + (stop - start) // 8]
        new = numbers[start + beginning.tobytes().index(joint.tobytes()) // 4 + _OVERLAP : stop]
        numbers[end : end + len(new)] = new
        end += len(new)
    generators[firsts[-1]].standard_normal(None, np.float32, numbers[end:])
    return numbers.reshape(rows, columns)
