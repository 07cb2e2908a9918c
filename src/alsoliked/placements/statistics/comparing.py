"""Compares the arms of an experiment with its control, and names the winner if there is one."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from alsoliked.kernels.runtime.jit import Array
from alsoliked.placements.results.records import Lift
from alsoliked.placements.statistics.estimates import Estimate, Sums, estimate_apart, estimate_paired
from alsoliked.placements.statistics.sequences import growth_to_tell_apart, lift_of
from alsoliked.placements.statistics.split import Split

ERROR_RATE = 0.05
"""The share of experiments in which any arm's interval may ever miss its true lift."""
LEAST_TO_FORESEE = 10
"""With fewer users who have an outcome, no guess is made at the time to a verdict."""


class Sample(NamedTuple):
    """The users of one arm. Those who are not in the arrays have 0 in both.

    Attributes:
        size: The number of users.
        outcomes: Each user's clicks, orders or revenue since their first list.
        earlier: Each user's spend before it.
    """

    size: int
    outcomes: Array
    earlier: Array


class Comparison(NamedTuple):
    """How the arms of an experiment stand.

    Attributes:
        winner: The best of the arms that beat the control, or the control if it beats all others.
            There is none while the split is off.
        lifts: Each arm's lift, the control first. None for the control, and where there is too little data.
        estimates: What the lifts of the arms other than the control were made from.
        split: The users of each arm. None if the arms were interleaved.
        rivals: The other arms that a winner which is not the control cannot be told from.
    """

    winner: str | None
    lifts: dict[str, Lift | None]
    estimates: dict[str, Estimate | None]
    split: Split | None
    rivals: tuple[str, ...] = ()

    @property
    def control(self) -> str:
        return next(iter(self.lifts))

    def growth_to_verdict(self) -> float | None:
        """How many times as many users would give a winner, if every mean stayed as it is.

        It is infinite if no number would, and None while there is too little data to say.
        """
        estimates = [
            each for each in self.estimates.values() if each and each.information >= LEAST_TO_FORESEE
        ]
        error_rate = _error_rate_of_each(self.estimates)
        if ahead := [each for each in estimates if each.arm > each.control]:
            return min(growth_to_tell_apart(each, error_rate) for each in ahead)
        if len(estimates) < len(self.estimates):
            return None
        return max(growth_to_tell_apart(each, error_rate) for each in estimates)


def compare_arms(samples: Mapping[str, Sample], shares: Mapping[str, float]) -> Comparison:
    """Compares arms that have users of their own. The first is the control, and the shares sum to 1."""
    earlier = _in_one_unit(*(sample.earlier for sample in samples.values()))
    outcomes = _in_one_unit(*(sample.outcomes for sample in samples.values()))
    sums = {
        name: Sums.of(int(samples[name].size), int(np.count_nonzero(y)), x, y)
        for name, x, y in zip(samples, earlier, outcomes, strict=True)
    }
    return compare_sums(sums, shares)


def compare_interleaved(names: tuple[str, str], size: int, first: Array, second: Array) -> Comparison:
    """Compares two arms that each of `size` users saw within the same lists. The first is the control.

    The arrays have what followed from each user's clicks on that arm's items, and may leave out the users
    who have 0 in both.
    """
    first, second = _in_one_unit(first, second)
    active = int(np.count_nonzero((first != 0) | (second != 0)))
    return _compare(names[0], {names[1]: estimate_paired(Sums.of(int(size), active, first, second))}, None)


def compare_sums(sums: Mapping[str, Sums], shares: Mapping[str, float]) -> Comparison:
    """`compare_arms`, from each arm's sums of earlier spend (`x`) and outcomes (`y`)."""
    control, *others = sums
    estimates = {name: estimate_apart(sums[control], sums[name]) for name in others}
    comparison = _compare(control, estimates, Split({name: sums[name].size for name in sums}, shares))
    winner = comparison.winner
    if winner is None or winner == control:
        return comparison

    def is_beaten(name: str) -> bool:
        estimate = estimate_apart(sums[name], sums[winner])
        lift = lift_of(estimate, _error_rate_of_each(estimates)) if estimate else None
        return lift is not None and lift["low"] > 0

    return comparison._replace(
        rivals=tuple(name for name in others if name != winner and not is_beaten(name))
    )


def _compare(control: str, estimates: dict[str, Estimate | None], split: Split | None) -> Comparison:
    error_rate = _error_rate_of_each(estimates)
    lifts = {name: lift_of(each, error_rate) if each else None for name, each in estimates.items()}
    better = {name: lift["estimate"] for name, lift in lifts.items() if lift and lift["low"] > 0}
    winner = None
    if better:
        winner = max(better, key=better.__getitem__)
    elif all(lift and lift["high"] is not None and lift["high"] < 0 for lift in lifts.values()):
        winner = control
    if winner is not None and split and split.is_off():
        winner = None
    return Comparison(winner, {control: None} | lifts, estimates, split)


def _error_rate_of_each(estimates: Mapping[str, Estimate | None]) -> float:
    """The comparisons with the control share the error rate equally (Bonferroni's rule)."""
    return ERROR_RATE / len(estimates)


def _in_one_unit(*arrays: Array) -> list[Array]:
    """The arrays as shares of their largest value, so that no square overflows. Lifts have no unit."""
    largest = max(float(np.abs(array).max(initial=0)) for array in arrays)
    return [np.asarray(array, np.float64) / (largest or 1) for array in arrays]
