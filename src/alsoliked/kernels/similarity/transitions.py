"""Counting which items come soon after, or soon before, each item."""

from typing import NamedTuple

import numpy as np

from alsoliked.kernels.runtime.jit import Array, inlined, int64, kernel
from alsoliked.kernels.runtime.simd import at
from alsoliked.kernels.runtime.threads import balanced_ranges, run_with
from alsoliked.kernels.sparse import Sparse, starts, tidy

REACH = 64
"""The most events that one event is paired with in each direction, so that huge baskets cost no more."""


class Timeline(NamedTuple):
    """Every user's events end to end, with `window` empty steps between one user and the next."""

    items: Array
    weights: Array
    steps: Array
    step_starts: Array
    """The first event of each step."""
    window: int

    @classmethod
    def of(cls, indptr: Array, items: Array, steps: Array, weights: Array, window: int) -> "Timeline":
        """From a row of events per user, whose `steps` count from 0 in each row."""
        lengths = np.diff(indptr)
        spans = np.where(lengths > 0, np.append(0, steps + 1)[indptr[1:]] + window, 0)
        steps = steps + np.repeat(starts(spans)[:-1] + window, lengths)
        step_starts = starts(np.bincount(steps, minlength=int(spans.sum()) + window))
        return cls(tidy(items, np.uint32), tidy(weights, np.float32), steps, step_starts, window)


def count_transitions(timeline: Timeline, first: int, last: int, n_items: int, reverse: float) -> Sparse:
    """A row for each of the items from `first` up to `last`, with its columns in no particular order.

    Two events that are d steps apart add the product of their weights over d: times (1 - `reverse`) to the
    row of the earlier one, and times `reverse` to the row of the later one. No item is paired with itself.
    """
    events = np.flatnonzero((timeline.items >= first) & (timeline.items < last) & (timeline.weights > 0))
    rows = timeline.items[events] - np.uint32(first)
    occurrences = Sparse.of(np.array([0, len(events)]), rows, timeline.weights[events], last - first)
    occurrences = occurrences._replace(indptr=np.arange(len(events) + 1)).transposed()
    most = starts(np.minimum(occurrences.lengths * 2 * REACH, n_items))
    blocks = {}

    def job(start: int, stop: int, sums: Array) -> None:
        room = most[stop] - most[start] + 1  # pages that are never written cost nothing
        indptr = np.zeros(stop - start + 1, np.int64)
        block = Sparse(indptr, np.empty(room, np.uint32), np.empty(room, np.float32), n_items)
        _count(timeline, occurrences, events, first, start, float(reverse), sums, block)
        size = indptr[-1]
        blocks[start] = Sparse(indptr, block.indices[:size].copy(), block.values[:size].copy(), n_items)

    ranges = balanced_ranges(occurrences.indptr, 16 * timeline.window, 1000)
    run_with(lambda: np.zeros(n_items, np.float64), job, ranges, "Counting what follows what")
    return Sparse.stacked([blocks[start] for start in sorted(blocks)], n_items)


@inlined
def _add(
    timeline: Timeline, low: int, high: int, step: int, weight: float, sums: Array, columns: Array, end: int
) -> int:
    """Add the events from `low` up to `high` to `sums`, and list each new column at `end`."""
    for event in range(low, high):
        item = at(timeline.items, event)
        amount = weight * at(timeline.weights, event) / abs(at(timeline.steps, event) - step)
        columns[end] = item
        end += (sums[item] == 0) & (amount > 0)
        sums[item] += amount
    return end


@kernel
def _count(
    timeline: Timeline,
    occurrences: Sparse,
    events: Array,
    first: int,
    start: int,
    reverse: float,
    sums: Array,
    block: Sparse,
) -> None:
    end, edges, window = int64(0), timeline.step_starts, timeline.window
    for row in range(len(block.indptr) - 1):
        sums[first + start + row] = 1  # so that the item is never listed in its own row
        for entry in range(occurrences.indptr[start + row], occurrences.indptr[start + row + 1]):
            step, weight = timeline.steps[events[occurrences.indices[entry]]], occurrences.values[entry]
            if reverse < 1:
                low, high = edges[step + 1], min(edges[step + window + 1], edges[step + 1] + REACH)
                end = _add(timeline, low, high, step, weight * (1 - reverse), sums, block.indices, end)
            if reverse > 0:
                low, high = max(edges[step - window], edges[step] - REACH), edges[step]
                end = _add(timeline, low, high, step, weight * reverse, sums, block.indices, end)
        for entry in range(block.indptr[row], end):
            block.values[entry] = sums[block.indices[entry]]
            sums[block.indices[entry]] = 0
        sums[first + start + row] = 0
        block.indptr[row + 1] = end
