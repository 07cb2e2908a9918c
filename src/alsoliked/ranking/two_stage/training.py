"""From held-out slices to the examples on which the network is trained."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from alsoliked.data.histories import Histories
from alsoliked.data.live.timeline import Timeline
from alsoliked.data.splits.cases import Cases, Slice
from alsoliked.kernels.indptr import contains, pair_keys, starts
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import even_ranges, run
from alsoliked.kernels.sparse import Sparse
from alsoliked.progress import task
from alsoliked.ranking.two_stage.features import Batch, collect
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
        caution: As in `fit_network`.
    """

    def __init__(self, seed: int, caution: float = 1.0) -> None:
        self._seed, self._caution, self._slices = seed, caution, 0
        self._blocks: list[_Block] = []
        self._prepared: tuple[Examples, Scaling, Array] | None = None
        self.names: list[str] = []
        """The features, in the order in which the network takes them."""
        self.highest: dict[str, float] = {}
        """Each feature's largest value, once a network has been trained."""

    def add(self, first_stage: FirstStage, held_out: Slice, n_judged: int, timeline: Timeline | None) -> None:
        """Add the examples of one slice.

        Args:
            first_stage: Fitted without the slice.
            held_out: The slice.
            n_judged: How many of its first cases are for validation. `train` can leave their users out.
            timeline: The slice's events, in a split by time.
        """
        judged = held_out.cases.users[:n_judged]
        for cases in filter(None, (held_out.cases, held_out.more_cases)):
            if timeline is None or first_stage.live is None:
                self._add(first_stage, cases, None, judged, "Collecting examples")
                continue
            with task("Collecting examples", len(cases)) as advance:
                for places, histories in timeline.replay(
                    cases, first_stage.data, first_stage.live_counts, first_stage.live.activity.pace
                ):
                    self._add(first_stage, cases.take(places), histories, judged)
                    advance(len(places))

    def _add(
        self,
        first_stage: FirstStage,
        cases: Cases,
        histories: Histories | None,
        judged: Array,
        label: str | None = None,
    ) -> None:
        """Add the examples of some cases. Without `histories`, they are asked about at the cut-off."""
        blocks = {}

        def job(start: int, stop: int) -> None:
            random = np.random.default_rng([self._seed, self._slices, start])
            own = cases.take(slice(start, stop))
            asked = own.histories(first_stage.data) if histories is None else histories.part(start, stop)
            blocks[start] = list(_examples(first_stage, own, asked, np.isin(own.users, judged), random))

        run(job, even_ranges(len(cases), BATCH), label)
        self._blocks += [block for start in sorted(blocks) for block in blocks[start] if len(block.labels)]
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
        return fit_network(examples, lists, scaling, hidden, self._seed, self._caution)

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
        highest = np.max([block.features.max(axis=1) for block in blocks], axis=0)
        self.highest = dict(zip(self.names, highest.tolist(), strict=True))
        scaling = Scaling.of([block.features for block in blocks])
        labels, offsets, lengths, is_validation = map(np.concatenate, list(zip(*blocks, strict=True))[2:])
        features, end = np.empty((len(labels), len(self.names)), np.float32), len(labels)
        while blocks:  # each block is freed as soon as it is copied
            scaled = scaling.apply(blocks.pop().features)
            features[end - len(scaled) : end], end = scaled, end - len(scaled)
        return Examples(starts(lengths), features, labels, offsets), scaling, is_validation


def _examples(
    first_stage: FirstStage,
    cases: Cases,
    histories: Histories,
    is_validation: Array,
    random: np.random.Generator,
) -> Iterator[_Block]:
    """The lists of candidates, and the pages that the users were looking at when they took their targets."""
    data, repeats = first_stage.data, first_stage.split.repeats
    batch = first_stage.batch(histories, seen=repeats)
    yield _sampled(batch, cases.targets(data, histories, repeats), is_validation, random)
    if cases.are_steps and histories.impressions and batch.live and batch.live.activity.has_showings:
        page = first_stage.page(batch, histories.impressions.undecided)
        yield _sampled(page, cases.targets(data, histories, repeats=True), is_validation, random)


def _sampled(batch: Batch, targets: Sparse, is_validation: Array, random: np.random.Generator) -> _Block:
    """Every target among the candidates, and a sample of negatives that favours those with many votes."""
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
