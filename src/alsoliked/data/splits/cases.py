"""Slices of the training data, and the cases in them: histories with the targets that follow.

A model is fitted without each slice. So whatever learns from its scores on the slice's cases learns from
scores that did not know the targets, just as the scores of a live list do not.
"""

from dataclasses import dataclass, replace

import numpy as np

from alsoliked.data.events import Events
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.live.now import Now
from alsoliked.data.splits.folds import is_liked
from alsoliked.kernels.indptr import contains, entries_of, pair_keys, starts
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse

NEWCOMER_SHARE = 0.15
"""The share of the cases that get a second one, for a made-up newcomer, to teach short histories."""
_NEWCOMER_SIZES = (1, 1, 2, 3, 5)


@dataclass(frozen=True, eq=False)
class Cases:
    """Histories with their targets. Every array has an entry for each case.

    A case is a range of `events`: its history is `starts[i]:cuts[i]`, and its targets are `cuts[i]:ends[i]`.
    """

    events: Events
    users: Array
    starts: Array
    cuts: Array
    ends: Array
    is_newcomer: Array
    """Whether the history stands for a few picks that somebody new has just made."""
    are_steps: bool = False
    """Whether each case's targets are the step that comes next, and its list is asked for just before it."""

    @classmethod
    def none(cls, events: Events) -> "Cases":
        """No cases."""
        nobody = np.empty(0, np.int64)
        return cls(events, nobody, nobody, nobody, nobody, np.empty(0, np.bool_))

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Array | slice) -> "Cases":
        """Only some of the cases."""
        users, starts, cuts, ends = (array[rows] for array in (self.users, self.starts, self.cuts, self.ends))
        return Cases(self.events, users, starts, cuts, ends, self.is_newcomer[rows], self.are_steps)

    def asked_at(self, cut_off: float) -> Array:
        """When each case's list is asked for, in a split by time with this `cut_off`."""
        assert self.events.times is not None
        return self.events.times[self.cuts] if self.are_steps else np.full(len(self), cut_off)

    def histories(self, train: Interactions, now: Now | None = None) -> Histories:
        """The histories, built as a model that was fitted on `train` builds those of a request at `now`."""
        rows = self.events.ranges(self.starts, self.cuts).to_rows()
        # A newcomer's picks arrive as a request's plain list of items does: with no time, basket or amount.
        is_pick = self.is_newcomer[rows.users]
        if rows.times is not None:
            rows.times = np.where(is_pick, np.nan, rows.times)
        if rows.baskets is not None:
            rows.baskets = np.where(is_pick, np.int32(-1), rows.baskets)
        if train.feedback == "implicit":
            rows.values = np.where(is_pick, np.float32(1), rows.values)
        users = np.where(self.is_newcomer, -1, self.users)
        return Histories.from_rows(train, rows, users, is_now=is_pick, is_sorted=True, now=now)

    def targets(self, data: Interactions, histories: Histories, repeats: bool) -> Sparse:
        """Each case's distinct liked goals, ascending. Without `repeats`, only those its history lacks."""
        later = self.events.ranges(self.cuts, self.ends)
        keys = np.unique(
            pair_keys(later.indptr, later.items)[is_liked(later.values, data) & later.are_goals()]
        )
        if not repeats:
            barred = histories.barred()
            keys = keys[~contains(pair_keys(barred.indptr, barred.indices), keys)]
        indptr = starts(np.bincount(keys >> 32, minlength=len(self)))
        return Sparse.of(indptr, keys & 0xFFFFFFFF, np.ones(len(keys)), data.n_items)


@dataclass(frozen=True, eq=False)
class Slice:
    """One division of the training data into events to fit on and cases to learn from."""

    place: int
    """Its number among the split's divisions. In a split by time, that says which period it holds out."""
    in_training: Array
    """Which of `data.events` are fitted on. `data.with_events` makes the training side from it."""
    cases: Cases
    """In random order of user, with each user's cases together. `auto` judges the first ones."""
    held: Array | None = None
    """In a split by time: which of `data.events` are in the period after the cut-off."""
    more_cases: Cases | None = None
    """Cases of another sort, which are only learnt from."""


def cases_per_step(events: Events, held: Array, newcomers: float, random: np.random.Generator) -> Cases:
    """A case for each held-out step, with everything before it as the history.

    The share `newcomers` of them get a second case, whose history is only the last few events.
    """
    edges = np.append(np.flatnonzero(events.starts_step()), len(events))
    chosen = np.flatnonzero(held[edges[:-1]] & (events.steps[edges[:-1]] > 0))
    cuts, ends = edges[chosen], edges[chosen + 1]
    users = np.searchsorted(events.indptr, cuts, "right") - 1
    cases = Cases(events, users, events.indptr[users], cuts, ends, np.zeros(len(cuts), np.bool_), True)
    few = cases.take(random.random(len(cases)) < newcomers)
    few = replace(few, starts=np.maximum(few.starts, few.cuts - random.choice(_NEWCOMER_SIZES, len(few))))
    return _shuffled(cases, few, random)


def cases_per_user(
    events: Events, in_training: Array, held: Array, most: int, random: np.random.Generator
) -> Cases:
    """A case for each of up to `most` users who have both training events and `held` ones."""
    before, after = (np.diff(np.append(0, side.cumsum())[events.indptr]) for side in (in_training, held))
    users = np.sort(random.permutation(np.flatnonzero((before > 0) & (after > 0)))[:most])
    indptr, entries = entries_of(events.indptr, users)
    entries = np.arange(entries.start, entries.stop) if isinstance(entries, slice) else entries
    # Each user's training events stay in order. The held-out ones follow in random order, and then the rest.
    places = np.where(in_training[entries], 0, np.where(held[entries], 1 + random.random(len(entries)), 3))
    order = entries[np.argsort(np.arange(len(users)).repeat(np.diff(indptr)) * 4.0 + places, kind="stable")]
    source, cuts = replace(events.ranges(order, order + 1), indptr=indptr), indptr[:-1] + before[users]
    cases = Cases(source, users, indptr[:-1], cuts, cuts + after[users], np.zeros(len(users), np.bool_))
    # A newcomer's picks are some of the held-out events, which the fit has not seen.
    few = cases.take((random.random(len(cases)) < NEWCOMER_SHARE) & (after[users] > 1))
    picks = np.minimum(random.choice(_NEWCOMER_SIZES, len(few)), (few.ends - few.cuts) // 2)
    return _shuffled(cases, replace(few, starts=few.cuts, cuts=few.cuts + picks), random)


def _shuffled(cases: Cases, newcomers: Cases, random: np.random.Generator) -> Cases:
    """Both sets of cases as one, in random order of user."""
    names = ("users", "starts", "cuts", "ends")
    users, starts, cuts, ends = (np.append(getattr(cases, name), getattr(newcomers, name)) for name in names)
    both = Cases(
        cases.events, users, starts, cuts, ends, np.arange(len(users)) >= len(cases), cases.are_steps
    )
    return both.take(np.argsort(random.permutation(users.max(initial=0) + 1)[users], kind="stable"))
