"""Which algorithms are compared: those that were named or a usual set, and the baselines."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.buy_again import BuyAgain
from alsoliked.algorithms.popular import Popular
from alsoliked.data import durations
from alsoliked.data.interactions import Interactions
from alsoliked.evaluation.split_plans import Plan
from alsoliked.model.fitting import Spec, Tuner, parse_spec
from alsoliked.model.model import Model

_HALF_LIVES = ("1h", "6h", "1d", "3d", "7d", "14d", "30d", "60d", "90d", "180d", "1y", "2y", "5y")
_EASE_ITEMS = 5_000  # its time grows with the cube of this
_SMALL = 2_000_000  # interactions


@dataclass(frozen=True)
class Entry:
    label: str
    """The SPEC as the user gave it, or the name of a saved model."""
    algorithm: Algorithm | Tuner | Model
    is_named: bool
    """Whether the user asked for it."""

    @property
    def is_baseline(self) -> bool:
        return isinstance(self.algorithm, Popular | BuyAgain)


def named_entries(algorithms: Spec | Iterable[Spec] | None, seed: int | None) -> list[Entry]:
    """An entry for each of `algorithms`, with `seed` wherever one is taken."""
    if algorithms is None:
        return []
    specs = (
        algorithms if isinstance(algorithms, Iterable) and not isinstance(algorithms, str) else [algorithms]
    )
    labels = {spec if isinstance(spec, str) else parse_spec(spec).spec(): spec for spec in specs}
    return [Entry(label, parse_spec(spec, seed), True) for label, spec in labels.items()]


def with_defaults(
    entries: list[Entry], train: Interactions, plan: Plan | None, include_seen: bool, seed: int | None
) -> list[Entry]:
    """The baselines, then `entries` or else the usual set. Only a training side has a say in either."""
    specs, test_period = ["popular"], plan.test_period if plan else None
    if train.is_timed:
        specs.append(f"popular:half_life={test_period or _half_life(_recent_span(train))}")
    if include_seen:
        specs.append("buy-again")
    if not entries:
        specs += _usual(train, test_period)
    added = [Entry(spec, parse_spec(spec, seed), False) for spec in specs]
    return [new for new in added if all(new.algorithm != old.algorithm for old in entries)] + entries


def _usual(train: Interactions, test_period: str | None) -> list[str]:
    is_small = len(train) <= _SMALL
    specs = ["item-knn", "rp3beta", "ials"]
    if is_small and train.n_users <= 20_000:
        specs.append("user-knn")
    if train.n_items <= _EASE_ITEMS:
        specs.append("ease")
    elif train.item_counts[:_EASE_ITEMS].sum() >= len(train) / 2:
        specs.append(f"ease:max_items={_EASE_ITEMS}")
    if test_period and train.is_timed:
        # A method without decay would meet the recent bestsellers on unequal terms.
        half_life = _half_life(4 * durations.seconds(test_period, "test_period"))
        specs.append(f"{'ease' if 'ease' in specs else 'rp3beta'}:half_life={half_life}")
    if train.scale:
        specs += ["bias", "als", "bayes-mf"] if is_small else ["bias", "als"]
    return specs


def _recent_span(train: Interactions) -> float:
    """A tenth of the time that the later half of the interactions took."""
    assert train.times is not None and train.latest is not None
    return (train.latest - float(np.nanmedian(train.times))) / 10


def _half_life(seconds: float) -> str:
    return min(_HALF_LIVES, key=lambda span: abs(math.log(durations.seconds(span, "") / max(seconds, 1))))
