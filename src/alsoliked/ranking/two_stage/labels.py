"""Slices of the training data that are held out, to give the second stage its right answers.

The first stage is fitted on the rest of the data for each slice. So the second stage learns from scores that
did not know the answer, as the scores of a live list do not.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from alsoliked.algorithms.shared.hubs import SMALLEST_HUB
from alsoliked.data.events import Events, changes, numbered_steps
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.repeated_pairs import combine_repeats
from alsoliked.data.rows import sort_rows
from alsoliked.data.splits.folds import TEST_SHARE
from alsoliked.data.splits.plans import is_liked
from alsoliked.kernels.indptr import contains, pair_keys
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse, entries_of, starts
from alsoliked.ranking.two_stage.goal import Goal

_SLICE_SHARE = 0.08  # of the events, for `next`: the first stage should be nearly as good as the final one
_RANDOM_PARTS = 8
_FIFTHS = 2  # of each history, for `last`
_MOST_SLICES = 16
_MOST_FITTED_PAIRS = 6_000_000  # over all slices, each of which costs a fit of the first stage
_DEEPEST = 32  # the most steps that are held out of one history
_NEWCOMER_SHARE = 0.15
_NEWCOMER_SIZES = (1, 1, 2, 3, 5)


@dataclass(frozen=True, eq=False)
class Cases:
    """Histories with their right answers, as ranges of `events`."""

    events: Events
    users: Array
    starts: Array
    cuts: Array
    """The history is from the start up to the cut, and the answers are from the cut up to the end."""
    ends: Array
    is_newcomer: Array
    """Whether the history stands for a few picks that somebody new has just made."""

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Array | slice) -> "Cases":
        """Only some of the cases."""
        arrays = (self.users, self.starts, self.cuts, self.ends, self.is_newcomer)
        return Cases(self.events, *(array[rows] for array in arrays))

    def histories(self, train: Interactions) -> Histories:
        """The histories, as a model that was fitted on `train` would be given them."""
        events = self.events.ranges(self.starts, self.cuts)
        owners = events.owners()
        is_new = self.is_newcomer[owners]
        events = replace(
            events,
            steps=numbered_steps(owners, changes(events.steps) | is_new),
            times=None if events.times is None else np.where(is_new, train.clock.newest or 0.0, events.times),
            values=events.values if train.scale else np.where(is_new, np.float32(1), events.values),
        )
        rows = events.to_rows()
        sort_rows(rows, len(self), train.n_items)
        pairs, _ = combine_repeats(rows, train.feedback)
        indptr = starts(np.bincount(pairs.users, minlength=len(self)))
        table = Sparse.of(indptr, pairs.items, pairs.values, train.n_items)
        users = np.where(self.is_newcomer, -1, self.users)
        return Histories(table, pairs.times, pairs.repeats, users, False, partial(replace, events))

    def answers(self, data: Interactions, histories: Histories, repeats: bool) -> Sparse:
        """Each case's distinct liked items, ascending. Without `repeats`, only those that are new to it."""
        later = self.events.ranges(self.cuts, self.ends)
        keys = np.unique(pair_keys(later.indptr, later.items)[is_liked(later.values, data, None)])
        if not repeats:
            keys = keys[~contains(pair_keys(histories.table.indptr, histories.table.indices), keys)]
        indptr = starts(np.bincount(keys >> 32, minlength=len(self)))
        return Sparse.of(indptr, keys & 0xFFFFFFFF, np.ones(len(keys)), data.n_items)


@dataclass(frozen=True, eq=False)
class LabelSlice:
    """One way to divide the events."""

    fitted: Array
    """Which of the data's events the first stage is fitted on."""
    cases: Cases
    """In random order of user, with each user's cases together."""


