"""Holding out the last periods of the data, and choosing how long a period is."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import pairwise

import numpy as np
import polars as pl

from alsoliked.data import durations
from alsoliked.data.building import build_table
from alsoliked.data.impressions import shown_until
from alsoliked.data.interactions import Interactions
from alsoliked.data.splits.cases import NEWCOMER_SHARE, Cases, Slice, cases_per_step, cases_per_user
from alsoliked.data.splits.folds import Fold, is_liked, pairs_with_ids, training_side
from alsoliked.data.splits.split import MOST_SLICES, EventMasks, Split, missing_times, most_slices
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array

_PERIODS = ("1h", "6h", "1d", "3d", "7d", "14d", "30d", "90d", "180d", "1y", "2y")

_STEPS_AMONG_REPEATS, _SLICES_AMONG_REPEATS = 0.05, 1.5  # as multiples of the usual
_WHOLE_SLICES, _HIDDEN_SHARE = 3, 0.1


@dataclass(frozen=True, kw_only=True)
class ByTime(Split):
    """Holds out each of the last periods in turn, and trains on everything before it."""

    kind = "time"
    n_folds: int = 1

    def __str__(self) -> str:
        each = f"each of the last {self.n_folds} periods of" if self.n_folds > 1 else "the last"
        return f"{each} {self.period}"

    def describe_slices(self) -> str:
        return f"the last periods of {self.period}"

    def unmet_need(self, data: Interactions) -> str | None:
        return missing_times(data)

    def edges(self, data: Interactions, n_periods: int) -> Array:
        """The cut-offs of the last periods, oldest first, then infinity. A row at a cut-off is before it."""
        assert data.latest is not None and self.period_seconds is not None
        return np.append(data.latest - self.period_seconds * np.arange(n_periods, 0, -1), np.inf)

    def _folds(self, data: Interactions, seed: int) -> Iterator[Fold]:
        for cut_off, end in pairwise(self.edges(data, self.n_folds)):
            yield self._fold(data, cut_off, end)

    def _fold(self, data: Interactions, cut_off: float, end: float) -> Fold:
        moment = str(np.datetime64(int(cut_off // 60), "m")).replace("T", " ")
        label = f"after {moment.removesuffix(' 00:00')}"
        # Rows are divided before they are added up, so that a later repeat or return stays in the future.
        table = data.event_table()
        in_training, held = _sides(table.rows.times, cut_off, end)
        train = training_side(data, table.where(in_training))
        train = replace(train, impressions=shown_until(data.impressions, cut_off))
        if data.log is None:  # each row is a pair, so there is nothing to add up
            return Fold(train, pairs_with_ids(data, held), label)
        test = build_table(table.where(held & (table.rows.users >= 0)), data.feedback)
        return Fold.of(train, test, label, repeats=self.repeats)

    def slices(self, data: Interactions, lists: int, seed: int = 0, most: int | None = None) -> list[Slice]:
        return self._slices(data, lists, seed, most, steps_first=False)

    def slice_without_cases(self, data: Interactions, place: int) -> Slice:
        in_training, held = _sides(data.events.times, *self.edges(data, place + 1)[:2])
        return Slice(place, in_training, Cases.none(data.events), held)

    def _slices(
        self, data: Interactions, lists: int, seed: int, most: int | None, *, steps_first: bool
    ) -> list[Slice]:
        """Each has cases of two sorts, since lists are asked for in two ways.

        A mailing's list is made at the cut-off, and should foresee the whole period. A page's list is made
        just before a step, and should foresee that step. The sort that comes first is the one to be judged.

        The earlier slices hide some items from their training side, so that those appear at the cut-off as
        new ones do. A model then learns how to place a new item, even if the data has had none.
        Blocks hide nothing, since each would hide other items than the next.
        """
        random, events, is_asked = np.random.default_rng(seed), data.events, _is_in_step_with_target(data)
        found: list[Slice] = []
        share, n_slices = 1.0, most or most_slices(len(data))
        if self.repeats and not steps_first:  # one basket is a poor guide to what a week's shopping holds
            share, n_slices = _STEPS_AMONG_REPEATS, int(_SLICES_AMONG_REPEATS * n_slices)
        for place, (in_training, held) in enumerate(self._event_masks(data, random)):
            if most is None and len(found) >= _WHOLE_SLICES:
                in_training &= (random.random(data.n_items) >= _HIDDEN_SHARE)[events.items]
            at_cut_off = cases_per_user(events, in_training, held, lists, random)
            steps = cases_per_step(events, held & is_asked, NEWCOMER_SHARE, random)
            first, second = (steps, at_cut_off) if steps_first else (at_cut_off, steps)
            if len(first := _sample(first, lists, random)):
                found.append(
                    Slice(place, in_training, first, held, _sample(second, int(share * len(first)), random))
                )
            if len(found) == n_slices or sum(len(each.cases) for each in found) >= lists:
                break
        return found

    def _event_masks(self, data: Interactions, random: np.random.Generator) -> EventMasks:
        """The last period, and then earlier ones for as long as half of the events are left to train on."""
        for end, cut_off in pairwise(self.edges(data, MOST_SLICES)[::-1]):
            in_training, held = _sides(data.events.times, cut_off, end)
            if end == np.inf or in_training.mean() >= 0.5:
                yield in_training, held


def _is_in_step_with_target(data: Interactions) -> Array:
    """Mark the events of the steps that have a liked goal."""
    events = data.events
    step_of = events.starts_step().cumsum() - 1
    return np.isin(step_of, step_of[events.are_goals() & is_liked(events.values, data)], kind="table")


def _sample(cases: Cases, most: int, random: np.random.Generator) -> Cases:
    """At most `most` of `cases`, in their order."""
    return cases if len(cases) <= most else cases.take(np.sort(random.permutation(len(cases))[:most]))


def _sides(times: Array | None, cut_off: float, end: float) -> tuple[Array, Array]:
    """Which rows are for training, and which are held out. A row with no time is for training."""
    assert times is not None
    is_later = times > cut_off
    return ~is_later, is_later & (times <= end)


def with_period(data: Interactions, period: str | timedelta, folds: int, *, may_be_fewer: bool) -> ByTime:
    """The split with the period that the caller asked for.

    Args:
        data: Interactions with times.
        period: The length of each period.
        folds: The number of periods.
        may_be_fewer: Whether to drop the periods that would leave under half of the rows to train on.
    """
    split = ByTime(period=durations.spelled(period, "--test-period"), n_folds=folds)
    rows = data.event_table().rows
    assert rows.times is not None and data.latest is not None
    times = rows.times[rows.values != 0] if data.feedback == "implicit" else rows.times  # 0: cancelled
    if may_be_fewer:
        split = replace(split, n_folds=max(1, int((split.edges(data, folds)[:-1] >= _halfway(times)).sum())))
    if split.edges(data, split.n_folds)[0] < (first := np.nanmin(times)):
        raise AlsoLikedError(
            f"{split} cannot be held out of data that covers "
            f"{(data.latest - first) / 86_400:,.1f} days; shorten --test-period, or lower --folds"
        )
    return split


def usual_periods(data: Interactions, times: Array, folds: int) -> Iterator[ByTime]:
    """A split by each usual period, shortest first, that leaves half of `times` to train on."""
    halfway = _halfway(times)
    # A period is at least a few percent of the later half, so that years of data are not judged on an hour.
    shortest = min(((data.latest or 0) - halfway) / 25, 30 * 86_400)
    for period in _PERIODS:
        split = ByTime(period=period, n_folds=folds)
        if durations.seconds(period, "") >= shortest and split.edges(data, folds)[0] >= halfway:
            yield split


def returning_users(
    data: Interactions, folds: int, liked_at: float | None, include_seen: bool
) -> Iterator[tuple[ByTime, float]]:
    """Each usual period that fits the data, shortest first, with its mean number of users to test on.

    Args:
        data: Interactions with times.
        folds: The number of periods.
        liked_at: The lowest relevant value. A user counts if they are known, and have something relevant.
        include_seen: Whether having an item again is relevant.
    """
    users, times, relevant = _possible_test_cases(data, liked_at, include_seen)
    first_seen = np.full(data.n_users, np.inf)
    np.minimum.at(first_seen, users, np.nan_to_num(times, nan=-np.inf))
    for split in usual_periods(data, times, folds):
        edges = split.edges(data, folds)
        later = np.flatnonzero(relevant & (times > edges[0]))
        fold = np.searchsorted(edges, times[later]) - 1
        is_known = first_seen[users[later]] <= edges[fold]
        yield split, len(np.unique((fold * data.n_users + users[later])[is_known])) / folds


def _possible_test_cases(
    data: Interactions, liked_at: float | None, include_seen: bool
) -> tuple[Array, Array, Array]:
    """The user and time of each row that a split by time could hold out, and whether it is relevant."""
    if data.has_interest:  # only a goal is relevant
        events = data.events
        assert events.times is not None
        return events.owners(), events.times, events.are_goals()
    if not data.has_repeats:
        assert data.times is not None
        return data.pair_users(), data.times, is_liked(data.values, data, liked_at)
    rows = data.to_event_frame().drop_nulls("user").filter(pl.col("value") > 0)
    if not include_seen:
        rows = rows.group_by("user", "item").agg(pl.col("time").min(), pl.col("value").sum())
    users = data.users.positions(rows["user"])
    times, values = (rows[name].to_numpy()[users >= 0] for name in ("time", "value"))
    return users[users >= 0], times, is_liked(values, data, liked_at)


def _halfway(times: Array) -> float:
    """The median time. No default cut-off is earlier, so at least half of the rows are for training."""
    known = times[~np.isnan(times)]
    return float(np.median(known, overwrite_input=True)) if len(known) else np.inf
