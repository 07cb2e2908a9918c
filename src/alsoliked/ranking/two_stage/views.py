"""Views of a history: several ways to weigh its events, such as the last one alone or the recent ones."""

import numpy as np

from alsoliked.algorithms.scorers.factors import Factors
from alsoliked.algorithms.shared.weighting import Weighting, default_weighting
from alsoliked.data.events import Events
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse, tidy
from alsoliked.kernels.two_stage.views import View, ViewedEvents, weigh
from alsoliked.ranking.two_stage.goal import Goal

VIEWS = {
    "last": View(last_step=0),
    "previous": View(first_step=1, last_step=1),
    "recent": View(last_step=11, memory=2.5),
    "earlier": View(last_step=39, memory=12),
    "period": View(half_life=2),
    "season": View(half_life=10),
    "all": View(),
    "favourites": View(favourites=True),
    "rare": View(popularity=-0.5),
    "common": View(popularity=0.5),
}

# The last view of each is its broadest, and the one over which a history's items are averaged.
_VIEWS_FOR = {
    "next": ("last", "previous", "recent", "earlier"),
    "time": ("last", "recent", "period", "season"),
    "last": ("recent", "earlier", "favourites", "all"),
    "random": ("favourites", "rare", "common", "all"),
}
_LATEST_EVENTS = 150  # of a history, except in a random split: earlier ones cost more than they add


class Viewer:
    """Views histories as one model does.

    Args:
        data: The model's data.
        goal: What the model foresees, which decides the views.
        popularity: For each item that the first stage knows, its number of users over the average item's.
    """

    def __init__(self, data: Interactions, goal: Goal, popularity: Array) -> None:
        self.data, self.goal, self.names = data, goal, _VIEWS_FOR[goal.split]
        self._views = np.array([VIEWS[name] for name in self.names], np.float32)
        self._log_popularity = np.log(popularity + 0.05, dtype=np.float32)
        self._weighting, self._seconds = Weighting(default_weighting(data), data.scale), goal.seconds
        self._latest = 1 << 62 if goal.split == "random" else _LATEST_EVENTS

    def view(self, histories: Histories) -> "HistoryViews":
        """The views of `histories`, over the items that the first stage knows."""
        events, n_items = histories.events, len(self._log_popularity)
        if n_items < self.data.n_items and events.items.max(initial=0) >= n_items:
            events = events.where(events.items < n_items)
        likes = np.maximum(self._weighting.weights(events.values), 0)  # a dislike promotes nothing
        viewed = ViewedEvents(
            tidy(events.indptr, np.int64),
            tidy(events.items, np.uint32),
            tidy(events.steps, np.int32),
            likes if self.data.scale else np.log1p(events.values),
            self._ages(events),
            np.empty((len(self.names), len(likes)), np.float32),
        )
        has_likes = np.empty(len(histories), np.bool_)
        weigh(viewed, likes, self._log_popularity, self._views, self._latest, has_likes)
        return HistoryViews(self, histories, events, viewed, has_likes)

    def _ages(self, events: Events) -> Array:
        if events.times is None or self._seconds is None:
            return np.zeros(len(events), np.float32)
        ages: Array = self.data.clock.age(events.times, np.float32)
        ages /= self._seconds
        return ages


class HistoryViews:
    """A batch of histories, as `Viewer.view` gives it."""

    def __init__(
        self, viewer: Viewer, histories: Histories, events: Events, viewed: ViewedEvents, has_likes: Array
    ) -> None:
        self.data, self.goal, self.names = viewer.data, viewer.goal, viewer.names
        self.histories, self.events, self.viewed = histories, events, viewed
        self.has_likes = has_likes
        """Whether each history has anything to recommend from."""
        self._vectors: dict[Factors, Array] = {}

    def vectors(self, scorer: Factors) -> Array:
        """Each history's vector under `scorer`, worked out once for its proposals and its features."""
        if scorer not in self._vectors:
            self._vectors[scorer] = tidy(scorer.vectors(self.histories), np.float32)
        return self._vectors[scorer]

    def table(self, name: str) -> Sparse:
        """One view, with a row for each history. An item may stand in a row more than once."""
        viewed = self.viewed
        return Sparse(viewed.indptr, viewed.items, viewed.weights[self.names.index(name)], self.data.n_items)
