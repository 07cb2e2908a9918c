"""Holding out each user's last step, to predict the next item or basket."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from alsoliked.data.building import build_table
from alsoliked.data.events import Events, numbered_steps
from alsoliked.data.interactions import Interactions
from alsoliked.data.ordering import counted, event_order, steps_of
from alsoliked.data.rows import INTEREST
from alsoliked.data.splits.cases import NEWCOMER_SHARE, Slice, cases_per_step
from alsoliked.data.splits.folds import Fold, training_side
from alsoliked.data.splits.latest_visits import LatestVisits
from alsoliked.data.splits.split import SLICE_SHARE, EventMasks, Split, most_slices
from alsoliked.data.user_blocks import OneBlock, UserBlocks, added
from alsoliked.kernels.runtime.jit import Array

_MOST_HELD_STEPS = 32  # of one history, over all slices
_ITEMS_IN_A_VISIT = 10  # at most, for the median visit
_LONGEST_VISIT = 86_400  # seconds
_PAUSE = 1800  # seconds without an event, which end a sitting
_LEAST_LATER_GOALS = 0.1  # the share of the goals that must come after their user's first sitting
_MOST_HELD_SITTINGS = 4  # of one history
_LAST_SITTING = "each user's last sitting with a goal"


@dataclass(frozen=True, kw_only=True)
class ByNext(Split):
    """Holds out each user's last step, which is one event or one basket, unless it is their only one.

    Where some events are mere interest, it holds out the whole sitting that has the user's last goal. A
    purchase follows its cart by a minute, and foreseeing only that would teach and prove nothing.
    """

    kind = "next"
    sittings: bool = False
    """What `goes_by_sittings` says of the data that the split was chosen for. All its blocks go by that."""

    def __str__(self) -> str:
        return _LAST_SITTING if self.sittings else "each user's last interaction or basket"

    def describe_slices(self) -> str:
        if self.sittings:
            return "each user's last sittings with a goal"
        return "each step of the latest visits" if self.visits else "each user's last steps"

    def unmet_need(self, data: Interactions) -> str | None:
        if data.ordered or data.latest is not None:
            return None
        return (
            "needs an order, and the data has none; name its times with --time-col, "
            "give --ordered if the rows are in the order in which they happened, or use --split=random"
        )

    def _folds(self, data: Interactions, seed: int) -> Iterator[Fold]:
        yield self._fold(data)  # a call, so that its working arrays are freed before the fold is used

    def _fold(self, data: Interactions) -> Fold:
        table = data.event_table()
        if data.log is None:
            table = table.where(event_order(table.rows, ordered=False))
        rows = table.rows
        # Returns have steps here too, so that one which follows the held-out step stays in the future.
        steps, is_event = steps_of(rows, table.ordered), rows.users >= 0
        label = "each user's last step"
        if self.goes_by_sittings(OneBlock(data)):
            steps, label = _sittings(rows.users, rows.times), _LAST_SITTING
        if data.feedback == "implicit":
            is_event &= counted(rows)
        first, last = np.full(len(table.users), len(rows), np.int32), np.zeros(len(table.users), np.int32)
        np.minimum.at(first, rows.users[is_event], steps[is_event])
        if rows.effects is not None:  # it is the last goal that is held out
            is_event &= rows.effects & INTEREST == 0
        np.maximum.at(last, rows.users[is_event], steps[is_event])
        never = len(rows)  # the held-out step of guests, and of users who have only one
        held_step = np.append(np.where(first < last, last, never), never)[rows.users]
        test = build_table(table.where(is_event & (steps == held_step)), data.feedback)
        train = training_side(data, table.where(steps < held_step))
        return Fold.of(train, test, label, repeats=self.repeats)

    def slices(self, data: Interactions, lists: int, seed: int = 0, most: int | None = None) -> list[Slice]:
        by_sittings = self.goes_by_sittings(OneBlock(data)) if most is None else self.sittings
        random, most = np.random.default_rng(seed), most or most_slices(len(data))
        if self.visits:
            groups = LatestVisits.over(OneBlock(data), lists, most).slices(seed, data, 0)
            return [each for each in groups if len(each.cases)]
        events, newcomers = data.events, NEWCOMER_SHARE
        if by_sittings:
            events, newcomers = replace(events, steps=_sittings(events.owners(), events.times)), 0.0
            masks = _last_goals(events, lists, most, random)
        else:
            masks = _last_steps(data, lists, most, random)
        slices = (
            Slice(place, in_training, cases_per_step(events, held, newcomers, random))
            for place, (in_training, held) in enumerate(masks)
        )
        return [each for each in slices if len(each.cases) and each.in_training.any()]

    def goes_by_sittings(self, blocks: UserBlocks) -> bool:
        """Whether the data has interest, and enough of its users come back to reach the goal."""
        if self.visits or not (blocks.data.has_interest and blocks.data.is_timed):
            return False

        def later_and_all_goals(block: Interactions, _number: int) -> tuple[int, int]:
            later = _sittings(block.events.owners(), block.events.times)[block.events.are_goals()] > 0
            return int(np.count_nonzero(later)), len(later)

        n_later, n_goals = blocks.reduced(later_and_all_goals, added)
        return bool(n_later > _LEAST_LATER_GOALS * n_goals)


def _sittings(users: Array, times: Array | None) -> Array:
    """Number each user's runs of events with no long pause, from 0. The events are in order."""
    assert times is not None
    return numbered_steps(users, np.diff(times, prepend=-np.inf) > _PAUSE)