def label_slices(data: Interactions, goal: Goal, lists: int, seed: int) -> list[LabelSlice]:
    """Slices that resemble `goal`, with about `lists` cases in all. The most recent comes first."""
    random, events = np.random.default_rng(seed), data.events
    most = max(1, min(_MOST_SLICES, _MOST_FITTED_PAIRS // max(1, len(data))))
    if goal.split == "next":
        parts = (_latest_visits if goal.visits else _last_steps)(data, lists, most, random)
        newcomers = 0.0 if goal.visits else _NEWCOMER_SHARE  # a visit starts as a newcomer anyway
        slices = (LabelSlice(fitted, _each_step(events, held, newcomers, random)) for fitted, held in parts)
        return [each for each in slices if len(each.cases) and each.fitted.any()]
    divide = {"time": _last_periods, "last": _later_items, "random": _random_parts}[goal.split]
    found = []
    for fitted, held in divide(data, goal, random):
        if len(cases := _each_user(events, fitted, held, lists, random)):
            found.append(LabelSlice(fitted, cases))
        if len(found) == most or sum(len(each.cases) for each in found) >= lists:
            break
    return found


def describe_slices(goal: Goal) -> str:
    """What `label_slices` holds out, in words."""
    if goal.split == "next":
        return "each step of the latest visits" if goal.visits else "each user's last steps"
    return {
        "time": f"the last periods of {goal.period}",
        "last": f"each user's latest {TEST_SHARE:.0%}",
        "random": "random eighths",
    }[goal.split]


Division = Iterator[tuple[Array, Array]]
"""For each slice, which events are fitted on and which are held out. Any others lie in its future."""


def _last_steps(data: Interactions, lists: int, most: int, random: np.random.Generator) -> Division:
    """Each user's last steps, up to half of them. Users are divided among the slices."""
    events = data.events
    back = events.steps_back()
    is_late = 2 * (back + 1) <= back + events.steps + 1
    available = np.bincount(back[is_late & events.starts_step()], minlength=_DEEPEST)[:_DEEPEST].cumsum()
    depth = min(int(np.searchsorted(available, lists)) + 1, _DEEPEST)
    is_late &= back < depth
    groups = max(1, math.ceil(is_late.mean() / _SLICE_SHARE))
    # Where one step of each user is more than enough, some users fall in no group.
    group_of = (random.random(data.n_users) * groups * max(1, available[0] / lists)).astype(np.int32)
    for group in range(min(groups, most)):
        held = is_late & (group_of == group).repeat(events.lengths)
        yield ~held, held


def _latest_visits(data: Interactions, lists: int, most: int, _: np.random.Generator) -> Division:
    """Whole visits, the latest first, each against the visits that ended before it."""
    events = data.events
    clock = events.times if data.is_timed else events.rows
    assert clock is not None
    ended = np.append(-np.inf, np.nan_to_num(clock, nan=-np.inf))[events.indptr[1:]]
    later_visits = np.argsort(np.argsort(-ended, kind="stable")).repeat(events.lengths)
    # Each step is a case with all earlier ones as its history, so a robot's endless visit is never held out.
    is_short = (events.lengths <= SMALLEST_HUB).repeat(events.lengths)
    wanted = lists / max(1, int(np.count_nonzero(events.starts_step() & (events.steps > 0) & is_short)))
    size = math.ceil(min(wanted, _SLICE_SHARE) * data.n_users)
    for place in range(min(math.ceil(wanted / _SLICE_SHARE), most, _MOST_SLICES // 4)):
        yield later_visits >= (place + 1) * size, (later_visits // size == place) & is_short


def _last_periods(data: Interactions, goal: Goal, _: np.random.Generator) -> Division:
    """The last periods, each against all that came before it, while that is half of the events."""
    times = data.events.times
    assert times is not None and goal.seconds is not None and data.latest is not None
    period = np.where(np.isnan(times), np.inf, np.maximum(data.latest - times, 0) // goal.seconds)
    for place in range(_MOST_SLICES):
        if place == 0 or np.mean(period > place) >= 0.5:
            yield period > place, period == place


def _later_items(data: Interactions, _: Goal, random: np.random.Generator) -> Division:
    """Each user's latest fifth and then the one before it, in whole steps, for a group of users at a time."""
    events, starts_step = data.events, data.events.starts_step()
    left = events.indptr[1:].repeat(events.lengths) - np.flatnonzero(starts_step)[starts_step.cumsum() - 1]
    fifth = np.ceil(left / (TEST_SHARE * events.lengths.repeat(events.lengths))).astype(np.int8)
    fifth[events.steps_back() == 0] = 1
    fifth[events.steps == 0] = _FIFTHS + 1  # a history keeps its first step
    groups = max(1, round(float(np.mean(fifth == 1)) / _SLICE_SHARE))
    group_of = random.integers(groups, size=data.n_users).repeat(events.lengths)
    for depth in range(1, _FIFTHS + 1):
        for group in range(groups):
            yield (fifth > depth) | (group_of != group), (fifth == depth) & (group_of == group)


def _random_parts(data: Interactions, _: Goal, random: np.random.Generator) -> Division:
    """Random eighths of the pairs. All the events of a pair go together."""
    events, part_of = data.events, random.integers(_RANDOM_PARTS, size=len(data), dtype=np.int8)
    if len(events) > len(data):
        pairs = pair_keys(data.indptr, data.indices)
        part_of = part_of[np.searchsorted(pairs, pair_keys(events.indptr, events.items))]
    for part in range(_RANDOM_PARTS):
        yield part_of != part, part_of == part


def _each_step(events: Events, held: Array, newcomers: float, random: np.random.Generator) -> Cases:
    """A case for each held-out step, with everything before it as the history."""
    edges = np.append(np.flatnonzero(events.starts_step()), len(events))
    chosen = np.flatnonzero(held[edges[:-1]] & (events.steps[edges[:-1]] > 0))
    cuts, ends = edges[chosen], edges[chosen + 1]
    users = np.searchsorted(events.indptr, cuts, "right") - 1
    cases = Cases(events, users, events.indptr[users], cuts, ends, np.zeros(len(cuts), np.bool_))
    few = cases.take(random.random(len(cases)) < newcomers)
    few = replace(few, starts=np.maximum(few.starts, few.cuts - random.choice(_NEWCOMER_SIZES, len(few))))
    return _shuffled(cases, few, random)


def _each_user(events: Events, fitted: Array, held: Array, most: int, random: np.random.Generator) -> Cases:
    """A case for each user who has events on both sides."""
    before, after = (np.diff(np.append(0, side.cumsum())[events.indptr]) for side in (fitted, held))
    users = np.sort(random.permutation(np.flatnonzero((before > 0) & (after > 0)))[:most])
    indptr, entries = entries_of(events.indptr, users)
    entries = np.arange(entries.start, entries.stop) if isinstance(entries, slice) else entries
    # Each user's fitted events stay in order. The held-out ones follow in random order, and then the rest.
    places = np.where(fitted[entries], 0, np.where(held[entries], 1 + random.random(len(entries)), 3))
    order = entries[np.argsort(np.arange(len(users)).repeat(np.diff(indptr)) * 4.0 + places, kind="stable")]
    source, cuts = replace(events.ranges(order, order + 1), indptr=indptr), indptr[:-1] + before[users]
    cases = Cases(source, users, indptr[:-1], cuts, cuts + after[users], np.zeros(len(users), np.bool_))
    # A newcomer's picks are some of the held-out events, which the first stage has not seen.
    few = cases.take((random.random(len(cases)) < _NEWCOMER_SHARE) & (after[users] > 1))
    picks = np.minimum(random.choice(_NEWCOMER_SIZES, len(few)), (few.ends - few.cuts) // 2)
    return _shuffled(cases, replace(few, starts=few.cuts, cuts=few.cuts + picks), random)


def _shuffled(cases: Cases, newcomers: Cases, random: np.random.Generator) -> Cases:
    names = ("users", "starts", "cuts", "ends")
    users, *ranges = (np.append(getattr(cases, name), getattr(newcomers, name)) for name in names)
    both = Cases(cases.events, users, *ranges, is_newcomer=np.arange(len(users)) >= len(cases))  # type: ignore[misc]
    return both.take(np.argsort(random.permutation(users.max(initial=0) + 1)[users], kind="stable"))
