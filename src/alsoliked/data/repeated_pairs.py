"""The rules for a repeated pair: the latest rating wins, and implicit values add up."""

import time
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.rows import CART, DISLIKE, INTEREST, POSTED, RETURN, Rows, joined, user_slices
from alsoliked.data.slices import SLICE
from alsoliked.machine import require_memory

Feedback = Literal["ratings", "implicit"]

# At the peak of combining repeats: the rows, the pairs and, for implicit feedback, the log.
_BYTES_PER_ROW = {"ratings": 45, "implicit": 80}
_ROUNDING = 1e-7  # 0.1 + 0.2 - 0.3 is a full return, whatever floating point says
_DAY = 86_400


def combine_repeats(rows: Rows, feedback: Feedback) -> tuple[Rows, dict[str, int]]:
    """One row for each pair, and the number of rows that were merged or dropped, by reason.

    Args:
        rows: Sorted by user and item, and in the order of the input within each pair.
        feedback: Which of the two rules applies.
    """
    starts_pair = np.ones(len(rows), np.bool_)
    starts_pair[1:] = (rows.items[1:] != rows.items[:-1]) | (rows.users[1:] != rows.users[:-1])
    n_pairs = int(np.count_nonzero(starts_pair))
    if n_pairs == len(rows) and (feedback == "ratings" or (rows.values > 0).all()):
        return rows, {}
    combine = _latest if feedback == "ratings" else _summed
    if len(rows) <= SLICE:
        pairs = combine(rows, np.flatnonzero(starts_pair))
    else:
        require_memory(len(rows) * _BYTES_PER_ROW[feedback], f"combining {len(rows):,} rows", "use fewer")
        # A few users at a time, since the rules need several times the memory of the rows that they work on.
        parts = (combine(rows.take(part), np.flatnonzero(starts_pair[part])) for part in user_slices(rows))
        pairs = joined(parts, n_pairs)
    repeated, netted = len(rows) - n_pairs, n_pairs - len(pairs)
    if feedback == "ratings":
        return pairs, {"repeated ratings, of which the latest was kept": repeated}
    undone = "pairs of user and item undone by a dislike, a return or a removal from the cart"
    return pairs, {"repeated rows added to their pair": repeated, undone: netted}


def _latest(rows: Rows, starts: NDArray[np.int64]) -> Rows:
    sizes = np.diff(starts, append=len(rows))
    # Seeing an item again does not take back its rating.
    eligible = ~np.isnan(rows.values)
    eligible |= ~np.repeat(np.logical_or.reduceat(eligible, starts), sizes)
    if rows.times is not None and rows.origins is not None and (is_ahead := rows.times > time.time()).any():
        # A future date in a file is a typo or another time zone, so a posted rating wins over it.
        is_posted = eligible & (rows.origins == POSTED) & ~np.isnan(rows.values)
        eligible &= is_posted | ~(is_ahead & np.repeat(np.logical_or.reduceat(is_posted, starts), sizes))
    if rows.times is not None:
        # A row without a time cannot be placed among the others, so it is settled by row order.
        newest = np.fmax.reduceat(np.where(eligible, rows.times, np.nan), starts)
        eligible &= ~(rows.times < np.repeat(newest, sizes))
    return rows.take(np.maximum.reduceat(np.where(eligible, np.arange(len(rows)), -1), starts))


def _summed(rows: Rows, starts: NDArray[np.int64]) -> Rows:
    values = standing_values(rows, starts)
    totals = np.add.reduceat(values, starts)
    bought = values > 0
    repeats = np.add.reduceat(bought * (1.0 if rows.repeats is None else rows.repeats), starts)
    times = None if rows.times is None else np.fmax.reduceat(np.where(bought, rows.times, np.nan), starts)
    pairs = Rows(
        rows.users[starts], rows.items[starts], totals.astype(np.float32), times, repeats.astype(np.float32)
    )
    return pairs if bought.all() else pairs.take(is_positive_total(values, starts))


def standing_values(rows: Rows, starts: NDArray[np.int64]) -> NDArray[np.float64]:
    """The values of implicit `rows`, with 0 for those that were taken back in full or whose pair is disliked.

    A return takes back only the goal, and a removal only the cart. Neither takes back a later event, and a
    later goal lifts a dislike. Each pair begins at one of `starts`.
    """
    values = rows.values.astype(np.float64)
    if rows.effects is None or values.min(initial=0) >= 0:
        return values
    sizes, groups = np.diff(starts, append=len(rows)), rows.effects & (INTEREST | CART)
    times, is_dislike = _times_of_effect(rows), rows.effects == DISLIKE
    is_disliked = np.logical_or.reduceat(is_dislike, starts).repeat(sizes)
    last_dislike = np.maximum.reduceat(np.where(is_dislike, times, -np.inf), starts).repeat(sizes)
    values[is_disliked & (times <= last_dislike)] = 0
    pairs = np.arange(len(starts)).repeat(sizes)
    for group in np.unique(groups):
        is_own = groups == group
        is_undo = is_own & (values < 0) & (rows.effects & (RETURN | CART) > 0)
        undone = np.flatnonzero(is_own & np.logical_or.reduceat(is_undo, starts).repeat(sizes))
        undone = undone[np.lexsort((is_undo[undone], times[undone], pairs[undone]))]
        values[undone[_are_settled(values[undone], is_undo[undone], pairs[undone])]] = 0
        values[is_own & ~is_positive_total(values * is_own, starts).repeat(sizes)] = 0
    has_goal = np.logical_or.reduceat((values > 0) & (rows.effects & INTEREST == 0), starts).repeat(sizes)
    return np.where(is_disliked & ~has_goal, 0, values)


def _times_of_effect(rows: Rows) -> NDArray[np.float64]:
    """Each row's time. A negative row is as late as it can be: last of all if untimed, or last in its day."""
    times = np.full(len(rows), np.nan) if rows.times is None else rows.times
    latest = np.where(times % _DAY == 0, times + _DAY - 1e-3, np.nan_to_num(times, nan=np.inf))
    return np.where(rows.values < 0, latest, np.nan_to_num(times, nan=-np.inf))


def _are_settled(
    values: NDArray[np.float64], is_undo: NDArray[np.bool_], pairs: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Mark each pair's rows up to the last undo that leaves nothing. Each pair's rows are by time."""
    starts = np.flatnonzero(np.diff(pairs, prepend=-1))
    sizes, places, running = np.diff(starts, append=len(pairs)), np.arange(len(pairs)), values.cumsum()
    running -= (running - values)[starts].repeat(sizes)
    # Nothing is left where the running total is at its lowest, if that is 0 or less.
    lowest = np.minimum.reduceat(np.where(is_undo, running, 0), starts).clip(max=0)
    lowest += _ROUNDING * np.add.reduceat(np.abs(values), starts)
    empties = np.where(is_undo & (running <= lowest.repeat(sizes)), places, -1)
    return np.less_equal(places, np.maximum.reduceat(empties, starts).repeat(sizes))


def is_positive_total(values: NDArray[np.float64], starts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether anything is left after returns, in each run of `values` that begins at one of `starts`."""
    return np.greater(np.add.reduceat(values, starts), _ROUNDING * np.add.reduceat(np.abs(values), starts))
