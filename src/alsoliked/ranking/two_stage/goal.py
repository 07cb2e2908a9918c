"""What a model is asked to foresee."""

from dataclasses import dataclass

import numpy as np

from alsoliked.algorithms.shared.half_lives import nearest_half_life
from alsoliked.data import durations
from alsoliked.data.interactions import Interactions
from alsoliked.data.splits.plans import are_visits, choose_plan
from alsoliked.errors import AlsoLikedError, unknown

SPLITS = ("next", "time", "last", "random")
_PERIODS_IN_DATA = 40  # where the split has no period of its own


@dataclass(frozen=True)
class Goal:
    """The job that held-out data is made to resemble."""

    split: str
    """next: the next item or basket. time: the next period. last: each user's later items. random: any."""
    period: str | None
    """The length of a period, which is also the unit of recency and trend. None without times."""
    repeats: bool
    """Whether an item that the user has already had may be the right answer."""
    visits: bool = False
    """Under `next`, whether each user is one short visit, so that later lists are for other users."""

    @classmethod
    def of(
        cls,
        data: Interactions,
        split: str | None,
        period: str | None,
        include_seen: bool,
        visits: bool | None = None,
    ) -> "Goal":
        """The goal that was asked for, completed as `evaluate` would complete it.

        Args:
            data: The training data.
            split: One of SPLITS, or None for the one that suits the data.
            period: The length of a period, or None for one that suits the data.
            include_seen: Whether lists may hold items that the user has had.
            visits: Whether the users are visits, or None to tell that from the data.
        """
        if split is not None and (split := str(split).strip().lower()) not in SPLITS:
            raise unknown("split to train for", split, SPLITS)
        if split == "next" and not data.has_order:
            raise AlsoLikedError(
                "--split=next needs the order of the interactions; name their times with --time-col, "
                "or give --ordered"
            )
        test_period = period if split in (None, "time") else None
        plan = choose_plan(data, split, test_period=test_period, include_seen=include_seen)
        period = plan.test_period or period
        if period is None and data.is_timed and data.times is not None and plan.kind != "random":
            covered = np.nanquantile(data.clock.age(data.times[:: 1 + len(data) // 100_000]), 0.95)
            period = nearest_half_life(float(covered) / _PERIODS_IN_DATA)
        repeats = include_seen and data.has_repeats and plan.kind != "random"
        visits = plan.kind == "next" and (are_visits(data) if visits is None else visits)
        return cls(plan.kind, period, repeats, visits)

    @property
    def is_about_regulars(self) -> bool:
        """Whether the best answers are mostly what the user keeps buying, so that taste adds little."""
        return self.repeats and self.split == "time"

    @property
    def seconds(self) -> float | None:
        """The length of `period`."""
        return None if self.period is None else durations.seconds(self.period, "period")
