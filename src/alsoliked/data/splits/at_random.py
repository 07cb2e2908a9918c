"""Holding out random pairs, for data with no order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from alsoliked.data.interactions import Interactions
from alsoliked.data.splits.folds import Fold
from alsoliked.data.splits.id_hashes import pair_draws
from alsoliked.data.splits.split import TEST_SHARE, EventMasks, Split
from alsoliked.kernels.indptr import pair_keys
from alsoliked.kernels.runtime.jit import Array

_SLICES = 8


class AtRandom(Split):
    """Holds out a random share of the pairs. All the events of a pair stay on one side."""

    kind = "random"

    def __str__(self) -> str:
        return f"a random {TEST_SHARE:.0%}"

    def describe_slices(self) -> str:
        return "random eighths"

    def _folds(self, data: Interactions, seed: int) -> Iterator[Fold]:
        held = _random_parts(data, np.array([max(1, round(TEST_SHARE * len(data)))]), seed) == 0
        yield Fold.holding_out(data, held, str(self))

    def _event_masks(self, data: Interactions, random: np.random.Generator) -> EventMasks:
        events, part_of = data.events, random.integers(_SLICES, size=len(data), dtype=np.int8)
        if len(events) > len(data):
            pairs = pair_keys(data.indptr, data.indices)
            part_of = part_of[np.searchsorted(pairs, pair_keys(events.indptr, events.items))]
        for part in range(_SLICES):
            yield part_of != part, part_of == part


@dataclass(frozen=True, kw_only=True)
class KFold(AtRandom):
    """Divides the pairs into equal random parts, and holds out each in turn."""

    kind = "kfold"
    n_folds: int = 5

    def __str__(self) -> str:
        return f"each of {self.n_folds} random folds"

    def _folds(self, data: Interactions, seed: int) -> Iterator[Fold]:
        fold_of = _random_parts(data, np.arange(1, self.n_folds) * len(data) // self.n_folds, seed)
        for fold in range(self.n_folds):
            yield Fold.holding_out(data, fold_of == fold, f"fold {fold + 1} of {self.n_folds}")


def _random_parts(data: Interactions, starts: Array, seed: int) -> Array:
    """Which part each pair falls in, when the shuffled pairs are cut at `starts`."""
    draws = pair_draws(data, seed)
    part_of = np.zeros(len(draws), np.min_scalar_type(len(starts)))
    for lowest in np.sort(draws)[starts[starts < len(draws)]]:
        part_of += draws >= lowest
    return part_of
