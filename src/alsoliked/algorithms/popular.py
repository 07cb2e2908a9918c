"""The bestsellers: the baseline that every other method has to beat."""

from dataclasses import dataclass

import numpy as np

from alsoliked.algorithms.algorithm import Ageing, sound
from alsoliked.algorithms.histories import Histories
from alsoliked.algorithms.scorer import Scorer, State
from alsoliked.algorithms.weighting import popularity
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.jit import Array
from alsoliked.kernels.panels import Panels
from alsoliked.kernels.ranking import Shortlist


@dataclass(frozen=True, kw_only=True)
class Popular(Ageing):
    """The items that most users liked: the same list for everyone."""

    name = "popular"

    def learn(self, data: Interactions) -> State:
        return {"likes": popularity(data, self.half_life)}

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _Likes(state["likes"], data, self)


class _Likes(Scorer):
    remainder = "popularity"

    def __init__(self, likes: Array, data: Interactions, algorithm: Popular) -> None:
        super().__init__(data)
        sound(likes.ndim == 1 and len(likes) <= data.n_items)
        self._panels, self._algorithm = Panels(likes[:, None]), algorithm

    def scores(self, histories: Histories) -> Array:
        return self._panels.scores(np.minimum(histories.table.lengths, 1)[:, None])

    def rank(self, histories: Histories, shortlist: Shortlist) -> None:
        self._panels.offer(shortlist, np.minimum(histories.table.lengths, 1)[:, None], self.above)

    def relearnt(self, users: Array) -> State:
        return self._algorithm.learn(self.data) if self.data.complete else {}