def _last_goals(events: Events, lists: int, n_slices: int, random: np.random.Generator) -> EventMasks:
    """Each user's last few steps that have a goal. What follows the first of them is not for training."""
    owners, step_of = events.owners(), events.starts_step().cumsum() - 1
    has_goal = np.bincount(step_of, events.are_goals() & (events.steps > 0)) > 0
    so_far = has_goal.cumsum()[step_of]
    held = has_goal[step_of] & (so_far[events.indptr[1:][owners] - 1] - so_far < _MOST_HELD_SITTINGS)
    first_held = np.full(events.n_rows, len(events))
    np.minimum.at(first_held, owners[held], events.steps[held])
    is_late = events.steps >= first_held[owners]
    groups = max(1, math.ceil(is_late.mean() / SLICE_SHARE))
    # Where there are more than enough cases, some users fall in no group.
    surplus = max(1, np.count_nonzero(held & events.starts_step()) / lists)
    group_of = (random.random(events.n_rows) * groups * surplus).astype(np.int32)[owners]
    for group in range(min(groups, n_slices)):
        yield ~(is_late & (group_of == group)), held & (group_of == group)


def are_visits(data: Interactions) -> bool:
    """Whether each user is one short visit, as in a log of anonymous sessions.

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


def _last_steps(data: Interactions, lists: int, n_slices: int, random: np.random.Generator) -> EventMasks:
    """Each user's last steps, up to half of them. Users are divided among the slices."""
    events = data.events
    back = events.steps_back()
    is_late = 2 * (back + 1) <= back + events.steps + 1
    at_each_depth = np.bincount(back[is_late & events.starts_step()], minlength=_MOST_HELD_STEPS)
    available = at_each_depth[:_MOST_HELD_STEPS].cumsum()
    depth = min(int(np.searchsorted(available, lists)) + 1, _MOST_HELD_STEPS)
    is_late &= back < depth
    groups = max(1, math.ceil(is_late.mean() / SLICE_SHARE))
    # Where one step of each user is more than enough, some users fall in no group.
    group_of = (random.random(data.n_users) * groups * max(1, available[0] / lists)).astype(np.int32)
    for group in range(min(groups, n_slices)):
        held = is_late & (group_of == group).repeat(events.lengths)
        yield ~held, held
