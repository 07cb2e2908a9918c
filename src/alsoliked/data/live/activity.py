"""What has lately happened to each item, as the second stage is told of it."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from alsoliked.data.clock import SLACK, Clock
from alsoliked.data.interactions import Interactions
from alsoliked.data.live.changes import Changes, no_rows, widened
from alsoliked.data.live.tally import LATEST, Entries, Tally
from alsoliked.data.rows import Rows
from alsoliked.data.scale import Scale
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.two_stage.live import add_rows

HALF_LIVES = np.array([1 / 36, 1 / 9, 1 / 3, 1, 3, 9])
"""As multiples of the data's pace, shortest first."""

_NEGLIGIBLE = 1e-4  # of a person. A smaller count is 0, so that rounding cannot pass for a signal.
_PAIRS_FOR_GAP = 100_000
_ARRAYS = ("ceilings", "people", "first_seen", "last_seen", "taste_sums")
_TALLIES = ("recent", "shown")


@dataclass(frozen=True, eq=False)
class Activity:
    """For each item: how many people have liked it and how lately, what they are like, and who was shown it.

    None of this needs the fit to have seen the item, so it describes one that is minutes old.
    """

    clock: Clock
    scale: Scale | None
    usual_gap: float
    """The mean seconds from one pair to the next, at the time of the fit."""
    has_showings: bool
    """Whether the fit had impressions. If not, none is counted."""
    recent: Tally
    """The people, each at the time of their latest event."""
    shown: Tally
    """The people who were shown the item, each at the time of their first impression."""
    ceilings: Array
    """For each half-life, the highest count that the second stage has met in training."""
    tastes: Array
    """A vector of small whole numbers for each user of the fit. Sums of those are exact in any order."""
    people: Array
    """The number of people who have liked the item, however long ago."""
    first_seen: Array
    """The time of its first event, or NaN."""
    last_seen: Array
    """The time of its latest event, or NaN."""
    taste_sums: Array
    """The sum of the `tastes` of the item's people. It may have spare rows."""
    owns_sums: bool = False
    """Whether `plus` may change `taste_sums` in place, as it may unless the model holds them."""

    @classmethod
    def of(
        cls, data: Interactions, pace: float, usual_gap: float, tastes: Array, showings: Rows | None
    ) -> "Activity":
        """Count the rows of `data`.

        Args:
            data: Interactions with times.
            pace: The unit of the half-lives, in seconds.
            usual_gap: As the attribute.
            tastes: As the attribute.
            showings: Each user's first impression of each item, if impressions are to be learnt from. Those
                after the end of `data` are left out.
        """
        end, none = data.clock.newest or 0.0, np.zeros(0)
        shown = nothing = Tally.of(HALF_LIVES * pace, np.zeros((0, len(HALF_LIVES))), end)
        if showings is not None:
            entries = _entries(showings, np.ones(len(showings)))
            shown = shown.plus(
                entries.take((entries.items < data.n_items) & (entries.times <= end)), data.clock.age
            )
        blank = cls(
            clock=data.clock,
            scale=data.scale,
            usual_gap=usual_gap or pace,
            has_showings=showings is not None,
            recent=nothing,
            shown=shown,
            ceilings=np.full(len(HALF_LIVES), np.inf),
            tastes=tastes,
            people=none,
            first_seen=none,
            last_seen=none,
            taste_sums=none,
        )
        return blank.recounted(data)

    def recounted(self, data: Interactions) -> "Activity":
        """The activity in `data`, which an update has changed. Impressions stay as the fit counted them."""
        no_sums, no_times = np.zeros((0, len(HALF_LIVES))), np.zeros(0)
        blank = replace(
            self,
            tastes=widened(self.tastes, data.n_users),
            people=np.zeros(0, np.float32),
            first_seen=no_times,
            last_seen=no_times,
            taste_sums=np.zeros((0, self.tastes.shape[1]), np.float32),
            recent=Tally.of(self.recent.half_lives, no_sums, data.clock.newest or 0.0),
        )
        pairs = data.pairs()
        events = data.events.to_rows() if data.has_repeats else pairs
        if pairs.times is None:  # a model from Spark holds only the rows of its updates, if any
            pairs, events = (replace(rows, times=np.full(len(rows), np.nan)) for rows in (pairs, events))
        everything = Changes(pairs, np.ones(len(pairs), np.int8), events, no_rows(), data.n_items)
        return replace(blank.plus(everything, data.clock), owns_sums=False)

    def merged(self, other: "Activity") -> "Activity":
        """The activity of this one's users and of others, on its items or the first of them.

        The tastes of single users, and the impressions, are this one's alone.
        """
        size = self.n_items
        return replace(
            self,
            recent=self.recent.merged(other.recent, self.clock.age),
            people=self.people + widened(other.people, size),
            first_seen=np.fmin(self.first_seen, widened(other.first_seen, size, np.nan)),
            last_seen=np.fmax(self.last_seen, widened(other.last_seen, size, np.nan)),
            taste_sums=self.taste_sums + widened(other.taste_sums, size),
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], data: Interactions) -> "Activity":
        """The reverse of `to_arrays`."""
        usual_gap, has_showings, *times = arrays["about"].tolist()
        recent, shown = (
            Tally.from_arrays({key.removeprefix(f"{name} "): value for key, value in arrays.items()}, time)
            for name, time in zip(_TALLIES, times, strict=True)
        )
        others: dict[str, Any] = {name: arrays[name] for name in _ARRAYS}
        # A model without its users has no tastes of theirs.
        others["tastes"] = arrays.get("tastes", np.zeros((0, *arrays["taste_sums"].shape[1:]), np.int8))
        return cls(data.clock, data.scale, usual_gap, bool(has_showings), recent, shown, **others)

    def to_arrays(self) -> dict[str, Array]:
        """For a model's state."""
        arrays = {name: getattr(self, name) for name in ("tastes", *_ARRAYS)}
        for name in _TALLIES:
            arrays |= {f"{name} {key}": value for key, value in getattr(self, name).to_arrays().items()}
        times = [self.usual_gap, self.has_showings, self.recent.stored.time, self.shown.stored.time]
        return arrays | {"about": np.array(times)}

    def is_sound(self) -> bool:
        """Whether arrays that were read from a file fit together."""
        size = self.n_items
        return (
            self.people.shape == self.first_seen.shape == self.last_seen.shape == (size,)
            and self.ceilings.shape == HALF_LIVES.shape
            and self.people.dtype == self.taste_sums.dtype == np.float32
            and self.tastes.ndim == 2
            and self.taste_sums.shape == (size, self.tastes.shape[1])
            and all(
                tally.is_sound(size) and tally.half_lives.shape == HALF_LIVES.shape
                for tally in (self.recent, self.shown)
            )
        )

    def plus(self, changes: Changes, clock: Clock) -> "Activity":
        """The activity after `changes`."""
        pairs, signs, events, showings, n_items = changes
        if self.scale:
            is_like = pairs.values >= np.float32(self.scale.liked_at)
            pairs, signs = pairs.take(is_like), signs[is_like]
        people = widened(self.people, n_items)
        np.add.at(people, pairs.items, signs.astype(np.float32))
        people[pairs.items] = np.maximum(people[pairs.items], 0)  # an erased crawler was never counted
        assert events.times is not None
        first_seen = widened(self.first_seen, n_items, np.nan)
        last_seen = widened(self.last_seen, n_items, np.nan)
        np.fmin.at(first_seen, events.items, events.times)
        np.fmax.at(last_seen, events.items, events.times)
        sums = self.taste_sums
        if not self.owns_sums or len(sums) < n_items:
            sums = widened(sums, n_items + (n_items // 8 if self.owns_sums else 0))
        add_rows(self.tastes, pairs.users, signs, pairs.items, sums)
        showings = showings if self.has_showings else no_rows()
        shown = _entries(showings, np.where(showings.values < 0, -1.0, 1.0))
        shown = shown.take(shown.times > self.shown.stored.time)  # the fit has counted any earlier ones
        return replace(
            self,
            clock=clock,
            people=people,
            first_seen=first_seen,
            last_seen=last_seen,
            taste_sums=sums,
            owns_sums=True,
            recent=self.recent.plus(_entries(pairs, signs), clock.age),
            shown=self.shown.plus(shown, clock.age),
        )

    @property
    def n_items(self) -> int:
        return len(self.people)

    @property
    def pace(self) -> float:
        """The unit of the half-lives, in seconds."""
        return float(self.recent.half_lives[0] / HALF_LIVES[0])

    @cached_property
    def counts(self) -> Array:
        """A row for each half-life, with each item's number of people, divided by its `surges`."""
        return self._true_counts / self.surges

    @cached_property
    def surges(self) -> Array:
        """By what factor each item is past the `ceilings`, or 1.

        A network's answer to counts that it has never met is arbitrary. So it is shown the item as it would
        be with fewer people, and the item's chance is multiplied by this.
        """
        ceilings = np.maximum(self.ceilings, 1).astype(np.float32)
        return (self._true_counts / ceilings[:, None]).max(axis=0, initial=1)  # type: ignore[no-any-return]

    @cached_property
    def _true_counts(self) -> Array:
        return _as_features(self.recent.totals(self.ages, self.n_items))

    @cached_property
    def highest_counts(self) -> Array:
        """The largest in each row of `counts`, as a column."""
        return self.counts.max(axis=1, keepdims=True, initial=0)  # type: ignore[no-any-return]

    @cached_property
    def total_counts(self) -> Array:
        """The sum of each row of `counts`, as a column."""
        return self.counts.sum(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)  # type: ignore[no-any-return]

    @cached_property
    def showings(self) -> Array:
        """As `counts`, for the people who were shown each item up to the newest event.

        Later impressions wait for the next event, so that reloading a page changes nothing.
        """
        return _as_features(self.shown.totals(self.ages, self.n_items, self.clock.newest or -np.inf))

    def ages(self, times: Array) -> Array:
        """The age of each of `times` in seconds.

        The clock shortens silences of days. This applies its rule to the newest pairs one by one, since at
        the pace of news, one event that is stamped an hour ahead would make all the others old.
        """
        ages = self.clock.age(times)
        known, skipped = self._skips
        return ages - np.interp(ages, known, skipped) if len(known) else ages

    @cached_property
    def _skips(self) -> tuple[Array, Array]:
        """The clock's ages of the newest pairs, and what comes off each. Both are empty if nothing does."""
        _, times, weights = self.recent.latest.take(slice(None, None, -1))
        newer = weights.cumsum() - weights
        is_near = np.maximum.accumulate(newer) < LATEST // 2
        ages = np.append(0, self.clock.age(times[is_near]))
        skipped = np.maximum.accumulate(ages - np.append(0, newer[is_near].clip(0)) * SLACK * self.usual_gap)
        return (ages, skipped) if skipped[-1] > 0 else (ages[:0], skipped[:0])


def usual_gap(blocks: UserBlocks) -> float:
    """The mean seconds from one pair to the next in the newer half of the data, or 0 if that is unknown."""

    def weighted_median_age(block: Interactions, _number: int) -> float:
        assert block.times is not None
        ages = block.clock.age(block.times[:: 1 + len(block) // _PAIRS_FOR_GAP])
        return float(np.median(ages)) * (len(block) / n_pairs) if len(ages) else 0.0

    n_pairs = blocks.n_pairs
    median_age: float = blocks.reduced(weighted_median_age, operator.add)
    return median_age / (max(1, n_pairs) / 2)


def _entries(rows: Rows, weights: Array) -> Entries:
    """A row with no time is not recent."""
    assert rows.times is not None
    entries = Entries(rows.items, rows.times, weights)
    return entries.take(~np.isnan(rows.times)) if np.isnan(rows.times.sum()) else entries


def _as_features(totals: Array) -> Array:
    features = totals.T.astype(np.float32, order="C")
    features *= features >= _NEGLIGIBLE
    return features
