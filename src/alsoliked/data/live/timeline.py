"""Running the fold over a held-out period, so that each example is seen as a server would have seen it."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from alsoliked.data.events import changes
from alsoliked.data.histories import Histories
from alsoliked.data.impressions import MOST_SHOWN
from alsoliked.data.interactions import Interactions
from alsoliked.data.live.changes import Changes, no_rows
from alsoliked.data.live.impressions import judged
from alsoliked.data.live.now import LiveCount, Now
from alsoliked.data.ordering import sort_order
from alsoliked.data.rows import Rows
from alsoliked.data.splits.block_slices import BlockSlice
from alsoliked.data.splits.cases import Cases, Slice
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.kernels.runtime.jit import Array

_STEP = 1 / 100  # of the pace: cases within so short a time share one moment
_MOST_SHARED_EVENTS = 1_000_000  # of one period, among the blocks of a cluster


class Showings:
    """The impressions of `data`, numbered as its users and items are. Other items follow its own."""

    def __init__(self, data: Interactions) -> None:
        rows, self.n_items, self.exist = no_rows(), data.n_items, data.impressions is not None
        if (table := data.impressions) is not None:
            table = table.renumbered(data.users, data.items)
            rows, self.n_items = table.rows, len(table.items)
        self._by_user = rows.take(sort_order([rows.users, rows.times]))
        assert self._by_user.times is not None
        # Complex numbers sort by their real part and then the imaginary, so one search serves all users.
        self._keys = self._by_user.users + 1j * self._by_user.times
        rows = rows.take(sort_order([rows.users, rows.items, rows.times]))
        rows = rows.take(changes(rows.users) | changes(rows.items))
        assert rows.times is not None
        self.firsts = rows.take(rows.times.argsort(kind="stable"))
        """Each user's first impression of each item, oldest first."""

    def before(self, users: Array, times: Array) -> Rows:
        """The latest impressions of each of `users` before their time. Its users are places in `users`."""
        ends = self._keys.searchsorted(users + 1j * times)
        sizes = np.minimum(ends - self._keys.searchsorted(users - 0.5), MOST_SHOWN)
        rows = self._by_user.take(np.arange(sizes.sum()) + (ends - sizes.cumsum()).repeat(sizes))
        return replace(rows, users=np.arange(len(users), dtype=np.int32).repeat(sizes))


@dataclass(frozen=True, eq=False)
class Timeline:
    """The events that follow a cut-off, in order of time, as the changes that each makes."""

    times: Array
    pairs: Rows
    signs: Array
    """As in `Changes`. In a sample, each stands for as many users as its size says."""

    @classmethod
    def over(cls, blocks: UserBlocks, held_out: BlockSlice) -> "Timeline":
        """The timeline of a slice by time. Of a busy period on a cluster, it follows every nth user."""

        def n_held(block: Interactions, number: int) -> int:
            return int(np.count_nonzero(held_out(block, number).held))  # type: ignore[arg-type]

        every = 1 if blocks.is_local else 1 + blocks.reduced(n_held, operator.add) // _MOST_SHARED_EVENTS
        return blocks.reduced(
            lambda block, number: cls.of(block, held_out(block, number), every), cls._merged
        )

    @classmethod
    def of(cls, data: Interactions, held_out: Slice, every: int = 1) -> "Timeline":
        """The timeline of a slice of `data` by time, in which one user stands for `every` users."""
        events, in_training, held = data.events, held_out.in_training, held_out.held
        assert held is not None
        is_active = np.bincount(events.owners()[held], minlength=events.n_rows) > 0
        is_active &= np.arange(events.n_rows) % every == 0
        is_used = (in_training | held) & is_active.repeat(events.lengths)
        rows = Rows(events.owners(), events.items.view(np.int32), events.values, events.times).take(is_used)
        order = sort_order([rows.users, rows.items, held[is_used], rows.times])
        rows, is_held = rows.take(order), held[is_used][order]
        # Each event leaves its pair with its own time and, of implicit amounts, with the sum so far.
        is_first = changes(rows.users) | changes(rows.items)
        if data.feedback == "implicit":
            sums = rows.values.cumsum(dtype=np.float64)
            rows.values = sums - np.maximum.accumulate(np.where(is_first, sums - rows.values, 0))
        put_in, repeats = np.flatnonzero(is_held), np.flatnonzero(is_held & ~is_first)
        assert rows.times is not None
        times = rows.times[np.append(put_in, repeats)]
        by_time = times.argsort(kind="stable")
        signs = np.where(by_time < len(put_in), np.int32(every), np.int32(-every))
        return cls(times[by_time], rows.take(np.append(put_in, repeats - 1)[by_time]), signs)

    def _merged(self, other: "Timeline") -> "Timeline":
        by_time = (times := np.append(self.times, other.times)).argsort(kind="stable")
        pairs, signs = self.pairs.followed_by(other.pairs), np.append(self.signs, other.signs)
        return Timeline(times[by_time], pairs.take(by_time), signs[by_time])

    def replay(
        self, cases: Cases, train: Interactions, counts: Iterable[LiveCount], pace: float, showings: Showings
    ) -> Iterator[tuple[Array, Histories]]:
        """Go through the period, and give the places and the histories of the cases as they come up.

        Cases that are close in time share the moment before the first of them, which keeps this quick.
        So a history may be shown a moment that is a little early, but never one that is late.

        Args:
            cases: Cases of the period.
            train: The data up to the cut-off.
            counts: The counts to keep up, as they are at the cut-off.
            pace: The data's pace, in seconds.
            showings: Those of all the data.
        """
        now, step = Now.at_first(train.clock, counts), pace * _STEP
        times = cases.asked_at(now.clock.newest or 0.0)
        order, firsts = times.argsort(kind="stable"), showings.firsts
        assert firsts.times is not None
        done, shown = 0, firsts.times.searchsorted(now.clock.newest or 0.0, "right")
        groups = np.split(order, np.flatnonzero(np.diff(times[order] // step)) + 1)
        for places in filter(len, groups):
            due, due_shown = (each.searchsorted(times[places[0]]) for each in (self.times, firsts.times))
            pairs, signs = self.pairs.take(slice(done, due)), self.signs[done:due]
            newly_shown = firsts.take(slice(shown, due_shown))
            now = now.plus(Changes(pairs, signs, pairs.take(signs > 0), newly_shown, showings.n_items))
            done, shown = due, max(shown, due_shown)
            histories = cases.take(places).histories(train, now)
            if showings.exist:
                users = np.where(cases.is_newcomer[places], -1, cases.users[places])
                before = showings.before(users, times[places])
                histories.impressions = judged(before, histories.events, times[places], showings.n_items)
            yield places, histories
