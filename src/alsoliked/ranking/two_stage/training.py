"""From held-out slices to the examples on which the network is trained."""

from typing import NamedTuple

import numpy as np

from alsoliked.data.splits.cases import Cases
from alsoliked.kernels.indptr import contains, pair_keys, starts
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import even_ranges, run
from alsoliked.ranking.two_stage.features import collect
from alsoliked.ranking.two_stage.first_stage import FirstStage
from alsoliked.ranking.two_stage.network import Examples, Network, Scaling, fit_network

BATCH = 256
"""Histories whose candidates are made and scored together."""

_NEGATIVES = 24  # sampled from a list with one target; of a list with n, √n times as many


class _Block(NamedTuple):
    """The examples from one batch of cases."""

    names: list[str]
    features: Array
    labels: Array
    offsets: Array
    lengths: Array
    is_validation: Array


class TrainingSet:
    """Collects examples slice by slice, and then trains networks on them.

    Args:
        seed: Seed of the sample of negatives, and of the training.
    """

    def __init__(self, seed: int) -> None:
        self._seed, self._slices = seed, 0
        self._blocks: list[_Block] = []
        self._prepared: tuple[Examples, Scaling, Array] | None = None
        self.names: list[str] = []
        """The features, in the order in which the network takes them."""

    def add(self, first_stage: FirstStage, cases: Cases, n_validation: int = 0) -> None:
        """Add one slice.

        Args:
            first_stage: Fitted without the slice.
            cases: The slice's cases.
            n_validation: How many of the first cases are for validation. `train` can leave those out.
        """
        blocks = {}

        def job(start: int, stop: int) -> None:
            random = np.random.default_rng([self._seed, self._slices, start])
            is_validation = np.arange(start, stop) < n_validation
            blocks[start] = _examples(first_stage, cases.take(slice(start, stop)), is_validation, random)

        run(job, even_ranges(len(cases), BATCH), "Collecting examples")
        self._blocks += [blocks[start] for start in sorted(blocks) if len(blocks[start].labels)]
        self._slices += 1

    def train(self, hidden: int, *, without_validation: bool = False) -> Network:
        """Train a network. With no examples it takes no features, and candidates go by their votes."""
        if self._prepared is None:
            if not self._blocks:
                none = np.zeros(0, np.float32)
                return Network(none, none.reshape(0, 0), none, none)
            self._prepared = self._prepare()
        examples, scaling, is_validation = self._prepared
        lists = np.flatnonzero(~(is_validation & without_validation))
        return fit_network(examples, lists, scaling, hidden, self._seed)

    def drop_group(self, group: str) -> None:
        """Take one group of features out of the examples, as if it had never been collected."""
        if self._prepared or self._blocks:
            examples, scaling, is_validation = self._prepared or self._prepare()
            keep = np.array([not name.startswith(f"{group}:") for name in self.names])
            self.names = [name for name, is_kept in zip(self.names, keep, strict=True) if is_kept]
            examples = examples._replace(features=examples.features.compress(keep, axis=1))
            self._prepared = examples, Scaling(*(array[keep] for array in scaling)), is_validation

    def _prepare(self) -> tuple[Examples, Scaling, Array]:
        blocks, self.names = self._blocks, self._blocks[0].names
        scaling = Scaling.of([block.features for block in blocks])
        labels, offsets, lengths, is_validation = map(np.concatenate, list(zip(*blocks, strict=True))[2:])
        features, end = np.empty((len(labels), len(self.names)), np.float32), len(labels)
        while blocks:  # each block is freed as soon as it is copied
            scaled = scaling.apply(blocks.pop().features)
            features[end - len(scaled) : end], end = scaled, end - len(scaled)
        return Examples(starts(lengths), features, labels, offsets), scaling, is_validation


def _examples(
    first_stage: FirstStage, cases: Cases, is_validation: Array, random: np.random.Generator
) -> _Block:
    """Every target among the candidates, and a sample of negatives that favours those with many votes."""
    data, repeats = first_stage.data, first_stage.split.repeats
    histories = cases.histories(data)
    targets = cases.targets(data, histories, repeats)
    batch = first_stage.batch(histories, seen=repeats)
    table = batch.candidates.table
    labels = contains(pair_keys(targets.indptr, targets.indices), pair_keys(table.indptr, table.indices))
    n_targets, appeal = table.row_sums(labels), np.sqrt(table.values)
    chances = appeal * table.spread(
        _NEGATIVES * np.sqrt(n_targets) / np.maximum(table.row_sums(appeal), 1e-9)
    )
    chances = np.where(labels, 1, np.minimum(chances, 1))
    kept = random.random(len(labels)) < chances
    names, features = collect(batch.where(kept))
    # A sampled candidate stands for 1 / chance of its kind, so the softmax is still that of the whole list.
    offsets = np.log(table.values[kept] / chances[kept]).astype(np.float32)
    lengths = table.row_sums(kept).astype(np.int64)
    is_used = lengths > 0
    return _Block(
        names, features, labels[kept].astype(np.float32), offsets, lengths[is_used], is_validation[is_used]
    )
