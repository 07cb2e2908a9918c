"""`Split`: a strategy for holding data out."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from alsoliked.data import durations
from alsoliked.data.interactions import Interactions
from alsoliked.data.splits.cases import Cases, Slice, cases_per_user
from alsoliked.data.splits.folds import Fold
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array

TEST_SHARE = 0.2
SLICE_SHARE = 0.08
"""About how much of the events one slice holds out, where the strategy leaves a choice."""
MOST_SLICES = 16
_MOST_FITTED_PAIRS = 6_000_000  # over all slices, each of which costs a fit of the first stage

EventMasks = Iterator[tuple[Array, Array]]
"""For each slice, which of `data.events` are for training, and which are held out. Any others come later."""


@dataclass(frozen=True, kw_only=True)
class Split(ABC):
    """A strategy for holding data out, which stands for a task such as predicting each user's next item.

    A split holds no data. It divides any `Interactions` for either of two purposes:

    - `folds` is for testing, as `evaluate` and `retrain` do. A fold's training side is built as if its rows
      had been read alone, so not even the numbering of the items gives the test side away.
    - `slices` is for learning, as the second stage and `auto` do. A slice holds out a smaller share, so that
      a model fitted without it is nearly the final one. Users and items keep their numbers, which makes
      slices cheap enough to take many.
    """

    kind: ClassVar[str]
    """The strategy's name, as `--split` takes it."""
    period: str | None = None
    """The task's time scale, such as "7d". A split by time holds out periods of this length, and a two-stage
    model measures recency and trends in it under any split."""
    repeats: bool = False
    """Whether an item that the user already has can be a target."""
    visits: bool = False
    """Whether each user is one short visit, so that live lists will be for other users than the data's."""
    why: str = ""
    """A sentence on why this strategy was chosen. It is empty if the caller asked for it."""

    @abstractmethod
    def __str__(self) -> str:
        """What `folds` holds out, in words."""

    @abstractmethod
    def _folds(self, data: Interactions, seed: int) -> Iterator[Fold]:
        """`folds`, for data that meets the strategy's needs."""

    def unmet_need(self, data: Interactions) -> str | None:
        """What the strategy needs and `data` lacks, in words, or None if it can be split."""
        return None

    def check(self, data: Interactions) -> None:
        """Raise an error if `data` cannot be split in this way."""
        if problem := self.unmet_need(data):
            raise AlsoLikedError(f"--split={self.kind} {problem}")

    def folds(self, data: Interactions, seed: int = 0) -> Iterator[Fold]:
        """Pairs of a training and a test side. They are made one at a time, to save memory.

        Args:
            data: The interactions to split.
            seed: Seed of whatever is drawn at random.
        """
        self.check(data)
        return self._folds(data, seed)

    def slices(self, data: Interactions, lists: int, seed: int = 0, most: int | None = None) -> list[Slice]:
        """Held-out cases to learn from, the most recent slice first. The cold-start splits have none.

        Args:
            data: The training data.
            lists: About how many cases are wanted, over all slices.
            seed: Seed of whatever is drawn at random.
            most: Where `data` is one block among others, how many slices the whole can afford.
        """
        random, most = np.random.default_rng(seed), most or most_slices(len(data))
        found = []
        for place, (in_training, held) in enumerate(self._event_masks(data, random)):
            if len(cases := cases_per_user(data.events, in_training, held, lists, random)):
                found.append(Slice(place, in_training, cases))
            if len(found) == most or sum(len(each.cases) for each in found) >= lists:
                break
        return found

    def slice_without_cases(self, data: Interactions, place: int) -> Slice:
        """A block's part of a slice whose cases all come from other blocks."""
        return Slice(place, np.ones(len(data.events), np.bool_), Cases.none(data.events))

    def describe_slices(self) -> str:
        """What `slices` holds out, in words."""
        return str(self)

    def _event_masks(self, data: Interactions, random: np.random.Generator) -> EventMasks:
        """The divisions from which `slices` makes one case for each user."""
        return iter(())

    @property
    def period_seconds(self) -> float | None:
        """The length of `period`."""
        return None if self.period is None else durations.seconds(self.period, "period")


def most_slices(n_pairs: int) -> int:
    """How many slices of this many pairs are affordable, given that each costs a fit."""
    return max(1, min(MOST_SLICES, _MOST_FITTED_PAIRS // max(1, n_pairs)))


def missing_times(data: Interactions) -> str | None:
    """The `unmet_need` of a strategy that goes by times."""
    if data.latest is None:
        return "needs times, and the data has none; name them with --time-col, or use --split=random"
    return None
