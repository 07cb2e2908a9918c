"""From held-out slices to the examples on which the network is trained."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.live.timeline import Showings, Timeline
from alsoliked.data.splits.block_slices import BlockSlice
from alsoliked.data.splits.cases import Cases
from alsoliked.data.user_blocks import UserBlocks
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


class _Part(NamedTuple):
    """The examples from one batch of cases."""

    names: list[str]
    features: Array
    labels: Array
    offsets: Array
    lengths: Array
    is_validation: Array


class _Sampler:
    """Makes the examples of a block's cases.

    Args:
        seed: Seed of the sample of negatives.
        draw: The number of its first draw of negatives. Each later draw has the next number.
        first_stage: Fitted without the cases.
        judged: The users whose cases are for validation.
    """

    def __init__(self, seed: int, draw: int, first_stage: FirstStage, judged: Array) -> None:
        self._seed, self.draw, self._first_stage, self._judged = seed, draw, first_stage, judged

    def parts(self, cases: Cases, timeline: Timeline | None, showings: Showings) -> Iterator[_Part]:
        """The examples of `cases`. Along a `timeline`, each sees the live state of its own moment."""
        stage = self._first_stage
        if timeline is None or stage.live is None:
            yield from self._drawn(cases, None, "Collecting examples")
            return
        moments = timeline.replay(cases, stage.data, stage.live_counts, stage.live.activity.pace, showings)
        with task("Collecting examples", len(cases)) as advance:
            for places, histories in moments:
                yield from self._drawn(cases.take(places), histories)
                advance(len(places))

    def _drawn(self, cases: Cases, histories: Histories | None, label: str | None = None) -> list[_Part]:
        """The examples of some cases. Without `histories`, they are asked about at the cut-off."""
        stage, parts = self._first_stage, {}

        def job(start: int, stop: int) -> None:
            random = np.random.default_rng([self._seed, self.draw, start])
            own = cases.take(slice(start, stop))
            asked = own.histories(stage.data) if histories is None else histories.part(start, stop)
            parts[start] = list(_examples(stage, own, asked, np.isin(own.users, self._judged), random))

        run(job, even_ranges(len(cases), BATCH), label)
        self.draw += 1
        return [part for start in sorted(parts) for part in parts[start]]


class TrainingSet:
    """Collects examples slice by slice, and then trains networks on them.

    Args:
        seed: Seed of the sample of negatives, and of the training.
        caution: As in `fit_network`.
    """

    def __init__(self, seed: int, caution: float = 1.0) -> None:
        self._seed, self._caution, self._draws = seed, caution, 0
        self._parts: list[_Part] = []
        self._prepared: tuple[Examples, Scaling, Array] | None = None
        self.names: list[str] = []
        """The features, in the order in which the network takes them."""
        self.highest: dict[str, float] = {}
        """Each feature's largest value, once a network has been trained."""

    def add(
        self,
        blocks: UserBlocks,
        held_out: BlockSlice,
        first_stage: Callable[[], FirstStage],
        n_judged: int,
        timeline: Timeline | None,
        showings: Showings,
    ) -> None:
        """Add the examples of one slice. Each block makes those of its own cases.

        Args:
            blocks: The data.
            held_out: The slice.
            first_stage: Gives the first stage, fitted without the slice.
            n_judged: How many of its first cases are for validation. `train` can leave their users out.
            timeline: The slice's events, in a split by time.
            showings: Those of the data.
        """
        seed, first_draw = self._seed, self._draws

        def of_block(block: Interactions, number: int) -> Iterator[tuple[_Part, int]]:
            own = held_out(block, number)
            sampler = _Sampler(seed, first_draw, first_stage(), own.cases.users[:n_judged])
            for cases in filter(None, (own.cases, own.more_cases)):
                yield from ((part, sampler.draw) for part in sampler.parts(cases, timeline, showings))

        found = blocks.gathered(of_block)
        self._parts += [part for part, _ in found if len(part.labels)]
        self._draws = max((draw for _, draw in found), default=first_draw)

    def train(self, hidden: int, *, without_validation: bool = False) -> Network:
        """Train a network. With no examples it takes no features, and candidates go by their votes."""
        if self._prepared is None:
            if not self._parts:
                none = np.zeros(0, np.float32)
                return Network(none, none.reshape(0, 0), none, none)
            self._prepared = self._prepare()
        examples, scaling, is_validation = self._prepared
        lists = np.flatnonzero(~(is_validation & without_validation))
        return fit_network(examples, lists, scaling, hidden, self._seed, self._caution)

    def drop_group(self, group: str) -> None:
        """Take one group of features out of the examples, as if it had never been collected."""
        if self._prepared or self._parts:
            examples, scaling, is_validation = self._prepared or self._prepare()
            keep = np.array([not name.startswith(f"{group}:") for name in self.names])
            self.names = [name for name, is_kept in zip(self.names, keep, strict=True) if is_kept]
            examples = examples._replace(features=examples.features.compress(keep, axis=1))
            self._prepared = examples, Scaling(*(array[keep] for array in scaling)), is_validation

    def _prepare(self) -> tuple[Examples, Scaling, Array]:
        parts, self.names = self._parts, self._parts[0].names
        highest = np.max([part.features.max(axis=1) for part in parts], axis=0)
        self.highest = dict(zip(self.names, highest.tolist(), strict=True))
        scaling = Scaling.of([part.features for part in parts])
        labels, offsets, lengths, is_validation = map(np.concatenate, list(zip(*parts, strict=True))[2:])
        features, end = np.empty((len(labels), len(self.names)), np.float32), len(labels)
        while parts:  # each part is freed as soon as it is copied
            scaled = scaling.apply(parts.pop().features)
            features[end - len(scaled) : end], end = scaled, end - len(scaled)
        return Examples(starts(lengths), features, labels, offsets), scaling, is_validation


def _examples(
    first_stage: FirstStage,
    cases: Cases,
    histories: Histories,
    is_validation: Array,
    random: np.random.Generator,
) -> Iterator[_Part]:
    """The lists of candidates, and the pages that the users were looking at when they took their targets."""
    data, repeats = first_stage.data, first_stage.split.repeats
    batch = first_stage.batch(histories, seen=repeats)
    yield _sampled(batch, cases.targets(data, histories, repeats), is_validation, random)
    if cases.are_steps and histories.impressions and batch.live and batch.live.activity.has_showings:
        page = first_stage.page(batch, histories.impressions.undecided)
        yield _sampled(page, cases.targets(data, histories, repeats=True), is_validation, random)


def _sampled(batch: Batch, targets: Sparse, is_validation: Array, random: np.random.Generator) -> _Part:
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
    return _Part(
        names, features, labels[kept].astype(np.float32), offsets, lengths[is_used], is_validation[is_used]
    )
