"""Joining and reordering batches of lists, without ever listing an item twice."""

import numpy as np

from alsoliked.kernels.ranking.top_k import Boosts, Lists
from alsoliked.kernels.runtime.jit import Array
from alsoliked.ranking.sources import is_fallback, origins


def append(lists: Lists, rows: Array, more: Lists, origin: int) -> Lists:
    """Continue some short lists, in place, with the entries of `more` that they lack.

    Args:
        lists: Lists that have had no fallback yet.
        rows: Which of them to continue.
        more: A list for each of `rows`.
        origin: What scored `more`.
    """
    keep = (more.positions >= 0) & ~_are_listed(more.positions, lists.positions[rows])
    places = lists.own[rows][:, None] + keep.cumsum(axis=1) - 1
    keep &= places < lists.positions.shape[1]
    cells, marks = (rows[keep.nonzero()[0]], places[keep]), origins(lists)
    lists.positions[cells], lists.scores[cells], marks[cells] = (
        more.positions[keep],
        more.scores[keep],
        origin,
    )
    lists.own[rows] += keep.sum(axis=1)
    return lists._replace(origins=marks)


def insert(lists: Lists, more: Lists, place: int, n: int) -> Lists:
    """Insert the entries of `more` at index `place` of each list, drop duplicates, and cut to `n`."""
    positions = np.where(_are_listed(lists.positions, more.positions), -1, lists.positions)
    is_before = (positions >= 0).cumsum(axis=1) <= place
    groups = np.hstack([np.where(is_before, 0, 2), np.ones(more.positions.shape, np.int64)])
    both = side_by_side([lists._replace(positions=positions, origins=origins(lists)), more])
    return taken(both, np.argsort(np.where(both.positions < 0, 3, groups), axis=1, kind="stable")[:, :n])


def side_by_side(parts: list[Lists]) -> Lists:
    """Concatenate the parts' lists row by row. Empty places remain, so pass the result to `taken`."""
    positions, scores = (
        np.hstack([part.positions for part in parts]),
        np.hstack([part.scores for part in parts]),
    )
    return Lists(positions, scores, sum(part.own for part in parts), np.hstack(list(map(origins, parts))))  # type: ignore[arg-type]


def taken(lists: Lists, places: Array) -> Lists:
    """The entries at these `places` of each list, where -1 is none."""
    cells = np.arange(len(places))[:, None], places
    positions, scores, marks = lists.positions[cells], lists.scores[cells], origins(lists)[cells]
    positions[places < 0] = -1
    return Lists(positions, scores, ((positions >= 0) & ~is_fallback(marks)).sum(axis=1), marks)


def skip(lists: Lists, offset: int) -> Lists:
    """Cut the first `offset` entries from each list. The others keep their ranks."""
    if not offset:
        return lists
    offset = min(offset, lists.positions.shape[1])
    n_empty = int(offset == lists.positions.shape[1])  # lists always have at least one place

    def rest(cells: Array, empty: float = 0) -> Array:
        return np.pad(cells[:, offset:], ((0, 0), (0, n_empty)), constant_values=empty)

    boosts = lists.boosts and Boosts(rest(lists.boosts.factors, np.nan), rest(lists.boosts.plain_scores))
    own = np.maximum(lists.own - offset, 0)
    return Lists(rest(lists.positions, -1), rest(lists.scores), own, rest(origins(lists)), boosts, offset)


def _are_listed(positions: Array, listed: Array) -> Array:
    """Whether each entry of `positions` is in the same row of `listed`."""
    rows = np.arange(len(positions), dtype=np.int64)[:, None] << 32
    return np.isin(rows + positions, rows + listed)
