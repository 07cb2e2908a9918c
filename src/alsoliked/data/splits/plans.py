"""Choosing the split that suits the data and the options."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from alsoliked.data import durations
from alsoliked.data.interactions import Interactions
from alsoliked.data.splits import folds as splits
from alsoliked.data.splits.folds import TEST_SHARE, Fold
from alsoliked.errors import AlsoLikedError, unknown, whole_number
from alsoliked.kernels.runtime.jit import Array

KINDS = ("time", "last", "next", "random", "kfold")
MOST_FOLDS = 100
_PERIODS = ("1h", "6h", "1d", "3d", "7d", "14d", "30d", "90d", "180d", "1y", "2y")
_ENOUGH_USERS = 200  # in each test period; or a quarter of all users, if that is fewer
_FEWEST_USERS = 30
_ONE_FOLD_FROM = 2_000_000  # interactions, from which a single period has enough users
_ITEMS_IN_A_VISIT = 10  # at most, for the median visit
_LONGEST_VISIT = 86_400  # seconds


@dataclass(frozen=True)
class Plan:
    """A kind of split, with its settings."""

    kind: str
    folds: int = 1
    test_period: str | None = None
    why: str = ""
    """A sentence on why this kind was chosen; empty where it was asked for."""

    def split(
        self, data: Interactions, seed: int = 0, *, include_seen: bool = False, share: float = TEST_SHARE
    ) -> Iterator[Fold]:
        """The folds of `data`, one at a time.

        Args:
            data: The interactions to split.
            seed: Seed of whatever is drawn at random.
            include_seen: Whether a pair may be on both sides, where the kind of split can show repeats.
            share: How much is held out, for the kinds that hold out a share.
        """
        if self.kind == "next":
            return splits.by_next(data, include_seen=include_seen)
        if self.test_period is not None:
            return splits.by_time(data, self.test_period, self.folds, include_seen=include_seen)
        if self.kind == "kfold":
            return splits.k_fold(data, self.folds, seed)
        return (splits.by_last if self.kind == "last" else splits.at_random)(data, share, seed)

    def __str__(self) -> str:
        """What is held out."""
        if self.kind == "time":
            each = f"each of the last {self.folds} periods of" if self.folds > 1 else "the last"
            return f"{each} {self.test_period}"
        return {
            "last": f"each user's latest {TEST_SHARE:.0%}",
            "next": "each user's last interaction or basket",
            "random": f"a random {TEST_SHARE:.0%}",
            "kfold": f"each of {self.folds} random folds",
        }[self.kind]


def choose_plan(
    data: Interactions,
    split: str | None = None,
    *,
    test_period: str | timedelta | None = None,
    folds: int | None = None,
    liked_at: float | None = None,
    include_seen: bool = False,
) -> Plan:
    """The plan that was asked for or, by default, the first of these that suits the data.

    `next` for ordered data and for visits; `random` without times; `time` where enough users return; `last`.

    Args:
        data: The interactions to split.
        split: One of KINDS.
        test_period: The length of each period. It implies a split by time.
        folds: The number of folds. More than one implies a split by time or, without times, `kfold`.
        liked_at: The lowest relevant value, which decides who counts as returning.
        include_seen: Whether having an item again counts as returning.
    """
    kind = None if split is None else str(split).strip().lower().replace("-", "")
    if kind is not None and kind not in KINDS:
        raise unknown("split", split, KINDS)
    if folds is not None and whole_number("folds", folds, 2 if kind == "kfold" else 1) > MOST_FOLDS:
        raise AlsoLikedError(f"--folds must be at most {MOST_FOLDS}, not {folds}")
    several = (folds or 1) > 1
    if test_period is not None and kind not in (None, "time"):
        raise AlsoLikedError(f"--test-period is for --split=time, not {kind}; leave one of them out")
    if kind not in (None, "time", "kfold"):
        if several:
            raise AlsoLikedError(f"--split={kind} makes one fold; for {folds}, use --split=time or kfold")
        if kind == "last":
            splits.require_times(data, kind)
        return Plan(kind)
    if kind == "kfold":
        return Plan(kind, folds or 5)
    if kind is None and test_period is None and not several and (why := _reason_for_next(data)):
        return Plan("next", why=why)
    if kind is None and test_period is None and not data.is_timed:
        return Plan(
            "kfold" if several else "random",
            folds or 1,
            why=f"{'The' if data.latest is None else 'Most of the'} data has no times.",
        )
    splits.require_times(data, "time")
    count = folds or (3 if len(data) < _ONE_FOLD_FROM else 1)
    if test_period is not None:
        return _asked_period(data, test_period, count, may_be_fewer=folds is None)
    return _by_returning_users(data, count, liked_at, include_seen, is_required=kind == "time" or several)


def are_visits(data: Interactions) -> bool:
    """Whether each user is one short visit, so that later lists are for other users than those of the data.

    With times, nearly all users with several items are done within a day, and most of those have an order.
    Without times, histories are short and some return to an item, as clicks do and reviews do not.
    """
    if data.scale or not data.has_order:
        return False
    lengths = np.diff(data.indptr)
    if data.times is None or not data.is_timed:
        return bool(np.median(lengths) <= _ITEMS_IN_A_VISIT and len(data.events) > 1.01 * len(data))
    first, last = (
        extreme.reduceat(data.times, data.indptr[:-1][lengths > 0]) for extreme in (np.fmin, np.fmax)
    )
    spans = (last - first)[lengths[lengths > 0] > 1]
    return bool(len(spans) and np.mean(spans <= _LONGEST_VISIT) >= 0.95 and np.mean(spans > 0) > 0.5)


def _reason_for_next(data: Interactions) -> str | None:
    if data.ordered:
        return "The rows are in order." if data.events.steps.any() else None
    return "The users are visits: nearly all are over within a day." if are_visits(data) else None


def _asked_period(data: Interactions, test_period: str | timedelta, folds: int, may_be_fewer: bool) -> Plan:
    period = durations.spelled(test_period, "--test-period")
    times = data.times if data.log is None else data.log.rows.times
    assert times is not None and data.latest is not None
    if may_be_fewer:
        folds = max(1, int((splits.period_edges(data, period, folds)[:-1] >= _halfway(times)).sum()))
    if splits.period_edges(data, period, folds)[0] < (first := np.nanmin(times)):
        raise AlsoLikedError(
            f"{Plan('time', folds, period)} cannot be held out of data that covers "
            f"{(data.latest - first) / 86_400:,.1f} days; shorten --test-period, or lower --folds"
        )
    return Plan("time", folds, period)


def _by_returning_users(
    data: Interactions, folds: int, liked_at: float | None, include_seen: bool, is_required: bool
) -> Plan:
    users, times, relevant = _possible_test_cases(data, liked_at, include_seen)
    halfway, first_seen = _halfway(times), np.full(data.n_users, np.inf)
    np.minimum.at(first_seen, users, np.nan_to_num(times, nan=-np.inf))
    # A period is at least a few percent of the later half, so that years of data are not judged on an hour.
    shortest = min(((data.latest or 0) - halfway) / 25, 30 * 86_400)
    returning: dict[str, float] = {}
    for period in _PERIODS:
        edges = splits.period_edges(data, period, folds)
        if durations.seconds(period, "") < shortest or edges[0] < halfway:
            continue
        later = np.flatnonzero(relevant & (times > edges[0]))
        fold = np.searchsorted(edges, times[later]) - 1
        is_known = first_seen[users[later]] <= edges[fold]
        returning[period] = len(np.unique((fold * data.n_users + users[later])[is_known])) / folds
        if returning[period] >= max(_FEWEST_USERS, min(_ENOUGH_USERS, data.n_users / 4)):
            return Plan("time", folds, period, "" if is_required else "Enough users return after a cut-off.")
    best = max(returning, key=returning.__getitem__, default=None)
    # No other kind of split can show what is bought again.
    if best and returning[best] and (is_required or (include_seen and data.has_repeats)):
        return Plan("time", folds, best)
    if is_required:
        raise AlsoLikedError(
            "no user comes back after a cut-off in the later half of the data, so it cannot be split by "
            "time; use --split=last or kfold, or set --test-period"
        )
    return Plan("last", why="Too few users return after a cut-off in time.")


def _possible_test_cases(
    data: Interactions, liked_at: float | None, include_seen: bool
) -> tuple[Array, Array, Array]:
    """The user and time of each row that a split by time could hold out, and whether it is relevant."""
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


def is_liked(values: Array, data: Interactions, liked_at: float | None) -> Array:
    """Whether each of `values` reaches `liked_at`, which defaults to a like on the scale of `data`."""
    if liked_at is None:
        if data.scale is None:
            return np.ones(len(values), np.bool_)
        liked_at = data.scale.liked_at
    # Values are held in 32 bits, in which a rating of 0.7 is less than the 64-bit 0.7.
    return values.astype(np.float32, copy=False) >= np.float32(liked_at)
