"""The one path from histories to lists, for Python, the commands, HTTP, evaluation and Spark.

1. Candidates: the items that pass the filters. What is left out here never comes back.
2. Scores: the scorer offers its scores, and each history keeps its best.
3. Fallback: content continues a list where the fit did not see an item, and popular candidates fill what is
   left: those of the user's segment, for somebody with no history. `sources` has the scores of each.
4. Rules that reorder or thin a list act on the `Lists` that step 3 leaves, at the end of `rank`. They
   need steps 1 to 3 to run with a larger `n`.
5. Cut: each list ends after `n`. Without rules, the heaps of step 2 have done that already.
"""

from typing import NamedTuple

import numpy as np

from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.data.histories import Histories
from alsoliked.data.user_attributes import Segment
from alsoliked.kernels.jit import Array
from alsoliked.kernels.ranking import Lists, TopKHeaps, close, fill, new_top_k, offer_dense, offer_sparse
from alsoliked.kernels.sparse import Sparse
from alsoliked.ranking.by_content import ContentRanker, nearest
from alsoliked.ranking.item_stats import ItemStats
from alsoliked.ranking.list_edits import insert
from alsoliked.ranking.segments import Segments
from alsoliked.ranking.sources import POPULAR, SEGMENT, fallback_scores, origins

_FIRST_EXPLORED = 1  # the index of the first place for new items; it does not depend on the list's length


class Selection(NamedTuple):
    """Filters, worked out for one model."""

    allowed: Array
    """Whether each item may be listed. It goes on past `data.items` only where new items are asked for."""
    include_seen: bool
    stats: ItemStats
    """Of the same items as `allowed`."""
    no_fallback: bool = False
    content: ContentRanker | None = None
    segments: Segments | None = None
    explored: "tuple[int, Selection] | None" = None
    """How many places go to items that nobody has had, and the selection of those items."""

    @property
    def widest_stats(self) -> ItemStats:
        """Those of every item that a list may hold."""
        return self.stats if self.explored is None else self.explored[1].stats


def rank(scorer: Scorer, histories: Histories, n: int, selection: Selection) -> Lists:
    """The best `n` items for each history."""
    lists = _best(scorer, histories, n, selection)
    if selection.explored is not None:
        places, new_items = selection.explored
        lists = insert(lists, _best(scorer, histories, min(n, places), new_items), _FIRST_EXPLORED, n)
    return lists


def similar_items(scorer: Scorer, items: Array, n: int, selection: Selection) -> Lists:
    """The `n` nearest of each of `items`. Popular items never fill a list of neighbours."""
    if selection.content is None:
        return nearest(scorer, items, n, selection.allowed)
    return selection.content.neighbours(scorer, items, n, selection.allowed)


def best_of(candidates: Sparse, n: int, selection: Selection) -> Lists:
    """The best `n` of each row of a table of scores, in which NaN is no candidate. There is no fallback."""
    top = new_top_k(candidates.n_rows, min(n, candidates.lengths.max(initial=1)), selection.allowed)
    offer_sparse(top, candidates)
    return close(top)


def _best(scorer: Scorer, histories: Histories, n: int, selection: Selection) -> Lists:
    """Steps 1 to 3."""
    whole, n_items = histories.with_new_items().table, scorer.data.n_items
    seen = None if selection.include_seen else (whole.indptr, whole.indices)
    candidates = offered = new_top_k(len(histories), n, selection.allowed, seen)
    table = whole if scorer.scores_new_items else histories.table
    if not scorer.scores_new_items and max(len(selection.allowed), whole.n_cols) > n_items:
        seen = None if selection.include_seen else (table.indptr, table.indices)
        offered = new_top_k(len(histories), 1, selection.allowed[:n_items], seen)
        offered = offered._replace(heaps=candidates.heaps)
    if len(table.indices) and (offered is candidates or offered.allowed.any()):
        scorer.rank(histories, offered)
    lists = close(candidates)
    width = lists.positions.shape[1]
    if selection.content is not None and lists.own.min(initial=width) < width:
        lists = selection.content.continued(
            lists, histories, selection.allowed, selection.include_seen, scorer
        )
    if not selection.no_fallback and lists.own.min(initial=width) < width:
        _add_popular(lists, candidates, scorer, selection.stats)
        if histories.segments is not None:
            lists = _with_segments(lists, histories, scorer, selection)
    return lists


def _add_popular(lists: Lists, candidates: TopKHeaps, scorer: Scorer, stats: ItemStats) -> None:
    fill(lists, candidates, stats.by_popularity, stats.popularity)
    added = lists.filled()
    lists.scores[added] = fallback_scores(scorer, lists.scores[added])
    if lists.origins is not None:
        lists.origins[added] = POPULAR


def _with_segments(lists: Lists, histories: Histories, scorer: Scorer, selection: Selection) -> Lists:
    """`lists`, in which somebody with attributes and no history has the popular items of their segment."""
    rows_of: dict[Segment, list[int]] = {}
    for row in np.flatnonzero(histories.with_new_items().table.lengths == 0).tolist():
        rows_of.setdefault(histories.segments[row], []).append(row)  # type: ignore[index]
    marks = origins(lists)
    for segment, rows in rows_of.items():
        if selection.segments is None or (lifts := selection.segments.lifts(segment)) is None:
            continue
        popularity = selection.stats.popularity.copy()
        popularity[: len(lifts)] *= lifts
        top = new_top_k(1, lists.positions.shape[1], selection.allowed)
        offer_dense(top, popularity[None])
        best = close(top)
        lists.positions[rows], marks[rows] = best.positions, SEGMENT
        lists.scores[rows] = fallback_scores(scorer, np.maximum(best.scores, 0))
    return lists._replace(origins=marks)
