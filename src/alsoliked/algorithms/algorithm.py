"""What every algorithm declares, and the parameters that the rankers share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from alsoliked.algorithms.parameters import Parameters, choice, span
from alsoliked.algorithms.scorers.base import Scorer, State
from alsoliked.algorithms.weighting import Weighting
from alsoliked.data import durations
from alsoliked.data.interactions import Interactions
from alsoliked.errors import AlsoLikedError

_HALF_LIVES = ("1h", "3h", "8h", "1d", "3d", "7d", "14d", "30d", "60d", "120d", "1y", "3y", "10y")


@dataclass(frozen=True, kw_only=True)
class Algorithm(Parameters, ABC):
    """The first line of a subclass's docstring is its entry in `alsoliked algorithms`."""

    can_predict: ClassVar[bool] = False
    needs_ratings: ClassVar[bool] = False

    def resolved(self, data: Interactions) -> Self:
        """These parameters, checked against the data, with each `auto` that depends on it worked out."""
        if self.needs_ratings and data.scale is None:
            raise AlsoLikedError(
                f"{self.name} needs ratings, and the data is implicit feedback; use ials or auto, "
                "or read it with --feedback=ratings"
            )
        return self

    def learn(self, data: Interactions) -> State:
        """The fit. Nothing, for a method that works from the data itself."""
        return {}

    @abstractmethod
    def scorer(self, state: State, data: Interactions) -> Scorer:
        """Cheap to call. After an update, `data` may hold more users and items than `state` knows."""

    @classmethod
    def search_space(cls, data: Interactions) -> dict[str, tuple[Any, ...]]:
        """The values that `auto` may try for each parameter, in order."""
        return {name: parameter.tune for name, parameter, _ in cls.declared() if parameter.tune}

    def usual_value(self, name: str, data: Interactions) -> Any:
        """What a parameter that is `auto` comes to, for lists."""
        return getattr(self.resolved(data), name)

    @property
    def predicts_ratings(self) -> bool:
        return self.can_predict

    @property
    def fallback_half_life(self) -> str | None:
        return None


@dataclass(frozen=True, kw_only=True)
class Ageing(Algorithm):
    half_life: str | None = span(
        "An interaction of this age counts half, in the fit, the history and the fallback."
    )

    def resolved(self, data: Interactions) -> Self:
        if self.half_life is not None and data.latest is None:
            raise AlsoLikedError(f"{self.name}: half_life needs times; name their column with --time-col")
        return super().resolved(data)

    @classmethod
    def search_space(cls, data: Interactions) -> dict[str, tuple[Any, ...]]:
        if data.times is None or data.latest is None or not data.is_timed:
            return super().search_space(data)
        covered = data.latest - float(np.nanmin(data.times))
        spans = [each for each in _HALF_LIVES if covered / 200 <= durations.seconds(each, "") <= covered / 2]
        return super().search_space(data) | {"half_life": (*spans, None)}

    @property
    def fallback_half_life(self) -> str | None:
        return self.half_life


@dataclass(frozen=True, kw_only=True)
class Weighted(Ageing):
    weighting: str = choice(
        "auto",
        "A value counts as 1, as log2(1 + value), as itself, or (signed) 0 at a dislike and 1 at a like.",
        "binary",
        "log",
        "raw",
        "signed",
    )

    def resolved(self, data: Interactions) -> Self:
        if self.weighting == "signed" and data.scale is None:
            raise AlsoLikedError(f"{self.name}: weighting=signed needs ratings; use binary, log or raw")
        checked = super().resolved(data)
        return replace(checked, weighting=self.usual_weighting(data)) if self.weighting == "auto" else checked

    @classmethod
    def search_space(cls, data: Interactions) -> dict[str, tuple[Any, ...]]:
        # Ratings stay signed, or dislikes would promote their neighbours; raw counts let one binge rule.
        varied = data.scale is None and len(data) and data.values.min() < data.values.max()
        return ({"weighting": ("binary", "log")} if varied else {}) | super().search_space(data)

    def usual_weighting(self, data: Interactions) -> str:
        return "signed" if data.scale else "binary"

    def weights_for(self, data: Interactions) -> Weighting:
        return Weighting.of(self.weighting, self.half_life, data)


def check_state(condition: object) -> None:
    """Refuse a state that would send a kernel out of bounds. Only a file from elsewhere can hold one."""
    if not condition:
        raise AlsoLikedError("its arrays do not fit together")
