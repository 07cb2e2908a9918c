"""The slices of a log of short visits: groups of the visits that ended last."""

import math
import operator
from dataclasses import dataclass

import numpy as np

from alsoliked.data.events import Events
from alsoliked.data.interactions import Interactions
from alsoliked.data.splits.cases import Slice, cases_per_step
from alsoliked.data.splits.split import MOST_SLICES, SLICE_SHARE
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.kernels.runtime.jit import Array

_MOST_EVENTS_IN_HELD_VISIT = 5_000

_Ends = tuple[Array, Array]
"""When some visits ended, the latest first, and the number of each one's block."""


@dataclass(frozen=True, eq=False)
class LatestVisits:
    """Groups of whole visits, the latest first. The visits that ended before a group are for training.

    They are the latest of all the blocks. Visits' ids often rise with time, so one block's latest may be old.
    """

    n_groups: int
    size: int
    """The number of visits in a group."""
    block_numbers: Array
    """The block of each of the groups' visits, the latest first."""

    @classmethod
    def over(cls, blocks: UserBlocks, lists: int, most: int) -> "LatestVisits":
        """Enough groups for about this many `lists`, but no more than `most`."""

        def n_cases(block: Interactions, _number: int) -> int:
            events = block.events
            return int(np.count_nonzero(events.starts_step() & (events.steps > 0) & _is_short(events)))

        wanted = lists / max(1, blocks.reduced(n_cases, operator.add))
        size = math.ceil(min(wanted, SLICE_SHARE) * blocks.n_users)
        affordable = min(most, MOST_SLICES // 4, (blocks.n_users - 1) // size)
        n_groups = min(math.ceil(wanted / SLICE_SHARE), affordable)

        def latest(ends: Array, numbers: Array) -> _Ends:
            order = np.argsort(-ends, kind="stable")[: n_groups * size]
            return ends[order], numbers[order]

        _, block_numbers = blocks.reduced(
            lambda block, number: latest(_ends(block), np.full(block.n_users, number)),
            lambda own, more: latest(*map(np.append, own, more)),
        )
        return cls(n_groups, size, block_numbers)

    def slices(self, seed: int, block: Interactions, number: int) -> list[Slice]:
        """A slice of this block for each group, even if it has none of the group's visits."""
        random, events, found = np.random.default_rng(seed), block.events, []
        later_visits = np.argsort(np.argsort(-_ends(block), kind="stable")).repeat(events.lengths)
        own_so_far = np.append(0, np.cumsum(self.block_numbers == number))[:: self.size]
        for place in range(self.n_groups):
            in_training = later_visits >= own_so_far[place + 1]
            held = ~in_training & (later_visits >= own_so_far[place]) & _is_short(events)
            # A visit starts as a newcomer anyway, so no case is cut short to stand for one.
            found.append(Slice(place, in_training, cases_per_step(events, held, 0.0, random)))
        return found


def _ends(data: Interactions) -> Array:
    """The time, or else the row, of each visit's last event."""
    clock = data.events.times if data.is_timed else data.events.rows
    assert clock is not None
    return np.append(-np.inf, np.nan_to_num(clock, nan=-np.inf))[data.events.indptr[1:]]


def _is_short(events: Events) -> Array:
    """Mark the events that may be held out. A robot's endless visit would make many very long histories."""
    return (events.lengths <= _MOST_EVENTS_IN_HELD_VISIT).repeat(events.lengths)
