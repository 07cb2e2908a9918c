"""Views of a history: several ways to weigh its events, such as the last one alone or the recent ones."""

import numpy as np

from alsoliked.algorithms.scorers.history_views import HistoryViews
from alsoliked.algorithms.shared.weighting import Weighting, default_weighting
from alsoliked.data.clock import Clock
from alsoliked.data.events import Events
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.splits.split import Split
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse, tidy
from alsoliked.kernels.two_stage.views import View, ViewedEvents, weigh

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
    "replay": ("last", "recent", "period", "season"),
    "last": ("recent", "earlier", "favourites", "all"),
    "random": ("favourites", "rare", "common", "all"),
}
_LATEST_EVENTS = 150  # of a history, except in a random split: earlier ones cost more than they add


class Viewer:
    """Weighs the events of histories under each view that one model uses.

    Args:
        data: The model's data.
        split: What the model is trained for, which decides the views.
        popularity: For each item that the first stage knows, its number of users over the average item's.
        is_fitted: Which of the data's items the first stage knows.
    """

    def __init__(self, data: Interactions, split: Split, popularity: Array, is_fitted: Array) -> None:
        self.data, self.split, self.names = data, split, _VIEWS_FOR[split.kind]
        self._is_fitted = None if is_fitted.all() else is_fitted
        self._views = np.array([VIEWS[name] for name in self.names], np.float32)
        self._log_popularity = np.log(popularity + 0.05, dtype=np.float32)
        self._weighting, self._seconds = Weighting(default_weighting(data), data.scale), split.period_seconds
        self._latest = 1 << 62 if split.kind == "random" else _LATEST_EVENTS

    def view(self, histories: Histories) -> HistoryViews:
        """The views of `histories`, over the items that the first stage knows."""
        warm = histories.first_items(self.data.n_items)
        events = warm.events
        if self._is_fitted is not None and not (is_known := self._is_fitted[events.items]).all():
            events = events.where(is_known)
        likes = np.maximum(self._weighting.weights(events.values), 0)  # a dislike promotes nothing
        viewed = ViewedEvents(
            tidy(events.indptr, np.int64),
            tidy(events.items, np.uint32),
            tidy(events.steps, np.int32),
            likes if self.data.scale else np.log1p(events.values),
            self._ages(events, histories.clock or self.data.clock),
            np.empty((len(self.names), len(likes)), np.float32),
        )
        has_likes = np.empty(len(histories), np.bool_)
        weigh(viewed, likes, self._log_popularity, self._views, self._latest, has_likes)
        recent = None
        if self.split.kind == "next":
            weights = viewed.weights[self.names.index("recent")]
            recent = Sparse(viewed.indptr, viewed.items, weights, self.data.n_items)
        return HistoryViews(warm, histories, events, viewed, has_likes, recent)

    def _ages(self, events: Events, clock: Clock) -> Array:
        if events.times is None or self._seconds is None:
            return np.zeros(len(events), np.float32)
        ages: Array = clock.age(events.times, np.float32)
        ages /= self._seconds
        return ages
