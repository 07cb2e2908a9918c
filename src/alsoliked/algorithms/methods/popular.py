"""The bestsellers: the baseline that every other method has to beat."""

import operator
from dataclasses import dataclass
from typing import Self

import numpy as np

from alsoliked.algorithms.algorithm import Ageing, check_state
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import ANY_ITEM, Scorer, State
from alsoliked.algorithms.shared.popularity import Popularity
from alsoliked.algorithms.shared.weighting import fitted_popularity
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.kernels.ranking.top_k import TopKHeaps, offer_dense, part_of
from alsoliked.kernels.ranking.topk_dot import Panels
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import even_ranges


@register
@dataclass(frozen=True, kw_only=True)
class Popular(Ageing):
    """The items that most users liked: the same list for everyone."""

    name = "popular"
    is_baseline = runs_on_spark = True

    @classmethod
    def default_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        return [cls()]

    def learn_over(self, blocks: UserBlocks) -> State:
        likes: Array = blocks.reduced(
            lambda block, _: fitted_popularity(block, self.half_life).astype(np.float64), operator.add
        )
        return {"likes": likes.astype(np.float32)}

    @property
    def needs_retraining(self) -> bool:
        return False

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _PopularScorer(state["likes"], data, self)


class _PopularScorer(Scorer):
    remainder = "popularity"
    item_limit = ANY_ITEM

    def __init__(self, likes: Array, data: Interactions, algorithm: Popular) -> None:
        super().__init__(data)
        check_state(likes.ndim == 1 and len(likes) <= data.n_items)
        self._panels, self._algorithm = Panels(likes[:, None]), algorithm
        self._likes, self._popularity = likes, Popularity.of(likes, data, algorithm.half_life)
        self.live_counts = [self._popularity]

    def scores(self, histories: Histories) -> Array:
        return self._scores(histories, self.data.n_items)

    def rank(self, histories: Histories, top: TopKHeaps) -> None:
        if histories.now is None:
            self._panels.offer(top, np.minimum(histories.table.lengths, 1)[:, None], self.min_score)
            return
        for start, stop in even_ranges(len(histories), self.batch_size):
            scores = self._scores(histories.part(start, stop), len(top.allowed))
            offer_dense(part_of(top, start, stop), scores, self.min_score)

    def _scores(self, histories: Histories, n_items: int) -> Array:
        likes = self._likes if histories.now is None else histories.now.of(self._popularity).values
        return (histories.table.lengths[:, None] > 0) * likes[:n_items]

    def update_users(self, users: Array) -> State:
        return self._algorithm.learn(self.data)
