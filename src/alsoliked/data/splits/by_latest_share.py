"""Holding out the latest share of each user's history, for data in which few users come back."""

from collections.abc import Iterator

import numpy as np

from alsoliked.data.interactions import Interactions
from alsoliked.data.slices import SLICE, in_slices
from alsoliked.data.splits.folds import Fold
from alsoliked.data.splits.id_hashes import pair_draws
from alsoliked.data.splits.split import SLICE_SHARE, TEST_SHARE, EventMasks, Split, missing_times
from alsoliked.kernels.runtime.jit import Array

_FIFTHS = 2  # of each history, which the slices hold out in turn


class ByLast(Split):
    """Holds out the latest fifth of each user's pairs: at least one, and never all."""

    kind = "last"

    def __str__(self) -> str:
        return f"each user's latest {TEST_SHARE:.0%}"

    def unmet_need(self, data: Interactions) -> str | None:
        return missing_times(data)

    def _folds(self, data: Interactions, seed: int) -> Iterator[Fold]:
        yield Fold.holding_out(data, _latest_pairs(data, TEST_SHARE, seed), str(self))

    def _event_masks(self, data: Interactions, random: np.random.Generator) -> EventMasks:
        """Each user's latest fifth, then the one before it, in whole steps, for some users at a time."""
        events, starts_step = data.events, data.events.starts_step()
        step_start = np.flatnonzero(starts_step)[starts_step.cumsum() - 1]
        left = events.indptr[1:].repeat(events.lengths) - step_start
        fifth = np.ceil(left / (TEST_SHARE * events.lengths.repeat(events.lengths))).astype(np.int8)
        fifth[events.steps_back() == 0] = 1
        fifth[events.steps == 0] = _FIFTHS + 1  # a history keeps its first step
        groups = max(1, round(float(np.mean(fifth == 1)) / SLICE_SHARE))
        group_of = random.integers(groups, size=data.n_users).repeat(events.lengths)
        for depth in range(1, _FIFTHS + 1):
            for group in range(groups):
                yield (fifth > depth) | (group_of != group), (fifth == depth) & (group_of == group)


def _latest_pairs(data: Interactions, share: float, seed: int) -> Array:
    """Which pairs are among the latest `share` of their user's. `seed` settles equal times."""
    times, indptr = data.times, data.indptr
    assert times is not None
    draws, held = pair_draws(data, seed), np.zeros(len(data), np.bool_)

    def mark(part: slice) -> None:
        first, last = np.searchsorted(indptr, [part.start, part.stop])
        lengths = np.diff(indptr[first : last + 1])
        moments, ages = np.unique(np.nan_to_num(times[part], nan=-np.inf), return_inverse=True)
        # One key of (user, time, draw): a whole sitting may share a second, and the row's own order is by
        # popularity, which would send the rarest items to the test side.
        keys = np.repeat(np.arange(len(lengths)) * len(moments), lengths) + ages
        spare = min(32, 63 - (len(lengths) * len(moments)).bit_length())
        order = np.argsort(keys << spare | draws[part] >> (32 - spare))
        kept = np.maximum(1, lengths - np.maximum(1, np.floor(lengths * share + 0.5).astype(np.int64)))
        first_held = np.repeat(indptr[first:last] - part.start + kept, lengths)
        held[part][order[np.arange(len(order)) >= first_held]] = True

    cuts = np.unique(indptr[np.searchsorted(indptr, np.arange(0, len(data), SLICE), "right") - 1])
    in_slices(len(data), mark, cuts.tolist())
    return held & ~np.isnan(times)
