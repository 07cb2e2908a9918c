"""Weighing each history's events in several ways, and the features that follow from the events alone.

A view is one such way, such as "only the last basket" or "recent events count more". A step is a basket or
a single event, in the user's order. A period is the unit in which `two-stage` measures ages.

A feature is a row of `out`, with a column for each entry of `candidates`, which has a row for each history.
"""

from typing import NamedTuple

import numpy as np

from alsoliked.kernels.runtime.jit import Array, float32, int64, kernel
from alsoliked.kernels.runtime.simd import LANES, at, fma, load, splat, store
from alsoliked.kernels.sparse import Sparse
from alsoliked.kernels.two_stage.helpers import write_for_history

ACTIVITY = ("events", "distinct share", "mean amount", "steps", "idle for", "age", "steps 2", "steps 10")
"""The features that `activity` can write. The last two count steps under those half-lives, in periods."""


class View(NamedTuple):
    """One way to weigh a history's events. Each field gives a factor of an event's weight."""

    first_step: float = 0
    last_step: float = np.inf
    """Only events from `first_step` to `last_step` steps back count."""
    memory: float = np.inf
    """The factor exp(−steps back / memory)."""
    half_life: float = np.inf
    """The weight halves with each this many periods of age."""
    popularity: float = 0
    """The factor is the item's popularity to this power."""
    favourites: bool = False
    """The square of the event's amount over the mean of its history, so that favourites stand out."""


class ViewedEvents(NamedTuple):
    """A row of events for each history, oldest first."""

    indptr: Array
    items: Array
    steps: Array
    amounts: Array
    """Each event's rating or, for implicit feedback, the logarithm of its value."""
    ages: Array
    """Each event's age in periods. Without times, 0."""
    weights: Array
    """A row for each view, and a column for each event."""


@kernel
def weigh(
    events: ViewedEvents, likes: Array, log_popularity: Array, views: Array, latest: int, has_likes: Array
) -> None:
    """Write `events.weights`, and whether each history has a like.

    Args:
        events: The events.
        likes: Each event's weight before any view, 0 or more.
        log_popularity: For each item.
        views: A float32 row of the fields of `View` for each view.
        latest: Only this many of each history's events get a weight.
        has_likes: Gets an answer for each history.
    """
    for row in range(len(has_likes)):
        first, end = events.indptr[row], events.indptr[row + 1]
        liked, amount = 0.0, 0.0
        for event in range(first, end):
            liked, amount = liked + at(likes, event), amount + at(events.amounts, event)
        has_likes[row], mean = liked > 0, float32(max(amount / max(end - first, 1), 1e-9))
        for view in range(len(views)):
            first_step, last_step, popularity = views[view, 0], views[view, 1], views[view, 4]
            per_step, per_period = float32(-1 / views[view, 2]), float32(-np.log(2) / views[view, 3])
            for event in range(first, end):
                back, weight = float32(at(events.steps, end - 1) - at(events.steps, event)), float32(0)
                if end - event <= latest and first_step <= back <= last_step:
                    power = back * per_step + at(events.ages, event) * per_period
                    power += popularity * at(log_popularity, at(events.items, event))
                    weight = at(likes, event) * (np.exp(power) if power else float32(1))
                    if views[view, 5]:
                        strength = at(events.amounts, event) / mean
                        weight *= strength * strength
                events.weights[view, np.uint64(event)] = weight


@kernel
def activity(events: ViewedEvents, pairs_indptr: Array, candidates: Sparse, out: Array) -> None:
    """As many of `ACTIVITY` as `out` has rows. `pairs_indptr` counts each history's distinct items."""
    for row in range(len(pairs_indptr) - 1):
        first, end = events.indptr[row], events.indptr[row + 1]
        if first == end:
            continue
        amount = steps = quick = slow = 0.0
        for event in range(first, end):
            amount += at(events.amounts, event)
            if event == first or at(events.steps, event) != at(events.steps, event - 1):
                age = at(events.ages, event)
                decay = np.exp2(age * float32(-0.1)) if age else float32(1)
                squared = np.float64(decay) * decay
                steps, quick, slow = steps + 1, quick + squared * squared * decay, slow + decay
        size, distinct = np.float64(end - first), pairs_indptr[row + 1] - pairs_indptr[row]
        newest, oldest = np.float64(at(events.ages, end - 1)), np.float64(at(events.ages, first))
        found = (size, distinct / size, amount / size, steps, newest, oldest, quick, slow)
        for feature, value in enumerate(found):
            write_for_history(out, feature, candidates, row, value)


@kernel
def traits(
    table: Array, steady: Array, events: ViewedEvents, candidates: Sparse, sums: Array, out: Array
) -> None:
    """Each candidate's traits, and then the means of the `steady` ones under the first and the last view.

    Args:
        table: A padded row for each item: its traits, and then a 1.
        steady: The columns of `table` whose means over a history are wanted.
        events: The histories.
        candidates: The items.
        sums: Working memory, as long as a row of `table`.
        out: The features.
    """
    n_traits, width = len(out) - 2 * len(steady), table.shape[1]
    for entry in range(len(candidates.indices)):
        for trait in range(n_traits):
            out[np.uint64(trait), np.uint64(entry)] = at(table, at(candidates.indices, entry) * width + trait)
    for row in range(len(events.indptr) - 1):
        for side in range(2):
            weights = events.weights[side * (len(events.weights) - 1)]
            for left in range(0, width, LANES):
                total = splat(0.0)
                for event in range(events.indptr[row], events.indptr[row + 1]):
                    if at(weights, event):
                        own = load(table, int64(at(events.items, event)) * width + left)
                        total = fma(splat(at(weights, event)), own, total)
                store(sums, left, total)
            for place in range(len(steady)):
                mean = sums[steady[place]] / max(sums[n_traits], 1e-20)
                write_for_history(out, n_traits + side * len(steady) + place, candidates, row, mean)
