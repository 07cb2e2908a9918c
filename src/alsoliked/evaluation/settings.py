"""The options of one evaluation, checked."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from alsoliked.data.interactions import Interactions
from alsoliked.errors import AlsoLikedError, whole_number
from alsoliked.ranking.filters import Filters, one_or_many

Metric = Callable[[list[Any], set[Any]], float | None]
"""Scores one user's list, from its item ids (best first) and the ids of the user's relevant items."""

_LONGEST_LIST = 10**9
_MOST_LENGTHS = 20


@dataclass(frozen=True)
class Settings:
    lengths: tuple[int, ...]
    """The list lengths to measure at."""
    liked_at: float | None
    """The lowest held-out value that is relevant. None makes every held-out item relevant."""
    filters: Filters
    max_users: int
    """The most lists for one fold."""
    seed: int
    metrics: Mapping[str, Metric]
    """The caller's own metrics, by name."""
    real_examples: bool
    """Whether the report's example lists are for real users, and not for made-up ones."""

    @property
    def n(self) -> int:
        """The length that decides the order of the results and the verdict."""
        return self.lengths[0]


def list_lengths(n: int | Iterable[int]) -> tuple[int, ...]:
    """The distinct lengths in `n`, in the order given."""
    lengths = dict.fromkeys(min(whole_number("n", each, 1), _LONGEST_LIST) for each in one_or_many(n))
    if not 0 < len(lengths) <= _MOST_LENGTHS:
        raise AlsoLikedError(f"n takes from 1 to {_MOST_LENGTHS} list lengths, not {len(lengths):,}")
    return tuple(lengths)


def named_metrics(
    metrics: Metric | Iterable[Metric] | Mapping[str, Metric] | None, taken: Iterable[str]
) -> dict[str, Metric]:
    """`metrics` by name. A function that is given alone goes by its own name, which must not be `taken`."""
    if isinstance(metrics, Mapping):
        pairs = [(str(name), function) for name, function in metrics.items()]
    else:
        functions = [] if metrics is None else one_or_many(metrics)
        pairs = [(getattr(each, "__name__", "metric").strip("<>"), each) for each in functions]
    named: dict[str, Metric] = {}
    for name, function in pairs:
        if not callable(function):
            raise AlsoLikedError(
                f"a metric must be a function of (recommended, relevant), not {function!r}; "
                "the built-in metrics are always reported"
            )
        if name in {*taken, *named} or "@" in name:
            raise AlsoLikedError(
                f"a metric cannot be called {name!r}; give it another name with metrics={{name: function}}"
            )
        named[name] = function
    return named


def relevance_threshold(liked_at: object, data: Interactions) -> float | None:
    """`liked_at` as a number, or by default the lowest like on the scale of `data`."""
    if liked_at is None:
        return data.scale.liked_at if data.scale else None
    if isinstance(liked_at, bool) or not isinstance(liked_at, Real) or not math.isfinite(liked_at):
        raise AlsoLikedError(f"liked_at must be a number, not {liked_at!r}")
    if data.scale and float(liked_at) > data.scale.high:
        raise AlsoLikedError(f"no rating from {data.scale} reaches --liked-at={float(liked_at):g}; lower it")
    return float(liked_at)
