"""The users who are most likely to want an item next.

A model says how a user would divide their next items, and not how many those will be. So a user's score is
the item's share of their scores for everything that they lack, times their share of recent activity.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from alsoliked.algorithms.hubs import hub_users
from alsoliked.algorithms.scorers.base import Scorer, checked_scores
from alsoliked.algorithms.scorers.content import ContentScorer
from alsoliked.algorithms.weighting import Weighting
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions, count
from alsoliked.kernels.jit import Array
from alsoliked.kernels.ranking import close, new_top_k
from alsoliked.kernels.threads import even_ranges, run, single_threaded_blas

_WITHOUT_EVIDENCE = 0.01  # the share, as a part of an average item's, where the model sees no interest


class Audiences:
    """Ranks the users of one model. `scorer_of` gives the scorer that knows an item."""

    def __init__(self, data: Interactions, scorer_of: Callable[[int], Scorer]) -> None:
        self._data, self._scorer_of = data, scorer_of

    def ranked(self, item: int) -> tuple[Array, Array]:
        """Every user who lacks `item`, the likeliest first, and their scores."""
        data, scorer = self._data, self._scorer_of(item)
        shares = np.zeros(data.n_users)

        def job(start: int, stop: int) -> None:
            shares[start:stop] = _shares(
                scorer, Histories.of(data, np.arange(start, stop, dtype=np.int32)), item
            )

        with single_threaded_blas(numpy_only=True):
            run(job, even_ranges(data.n_users, min(256, scorer.batch_size)), "Scoring every user")
        scores = (shares + _WITHOUT_EVIDENCE / data.n_items) * self._activity
        scores[np.searchsorted(data.indptr, np.flatnonzero(data.indices == item), "right") - 1] = 0
        users = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
        return users, scores[users]

    @cached_property
    def _activity(self) -> Array:
        """Each user's number of items, over the mean. One that is as old as the data counts half."""
        data = self._data
        span = float(data.clock.age(data.clock.last_times).max(initial=0))
        weights = Weighting("binary", None, span or None, data.clock).aged(np.ones(len(data)), data.times)
        activity: Array = count(data.pair_users(), data.n_users, weights)
        activity[hub_users(data)] = 0
        activity *= data.n_users / max(activity.sum(), 1e-9)
        return activity


def _shares(scorer: Scorer, histories: Histories, item: int) -> Array:
    """For each history, the part that `item` has of the positive scores of all the items that it lacks."""
    scores, table = checked_scores(scorer, histories).copy(), histories.table
    seen = table.first_columns(scores.shape[1])
    scores[seen.spread(np.arange(len(histories))), seen.indices] = np.nan
    if item >= scores.shape[1]:
        scores = np.column_stack([scores, _scores_of_new_item(scorer, histories, item)])
    if scorer.min_score < 0:  # such as ratings, where only what is above the user's mean shows an interest
        is_scored = np.isfinite(scores)
        scores -= (scores.sum(axis=1, where=is_scored) / np.maximum(is_scored.sum(axis=1), 1))[:, None]
    np.fmax(scores, 0, out=scores)
    totals = scores.sum(axis=1, dtype=np.float64)
    return scores[:, min(item, scores.shape[1] - 1)] / np.where(totals > 0, totals, 1)


def _scores_of_new_item(scorer: Scorer, histories: Histories, item: int) -> Array:
    if not isinstance(scorer, ContentScorer):
        return np.full(len(histories), np.nan, np.float32)
    top = new_top_k(len(histories), 1, np.arange(len(scorer.data.all_items)) == item)
    scorer.offer(histories, top, -np.inf)
    return close(top).scores[:, 0]
