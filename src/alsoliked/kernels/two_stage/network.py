"""The forward pass of a network with one hidden layer. A column's result depends on no other column."""

import numpy as np

from alsoliked.kernels.runtime.jit import Array, float32, inlined, kernel
from alsoliked.kernels.runtime.simd import LANES, at, bits_of, fma, greater, load, splat, store
from alsoliked.kernels.sparse import Sparse

GROUP = 4
"""Hidden units that are worked out together. Their number must be a multiple of this."""

_STRIP = 2 * LANES  # columns that are worked out together
_ONE = 0x3F800000  # the bits of the float32 1.0


def squash(features: Array, inverse_scales: Array) -> Array:
    """About sign(x) × log2(1 + |x| / scale), for a row of `features` per scale. NaN becomes 0.

    It is exact at the powers of 2 and linear between them, which costs a subtraction and no logarithm.
    """
    squashed = np.empty(features.shape, np.float32)
    _squash(np.ascontiguousarray(features, np.float32), inverse_scales, squashed)
    return squashed


def logits(features: Array, inverse_scales: Array, weights: Array, biases: Array, outputs: Array) -> Array:
    """outputs · relu(weights × squash(features) + biases), for each column of `features`."""
    size = features.shape[1]
    result, strip = np.empty(size + _STRIP, np.float32), np.zeros((len(features), _STRIP), np.float32)
    _logits(features, inverse_scales, weights, biases, outputs, strip, result)
    return result[:size]


def softmax(logits: Array, candidates: Sparse, widest_gap: float) -> tuple[Sparse, Array, Array]:
    """Each candidate's share of its row, where its logit is raised by the logarithm of its value.

    Also, for each row, the logit whose share would be 1, and the lowest share (1 for an empty row). No logit
    counts as more than `widest_gap` below the highest of its row.
    """
    shares, per_row = np.empty(len(logits), np.float32), np.empty((2, len(candidates.indptr) - 1), np.float32)
    _softmax(logits, candidates, widest_gap, shares, per_row)
    return Sparse(candidates.indptr, candidates.indices, shares, candidates.n_cols), per_row[0], per_row[1]


@inlined
def _squashed(value: float, inverse_scale: float) -> float:
    size = min(abs(value) * inverse_scale, float32(1e30)) if value == value else float32(0)
    logarithm: float = float32(np.int32(bits_of(float32(1) + size) - _ONE)) * float32(2.0**-23)
    return -logarithm if value < 0 else logarithm


@kernel
def _squash(features: Array, inverse_scales: Array, squashed: Array) -> None:
    for row in range(len(features)):
        for column in range(features.shape[1]):
            squashed[row, column] = _squashed(features[row, column], inverse_scales[row])


@kernel
def _logits(
    features: Array,
    inverse_scales: Array,
    weights: Array,
    biases: Array,
    outputs: Array,
    strip: Array,
    result: Array,
) -> None:
    inputs, size = features.shape
    zero = splat(0.0)
    for first in range(0, size, _STRIP):
        for row in range(inputs):
            target, scale = strip[row], inverse_scales[row]
            for lane in range(min(_STRIP, size - first)):
                target[np.uint64(lane)] = _squashed(at(features, row * size + first + lane), scale)
        left_sum = right_sum = zero
        for unit in range(0, len(weights), GROUP):
            a0 = b0 = splat(biases[unit])
            a1 = b1 = splat(biases[unit + 1])
            a2 = b2 = splat(biases[unit + 2])
            a3 = b3 = splat(biases[unit + 3])
            for row in range(inputs):
                left, right, w = (
                    load(strip, row * _STRIP),
                    load(strip, row * _STRIP + LANES),
                    unit * inputs + row,
                )
                w0, w1 = splat(at(weights, w)), splat(at(weights, w + inputs))
                w2, w3 = splat(at(weights, w + 2 * inputs)), splat(at(weights, w + 3 * inputs))
                a0, b0, a1, b1 = fma(w0, left, a0), fma(w0, right, b0), fma(w1, left, a1), fma(w1, right, b1)
                a2, b2, a3, b3 = fma(w2, left, a2), fma(w2, right, b2), fma(w3, left, a3), fma(w3, right, b3)
            for member, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                output = splat(outputs[unit + member])
                left_sum = fma(output, greater(a, zero), left_sum)
                right_sum = fma(output, greater(b, zero), right_sum)
        store(result, first, left_sum)
        store(result, first + LANES, right_sum)


@kernel
def _softmax(logits: Array, candidates: Sparse, widest_gap: float, shares: Array, per_row: Array) -> None:
    for row in range(per_row.shape[1]):
        first, end = candidates.indptr[row], candidates.indptr[row + 1]
        highest, lowest, total = float32(-np.inf if end > first else 0), float32(1), 0.0
        for entry in range(first, end):
            shares[entry] = logits[entry] + np.log(candidates.values[entry])
            highest = max(highest, shares[entry])
        for entry in range(first, end):
            shares[entry] = np.exp(max(shares[entry] - highest, float32(-widest_gap)))
            total += shares[entry]
        for entry in range(first, end):
            shares[entry] /= float32(total)
            lowest = min(lowest, shares[entry])
        per_row[0, row], per_row[1, row] = highest + np.log(max(total, 1.0)), lowest
