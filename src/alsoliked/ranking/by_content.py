"""Ranking by the catalogue, for items and histories that the fitted algorithm knows nothing about.

The fit has not seen cold items, or items that an update brought. So the content model ranks those, and also
ranks for histories that hold one. Its entries follow the algorithm's own, and precede the popular ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from alsoliked.algorithms.scorers.base import Contributions, Scorer
from alsoliked.algorithms.scorers.content import ContentScorer
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.ranking.top_k import Lists, close, each_barring, new_top_k, top_k_for
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.ranking.list_edits import append
from alsoliked.ranking.sources import CONTENT, MODEL, content_scores, content_slope

_RARE_USERS, _RARE_SHARE = 2, 0.05  # an item is rare with at most so many users, and so small a share of all
_BELOW_ANY_SIMILARITY = 2.0  # taken from a cosine, so that it follows even a correlation of −1


def rare_items(data: Interactions) -> Array:
    """Mark the warm items with so few users that their collaborative neighbours are mostly chance."""
    counts = data.item_counts
    is_compared_here = counts == data.fitted_counts  # the data holds all of the item's rows
    return (counts <= min(_RARE_USERS, _RARE_SHARE * data.n_users)) & is_compared_here  # type: ignore[no-any-return]


@dataclass(frozen=True)
class ContentRanker:
    """Extends one model's short lists, and its lists of neighbours, with items that are ranked by content."""

    data: Interactions
    n_fitted: int
    """How many of the items the fit saw. They come first."""
    find_scorer: Callable[[], ContentScorer | None]
    """Called only once there is something to rank, since the content model may have to be learnt."""
    continues_every_list: bool = False
    """Whether every short list may be extended with any item, even if its history has no unfitted item."""

    def continued(
        self, lists: Lists, histories: Histories, allowed: Array, barred: Sparse, main: Scorer
    ) -> Lists:
        """Extend the short ones among the `lists` of `main`. `barred` has a row for each history."""
        table, allowed = histories.table, allowed[: len(self.data.all_items)]
        if max(len(allowed), table.n_cols) <= self.n_fitted and not self.continues_every_list:
            return lists
        is_short = (lists.own < lists.positions.shape[1]) & (table.lengths > 0)
        holds_unfitted = table.row_sums(table.indices >= self.n_fitted) > 0
        for rows, candidates in self._groups(is_short, holds_unfitted, allowed):
            if (scorer := self.find_scorer()) is None:
                break
            asked = histories.take(rows)
            top = top_k_for(barred.take(rows), lists.positions.shape[1], candidates)
            scorer.offer(asked, top, 0.0 if self.continues_every_list else -np.inf)
            more = close(top)
            scores = content_scores(main, np.where(more.positions >= 0, more.scores, 0))
            lists = append(lists, rows, more._replace(scores=scores), CONTENT)
        return lists

    def explainer(self, main: Scorer) -> Scorer:
        """A scorer whose contributions add up to the scores of the entries that `continued` adds."""
        scorer = self.find_scorer()
        assert scorer is not None
        return _RescaledContentScorer(scorer, main)

    def neighbours(self, main: Scorer, items: Array, n: int, allowed: Array) -> Lists:
        """The `n` nearest of each of `items`, by `main` where it knows enough and by content otherwise."""
        is_rare = np.append(self._rare, True)[np.minimum(items, self.n_fitted)]
        by_content = np.full(len(items), isinstance(main, ContentScorer))
        if is_rare.any() and (scorer := self.find_scorer()):
            # Whoever chose a kNN chose its similarity, so content only fills a rare item's list there.
            is_replaced = (items >= self.n_fitted) if main.neighbour_index(of_users=False) else is_rare
            by_content[is_replaced] |= scorer.have_neighbours(items[is_replaced])
        lists = close(new_top_k(len(items), n, allowed))
        if len(rows := np.flatnonzero(~by_content & (items < self.data.n_items))):
            lists = append(lists, rows, nearest(main, items[rows], n, allowed[: self.data.n_items]), MODEL)
        is_short = lists.own < lists.positions.shape[1]
        for rows, candidates in self._groups(is_short, is_rare | by_content, allowed):
            if (scorer := self.find_scorer()) is None:
                break
            more = nearest(scorer, items[rows], n, candidates)
            more.scores[~by_content[rows]] -= _BELOW_ANY_SIMILARITY
            lists = append(lists, rows, more, CONTENT)
        return lists

    def _groups(self, is_short: Array, takes_any: Array, allowed: Array) -> list[tuple[Array, Array]]:
        """Group the short lists by their candidates: any allowed item, or only those the fit did not see."""
        groups, takes_any = [], takes_any | self.continues_every_list
        if len(rows := np.flatnonzero(is_short & takes_any)):
            groups.append((rows, allowed))
        if len(rows := np.flatnonzero(is_short & ~takes_any)) and allowed[self.n_fitted :].any():
            groups.append((rows, allowed & (np.arange(len(allowed)) >= self.n_fitted)))
        return groups

    @cached_property
    def _rare(self) -> Array:
        return rare_items(self.data)[: self.n_fitted]


def nearest(scorer: Scorer, items: Array, n: int, allowed: Array) -> Lists:
    """The `n` nearest of each of `items` by one scorer, among those `allowed`."""
    candidates = new_top_k(len(items), n, allowed, each_barring(items))
    scorer.similar_items(items, candidates)
    return close(candidates)


class _RescaledContentScorer(Scorer):
    """The content scorer, with its scores moved into the band just below those of the `main` scorer."""

    remainder = "ranked by the catalogue alone"

    def __init__(self, content: ContentScorer, main: Scorer) -> None:
        super().__init__(content.data)
        self._content, self._main = content, main

    @property
    def item_limit(self) -> int:
        return len(self.data.all_items)

    def scores(self, histories: Histories) -> Array:
        return content_scores(self._main, self._content.scores(histories))

    def contributions(self, history: Histories, items: Array) -> list[Contributions]:
        parts = self._content.contributions(history, items)
        slopes = content_slope(self._main, np.sum([part.amounts.sum(axis=1) for part in parts], axis=0))
        return [part._replace(amounts=part.amounts * slopes[:, None]) for part in parts]
