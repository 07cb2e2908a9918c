"""Working out which split a two-stage model is trained for."""

from dataclasses import replace

import numpy as np

from alsoliked.algorithms.shared.half_lives import nearest_half_life
from alsoliked.data.interactions import Interactions
from alsoliked.data.pace import pace
from alsoliked.data.splits.by_time import ByTime
from alsoliked.data.splits.choosing import choose_split
from alsoliked.data.splits.split import Split
from alsoliked.errors import AlsoLikedError

_PERIODS_IN_DATA = 40  # where the split has no period of its own
_PERIODS_FOR_PACE = 5


def choose_training_split(
    data: Interactions, kind: str | None, period: str | None, include_seen: bool, visits: bool | None = None
) -> Split:
    """The split that `evaluate` would take, with a period in which to measure recency if there are times.

    Args:
        data: The training data.
        kind: One of TRAINING_KINDS, or None for the one that suits the data.
        period: The length of a period, or None for one that suits the data.
        include_seen: Whether lists may hold items that the user has had.
        visits: Whether the users are visits, or None to tell that from the data.
    """
    if kind == "next" and not data.has_order:
        raise AlsoLikedError(
            "--split=next needs the order of the interactions; name their times with --time-col, "
            "or give --ordered"
        )
    test_period = period if kind in (None, "time", "replay") else None
    split = choose_split(data, kind, test_period=test_period, include_seen=include_seen)
    period = split.period or period
    if period is None and data.is_timed and data.times is not None and split.kind != "random":
        covered = np.nanquantile(data.clock.age(data.times[:: 1 + len(data) // 100_000]), 0.95)
        period = nearest_half_life(float(covered) / _PERIODS_IN_DATA)
    if visits is not None and split.kind == "next":
        split = replace(split, visits=visits)
    return replace(split, period=period)


def choose_pace(data: Interactions, split: Split) -> str | None:
    """The unit of the live state's half-lives: the split's period, or less if items pass more quickly.

    It is None unless the split is by time, since only there do the examples stand in order of time.
    """
    if not isinstance(split, ByTime):
        return None
    assert data.times is not None and split.period_seconds is not None
    is_recent = data.times > split.edges(data, _PERIODS_FOR_PACE)[0]
    items, times = data.indices[is_recent], data.times[is_recent]
    # Times that are only dates cannot show that anything passes within hours.
    steps = np.diff(np.unique(times))
    resolution = float(np.median(steps)) if len(steps) else np.inf
    # An item's life is about three times as long as it takes to get the middle half of its events.
    life = 3 * max(pace(items, times), resolution)
    return nearest_half_life(life) if life < split.period_seconds / 2 else split.period
