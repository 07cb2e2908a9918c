"""Telling when a model is stale: so much has happened since its fit that it should be trained again.

The rule goes by the data alone, and never by the machine's clock. It counts interactions and not days, so a
few test events cannot set it off, however late they are dated.
"""

from typing import NamedTuple

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.data.clock import Clock
from alsoliked.data.interactions import Interactions
from alsoliked.data.item_side import ItemSide

_RECENT = 180 * 86_400  # seconds; older history is left out, or years of it would hide a missed season
_STALE_SHARE = 0.15  # at a steady rate, that is four weeks after a fit on half a year or more
_FEWEST = 50  # interactions; fewer are strays, even beside a tiny fit


class FitRecord(NamedTuple):
    """How much data a fit saw, and where it ended. An interaction here is a distinct user-item pair."""

    n_interactions: int
    n_recent: int
    """The interactions of the data's last half year, and any that have no time."""
    end: float | None
    """The time at which the data ended, or None if it had no times."""
    n_at_end: int
    """The interactions from the day of `end` on, which a clock cannot tell from later ones of that day."""

    @classmethod
    def of(cls, data: Interactions) -> "FitRecord":
        """The record of a fit on all of `data`."""
        clock, total = data.clock, int(data.fitted_counts.sum())
        n_old = int(clock.counts[clock.age(clock.last_times) > _RECENT].sum())
        return cls(total, total - n_old, clock.end, _count_from(clock.end, clock))

    def count_since(self, n_interactions: int, clock: Clock) -> int:
        """How many interactions came after the fit, in data that now has `n_interactions` and `clock`.

        Growth misses repeat purchases, and times miss rows that are undated or backdated, so this takes
        whichever count is greater.
        """
        return max(n_interactions - self.n_interactions, _count_from(self.end, clock) - self.n_at_end)


def stale_notice(algorithm: Algorithm, data: Interactions, fit: FitRecord, n_since: int) -> str | None:
    """A sentence that says that the model is stale and what to do, or None if it is not stale.

    Args:
        algorithm: The model's algorithm.
        data: The model's data.
        fit: What its fit saw.
        n_since: How many interactions have come since, as `FitRecord.count_since` gives it.
    """
    if not algorithm.needs_retraining or n_since < max(_FEWEST, _STALE_SHARE * fit.n_recent):
        return None
    command = "alsoliked spark train" if isinstance(data, ItemSide) else "alsoliked retrain"
    return (
        f"The model is out of date: {n_since:,} {'ratings' if data.scale else 'interactions'} have come in "
        f"since it was last trained, so its recommendations may be getting worse. Run `{command}`."
    )


def _count_from(time: float | None, clock: Clock) -> int:
    """The number of interactions on the day of `time` and later."""
    return 0 if time is None else int(clock.counts[clock.last_times >= time].sum())
