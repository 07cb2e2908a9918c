"""From rows to each user's sequence of events. Stored, requested and held-out histories all come this way."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.events import Events
from alsoliked.data.ordering import counted, event_order, steps_of
from alsoliked.data.repeated_pairs import Feedback
from alsoliked.data.rows import Rows

_BEFORE_ALL_TIMES = -1e300


def events_from(
    rows: Rows,
    n_users: int,
    feedback: Feedback,
    *,
    ordered: bool,
    is_sorted: bool,
    moments: NDArray[np.float64] | None = None,
) -> Events:
    """Put `rows` in order, leave out returns and cancelled rows, and number each user's steps.

    Args:
        rows: Their users are numbered from 0. Of ratings, there is only one for each pair.
        n_users: The number of rows in the result.
        feedback: Whether the values are ratings or implicit amounts.
        ordered: Whether the order of the input is the order in which things happened.
        is_sorted: Whether the rows are already by user, and each user's from the oldest.
        moments: The times that decide the order and the steps, where those are not `rows.times`.
    """
    placed = rows if moments is None else replace(rows, times=moments)
    order = None if is_sorted else event_order(placed, ordered)
    if feedback == "implicit" and np.count_nonzero(is_event := counted(rows)) < len(rows):
        order = np.flatnonzero(is_event) if order is None else order[is_event[order]]
    if order is not None:
        rows = rows.take(order)
        placed = rows if moments is None else replace(rows, times=moments[order])
    return Events.of(rows.without_visits(), steps_of(placed, ordered), n_users)


def moments_of(rows: Rows, is_now: NDArray[np.bool_], *, is_sorted: bool) -> NDArray[np.float64]:
    """Make sort times for `events_from` that put each `is_now` row in a new step after the earlier rows."""
    times = np.nan if rows.times is None else rows.times
    if is_sorted:  # nothing will be moved, so the moments need only differ from one another
        return np.where(is_now, np.arange(len(rows)), times)
    moments = np.where(is_now, np.nan, times)
    for user in set(rows.users[is_now].tolist()):
        own = np.flatnonzero(rows.users == user)
        latest = np.fmax.accumulate(np.fmax(moments[own], _BEFORE_ALL_TIMES))[is_now[own]]
        moment = _BEFORE_ALL_TIMES
        for place, before in zip(own[is_now[own]].tolist(), latest.tolist(), strict=True):
            moments[place] = moment = math.nextafter(max(moment, before), math.inf)
    return moments
