"""Holding out the last period, to be replayed event by event as a server would get it."""

from dataclasses import dataclass

import numpy as np

from alsoliked.data.interactions import Interactions
from alsoliked.data.splits.by_time import ByTime, usual_periods
from alsoliked.data.splits.cases import Slice

_DAY = 86_400
_ENOUGH_EVENTS = 200  # pairs in the period
_TAKEN_UP = 3  # people, from which a new item is more than a stray id
_FAST = 0.2  # the share of a period's pairs that are on new items, from which a frozen model is no guide


@dataclass(frozen=True, kw_only=True)
class Replay(ByTime):
    """Each list is asked for just before a user's next step, and knows of every event up to then."""

    kind = "replay"

    def __str__(self) -> str:
        return f"{super().__str__()}, replayed event by event"

    def describe_slices(self) -> str:
        return f"{super().describe_slices()}, replayed event by event,"

    def slices(self, data: Interactions, lists: int, seed: int = 0) -> list[Slice]:
        return self._slices(data, lists, seed, steps_first=True)


def usual_replay(data: Interactions, folds: int = 1) -> Replay | None:
    """The replay of the shortest usual period that has enough events. That is a day or more, if possible."""
    assert data.times is not None
    times = data.times
    fitting = [
        Replay(period=split.period, n_folds=folds)
        for split in usual_periods(data, times, folds)
        if np.count_nonzero(times > split.edges(data, 1)[0]) >= min(_ENOUGH_EVENTS, len(data) / 20)
    ]
    # A model is seldom fitted more often than every night.
    return next(
        (each for each in fitting if (each.period_seconds or 0) >= _DAY), fitting[-1] if fitting else None
    )


def has_fast_turnover(data: Interactions, split: ByTime) -> bool:
    """Whether much of what people took in the last period did not yet exist at its start."""
    assert data.times is not None
    is_late = data.times > split.edges(data, 1)[0]
    late = np.bincount(data.indices[is_late], minlength=data.n_items)
    is_new = (late == data.item_counts) & (late >= _TAKEN_UP)
    if data.has_repeats and data.events.times is not None:  # a pair has only its latest time
        is_new[data.events.items[~(data.events.times > split.edges(data, 1)[0])]] = False
    return bool(late[is_new].sum() >= _FAST * max(1, late.sum()))
