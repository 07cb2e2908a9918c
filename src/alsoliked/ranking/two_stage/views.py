"""Views of a history: several ways to weigh its events, such as the last one alone or the recent ones."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from alsoliked.algorithms.scorers.factors import Factors
from alsoliked.algorithms.weighting import Weighting
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.jit import Array
from alsoliked.kernels.sparse import Sparse, tidy
from alsoliked.ranking.two_stage.goal import Goal

_LATEST_EVENTS = 150  # of a history, except in a random split: earlier ones cost more than they add


class HistoryViews:
    """A batch of histories, over the items that the first stage knows.

    Args:
        histories: The histories.
        data: The model's data.
        goal: What the model foresees, which decides the views.
        popularity: Each known item's number of users, over that of the average item.
    """

    def __init__(self, histories: Histories, data: Interactions, goal: Goal, popularity: Array) -> None:
        events = histories.events
        if events.items.max(initial=0) >= len(popularity):
            events = events.where(events.items < len(popularity))
        self.histories, self.events, self.data, self.goal = histories, events, data, goal
        self.popularity, self.lengths = popularity, events.lengths
        self.indptr, self.items = tidy(events.indptr, np.int64), tidy(events.items, np.uint32)
        kind = "signed" if data.scale else "log" if data.event_weights else "binary"
        self.likes = np.maximum(Weighting(kind, data.scale).weights(events.values), 0)
        """Each event's weight. A dislike has none, so it promotes nothing."""
        self._vectors: dict[Factors, Array] = {}
        self.names = _VIEWS_FOR[goal.split]
        self.weights = np.empty((len(self.names), len(events)), np.float32)
        """A row for each view, and a column for each event."""
        for row, name in enumerate(self.names):
            np.multiply(VIEWS[name](self), self.likes, out=self.weights[row], casting="unsafe")
        if goal.split != "random" and self.lengths.max(initial=0) > _LATEST_EVENTS:
            self.weights *= self.indptr[1:].repeat(self.lengths) - np.arange(len(events)) <= _LATEST_EVENTS

    @cached_property
    def owners(self) -> Array:
        """Each event's history."""
        return self.events.owners()

    @cached_property
    def has_likes(self) -> Array:
        """Whether each history has anything to recommend from."""
        return self.sums(self.likes) > 0

    @cached_property
    def steps_back(self) -> Array:
        """How many steps of its history come after each event."""
        return self.events.steps_back().astype(np.float32)

    @cached_property
    def periods_back(self) -> Array:
        """Each event's age, in periods. Without times it is 0."""
        if self.events.times is None or self.goal.seconds is None:
            return np.zeros(len(self.events), np.float32)
        return self.data.clock.age(self.events.times, np.float32) / np.float32(self.goal.seconds)  # type: ignore[no-any-return]

    @cached_property
    def amounts(self) -> Array:
        """Each event's rating or, for implicit feedback, the logarithm of its value."""
        return self.likes if self.data.scale else np.log1p(self.events.values)

    def vectors(self, scorer: Factors) -> Array:
        """Each history's vector under `scorer`, worked out once for its proposals and its features."""
        if scorer not in self._vectors:
            self._vectors[scorer] = tidy(scorer.vectors(self.histories), np.float32)
        return self._vectors[scorer]

    def sums(self, per_event: Array) -> Array:
        """The total for each history."""
        return np.bincount(self.owners, per_event, len(self.lengths))

    def table(self, name: str) -> Sparse:
        """One view, with a row for each history. An item may stand in a row more than once."""
        weights = self.weights[self.names.index(name)]
        return Sparse(self.indptr, self.items, weights, len(self.popularity)).where(weights > 0)


def _decay(steps: Array, memory: float, reach: int) -> Array:
    weights: Array = np.exp(steps * np.float32(-1 / memory)) * (steps < reach)
    return weights


def _strength(views: HistoryViews) -> Array:
    """Each event's amount over the mean of its history, squared, so that favourites stand out."""
    means = views.sums(views.amounts) / np.maximum(views.lengths, 1)
    return (views.amounts / np.maximum(means, 1e-9)[views.owners]) ** 2


VIEWS: dict[str, Callable[[HistoryViews], Array | float]] = {
    "last": lambda views: views.steps_back == 0,
    "previous": lambda views: views.steps_back == 1,
    "recent": lambda views: _decay(views.steps_back, 2.5, 12),
    "earlier": lambda views: _decay(views.steps_back, 12, 40),
    "period": lambda views: np.exp2(-views.periods_back / 2),
    "season": lambda views: np.exp2(-views.periods_back / 10),
    "all": lambda views: 1.0,
    "favourites": _strength,
    "rare": lambda views: (views.popularity[views.items] + 0.05) ** -0.5,
    "common": lambda views: (views.popularity[views.items] + 0.05) ** 0.5,
}
"""What each view multiplies the events' weights by."""

# The last view of each is its broadest, and the one over which a history's items are averaged.
_VIEWS_FOR = {
    "next": ("last", "previous", "recent", "earlier"),
    "time": ("last", "recent", "period", "season"),
    "last": ("recent", "earlier", "favourites", "all"),
    "random": ("favourites", "rare", "common", "all"),
}
