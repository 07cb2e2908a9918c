"""The one path from histories to lists, for Python, the commands, HTTP, evaluation and Spark.

1. Candidates: the items that pass the filters. What is left out here never comes back.
2. Scores: the scorer offers its scores, and each history keeps its best.
3. Fallback: popular candidates fill what is left, with scores below all of the scorer's.
4. Rules that reorder or thin a list act on the `Lists` that step 3 leaves, at the end of `rank`. They
   need steps 1 to 3 to run with a larger `n`.
5. Cut: each list ends after `n`. Without rules, the heaps of step 2 have done that already.
"""

from typing import NamedTuple

import numpy as np

from alsoliked.algorithms.scorers.base import Scorer, score_floor
from alsoliked.data.histories import Histories
from alsoliked.kernels.jit import Array
from alsoliked.kernels.ranking import Lists, TopKHeaps, close, each_barring, fill, new_top_k
from alsoliked.ranking.item_stats import ItemStats


class Selection(NamedTuple):
    """Filters, worked out for one model."""

    allowed: Array
    """Whether each item may be listed."""
    include_seen: bool
    stats: ItemStats
    no_fallback: bool = False


def rank(scorer: Scorer, histories: Histories, n: int, selection: Selection) -> Lists:
    """The best `n` items for each history."""
    seen = None if selection.include_seen else (histories.table.indptr, histories.table.indices)
    candidates = new_top_k(len(histories), n, selection.allowed, seen)
    if len(histories.table.indices):
        scorer.rank(histories, candidates)
    lists = close(candidates)
    if not selection.no_fallback and lists.own.min(initial=n) < lists.positions.shape[1]:
        _add_fallback(lists, candidates, scorer, selection.stats)
    return lists


def similar_items(scorer: Scorer, items: Array, n: int, allowed: Array) -> Lists:
    """The `n` nearest of each of `items`, among those `allowed`. Neighbours have no fallback."""
    candidates = new_top_k(len(items), n, allowed, each_barring(items))
    scorer.similar_items(items, candidates)
    return close(candidates)


def fallback_scores(scorer: Scorer, popularity: Array) -> Array:
    """Scores that rise with popularity and stay below the scorer's floor: -1 / (1 + popularity), usually.

    They depend on neither the user nor the list, so rows of different users can be sorted together.
    """
    floor = score_floor(scorer)
    return (floor - max(1.0, abs(floor)) / (1.0 + popularity.astype(np.float64))).astype(np.float32)


def _add_fallback(lists: Lists, candidates: TopKHeaps, scorer: Scorer, stats: ItemStats) -> None:
    fill(lists, candidates, stats.by_popularity, stats.popularity)
    added = lists.filled()
    lists.scores[added] = fallback_scores(scorer, lists.scores[added])
