"""An experiment: the arms of one placement, and which of them each user gets."""

import json
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from alsoliked.data.origin.ledger import digest
from alsoliked.errors import AlsoLikedError
from alsoliked.placements.placement import Placement, Settings
from alsoliked.placements.results.records import Metric


@dataclass(frozen=True)
class Experiment:
    """A comparison of some variants of a placement. The first arm is the control."""

    name: str
    metric: Metric
    is_interleaved: bool
    shares: Mapping[str, float]
    """The part of the users that each arm gets. They add up to 1."""
    overrides: Mapping[str, Settings]
    arms: Mapping[str, Placement]
    """The placement under each arm's `overrides`."""
    design: str
    """All that makes it this experiment and no other, as text."""
    id: str = ""
    started: float = 0.0
    ended: float | None = None

    @classmethod
    def parse(cls, settings: Settings) -> "Experiment | None":
        """Read the experiment in a placement's `settings`, whose names and types are right."""
        if (given := settings.get("experiment")) is None:
            return None
        overrides, arms = given["arms"], {}
        for arm, own in overrides.items():
            try:
                arms[arm] = Placement.parse({**settings, **own})
            except AlsoLikedError as error:
                raise AlsoLikedError(f"experiment.arms.{arm}.{error.template}") from None
        name, metric = given.get("name", "experiment"), given.get("metric", "orders")
        is_interleaved, shares = given.get("interleave", False), _shares(given.get("shares"), list(arms))
        # A change that all arms share, such as a new pin, leaves the comparison as it was.
        compared = sorted({"model"}.union(*overrides.values()) - {"shelf"})
        differences = [
            (arm, shares[arm], arms[arm].shelf, [own.get(key, settings.get(key)) for key in compared])
            for arm, own in overrides.items()
        ]
        design = json.dumps([name, metric, is_interleaved, compared, differences], sort_keys=True)
        return cls(name, metric, is_interleaved, shares, overrides, arms, design)

    def arm_for(self, user: str) -> str:
        """The arm that a hash of `user` draws, which is the same on every machine."""
        draw = digest(self.id, user) / 2**64 + 0.5
        return list(self.shares)[bisect_right(self._bounds, draw)]

    def toss(self, *subject: object) -> bool:
        """A fair coin that always falls the same way for the same `subject`."""
        return digest(self.id, *subject) < 0

    @cached_property
    def _bounds(self) -> list[float]:
        return list(accumulate(self.shares.values()))[:-1]


def _shares(given: Mapping[str, float] | list[float] | None, arms: list[str]) -> dict[str, float]:
    """Each arm's part of the users, from weights by name or in the order of the arms."""
    if given is None:
        given = [1.0] * len(arms)
    if len(given) != len(arms) or (isinstance(given, Mapping) and set(given) != set(arms)):
        raise AlsoLikedError(f"experiment.shares must have one number for each arm: {', '.join(arms)}")
    weights = [given[arm] for arm in arms] if isinstance(given, Mapping) else given
    return {arm: round(weight / sum(weights), 12) for arm, weight in zip(arms, weights, strict=True)}
