"""The part of the second stage that goes by the live state: its candidates, and its features.

It needs nothing that the fit learnt about an item, so it serves one that is minutes old. To add a feature,
add a function to `_FEATURES` that yields a name and a row of values, or several of each. Names are as in
`features`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from alsoliked.data.histories import Histories
from alsoliked.data.live.activity import HALF_LIVES, Activity
from alsoliked.data.live.changes import widened
from alsoliked.kernels.indptr import contains, pair_keys
from alsoliked.kernels.ranking.top_k import close, new_top_k, offer_dense, offer_sparse, top_k_for
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.kernels.two_stage import live as kernels

AT_PACE = HALF_LIVES.tolist().index(1)
"""The row of `Activity.counts` whose half-life is the data's pace."""
ON_PAGE = "page:given"

# The half-life, as a row of `Activity.counts`, and the length of each list that proposes candidates.
_POPULAR = ((AT_PACE - 2, 50), (AT_PACE, 40))
_UNFITTED = (AT_PACE - 1, 20)
_SPARE = 4  # times as many are kept ready, since a user has had some of them
_LIFT, _HAD_ALREADY = 1.5, 2.0
_LATEST_EVENTS = 150
_OLDEST = 2 * HALF_LIVES[-1]  # paces. No age is higher, so that a long silence gives the network nothing new.
_SHOWN_HALF_LIVES = slice(AT_PACE + 2)

_Features = Iterator[tuple[Sequence[str], Array]]


class LiveView(NamedTuple):
    """A batch of histories, and the live state at the moment when they are asked about."""

    histories: Histories
    activity: Activity
    events: kernels.AgedEvents
    """The liked ones among each history's latest events, on any item that the live state knows."""

    @property
    def has_likes(self) -> Array:
        return self.events.indptr[1:] > self.events.indptr[:-1]


class LiveStage:
    """Proposes what is popular now, and describes any candidate by the live state.

    Args:
        activity: As the model holds it.
        is_fitted: Which items the first stage's algorithms know.
    """

    n_lists = len(_POPULAR) + 1

    def __init__(self, activity: Activity, is_fitted: Array) -> None:
        self.activity, self._is_fitted = activity, is_fitted
        self._popular: WeakKeyDictionary[Activity, list[tuple[Array, Array]]] = WeakKeyDictionary()

    def view(self, histories: Histories) -> LiveView:
        """Set `histories` against their moment."""
        activity = self.activity if histories.now is None else histories.now.of(self.activity)
        events = histories.events
        is_kept = events.items < activity.n_items
        if activity.scale:
            is_kept &= ~(events.values <= np.float32(activity.scale.disliked_at))
        if len(events) > _LATEST_EVENTS:
            is_kept &= events.indptr[1:].repeat(events.lengths) - np.arange(len(events)) <= _LATEST_EVENTS
        kept = is_kept.nonzero()[0]
        items = events.items[kept]
        times = np.full(len(kept), np.nan) if events.times is None else events.times[kept]
        ages = _ages(activity, np.append(times, activity.first_seen[items])).reshape(2, -1)
        aged = kernels.AgedEvents(kept.searchsorted(events.indptr), items, *ages)
        return LiveView(histories, activity, aged)

    def propose(self, view: LiveView, *, seen: bool) -> list[Array]:
        """The heaps of each list of candidates. `seen` lets in the items that a history bars."""
        n_rows, heaps = len(view.histories), []
        is_known = view.activity.people > 0
        for (_, size), (items, counts) in zip(
            (*_POPULAR, _UNFITTED), self._popular_in(view.activity), strict=True
        ):
            top = top_k_for(view.histories.barred(), size, is_known, include_seen=seen)
            indptr = np.arange(n_rows + 1) * len(items)
            offer_sparse(top, Sparse(indptr, np.tile(items, n_rows), np.tile(counts, n_rows), len(is_known)))
            heaps.append(top.heaps)
        return heaps

    def _popular_in(self, activity: Activity) -> list[tuple[Array, Array]]:
        if (found := self._popular.get(activity)) is None:
            is_unfitted = ~widened(self._is_fitted[: activity.n_items], activity.n_items)
            lists = [(*each, np.ones_like(is_unfitted)) for each in _POPULAR] + [(*_UNFITTED, is_unfitted)]
            found = self._popular[activity] = [
                _best(activity.counts[row], size, among) for row, size, among in lists
            ]
        return found


def lift_on_page(view: LiveView, page: Sparse) -> Array:
    """What to add to the logits of a page's items, for a model that has had no impressions to learn from.

    A list of news mostly foresees what the site will put in front of people, which is whatever is newest.
    For the items of a page that is settled, so what counts for more is how well each has done in its life.
    """
    own = view.histories.barred()
    has_had = contains(pair_keys(own.indptr, own.indices), pair_keys(page.indptr, page.indices))
    people = view.activity.counts[AT_PACE + 1, page.indices]
    return (_LIFT * np.log(people + 0.1) - _HAD_ALREADY * has_had).astype(np.float32)  # type: ignore[no-any-return]


def suits_taste(view: LiveView, items: Array) -> Array:
    """Whether the people of each of `items` are more like those of a single history than the average is."""
    activity = view.activity
    own = (activity.taste_sums[view.events.items] / (activity.people[view.events.items, None] + 1)).sum(
        axis=0
    )
    return np.greater(activity.taste_sums[items] @ own, 0)  # type: ignore[no-any-return]


def _best(counts: Array, size: int, among: Array) -> tuple[Array, Array]:
    offer_dense(top := new_top_k(1, _SPARE * size, among), counts[None], 0.0)
    return close(top).as_sparse(len(among)).row(0)


def _ages(activity: Activity, times: Array) -> Array:
    """In paces. Somebody's event with no time, and an item that nobody has had, are of this moment."""
    return np.minimum(activity.ages(times) / activity.pace, _OLDEST, dtype=np.float32)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class _Source:
    view: LiveView
    candidates: Sparse
    votes: Array
    slots: Array
    is_page: bool

    def rows(self, names: Sequence[str]) -> Array:
        return np.zeros((len(names), len(self.candidates.indices)), np.float32)

    @cached_property
    def counts(self) -> Array:
        return self.view.activity.counts.take(self.candidates.indices, axis=1)

    @cached_property
    def ages(self) -> Array:
        """The time since each candidate's first event, and since its last."""
        activity, items = self.view.activity, self.candidates.indices
        return _ages(activity, np.append(activity.first_seen[items], activity.last_seen[items])).reshape(
            2, -1
        )


def live_features(
    view: LiveView, candidates: Sparse, votes: Array, slots: Array, *, is_page: bool
) -> tuple[list[str], list[Array]]:
    """Every feature's name, and blocks of float32 rows with their values.

    Args:
        view: The histories.
        candidates: A row of items for each.
        votes: Theirs, from each list of `LiveStage.propose`.
        slots: The kernels' working memory.
        is_page: Whether the candidates are a page that the site has chosen already.
    """
    source = _Source(view, candidates, votes, slots, is_page)
    found = [each for feature in _FEATURES for each in feature(source)]
    return [name for names, _ in found for name in names], [rows for _, rows in found]


def _named(prefix: str, details: Sequence[object]) -> list[str]:
    return [f"{prefix}{detail}" for detail in details]


_LIVES = [f"{half_life:.2g}" for half_life in HALF_LIVES]
_VOTES = _named("trend:vote ", range(LiveStage.n_lists))
COUNTS = _named("trend:people ", _LIVES)
_SHARES = _named("trend:share of the best ", _LIVES)
_GROWTH = _named("trend:growth ", _LIVES[:-1])
_HABITS, _CHANCES = _named("habit:", kernels.HABITS), _named("chance:", kernels.CHANCES)
_TASTE, _IGNORED = _named("taste:", kernels.TASTE), _named("ignored:", kernels.IGNORED)
_SHOWN = [
    _named(f"shown:{what} ", _LIVES[_SHOWN_HALF_LIVES])
    for what in ("people", "share of the best", "click rate")
]


def _popularity(source: _Source) -> _Features:
    """How many people have taken the candidate, at each half-life."""
    activity, counts, items = source.view.activity, source.counts, source.candidates.indices
    yield _VOTES, source.votes
    yield COUNTS, counts
    yield _SHARES, counts / (activity.highest_counts + np.float32(1e-3))
    shares = counts / (activity.total_counts + np.float32(1e-3)) + np.float32(1e-3)
    yield _GROWTH, np.log(shares[:-1] / shares[1:])
    yield ["item:people"], (activity.people[items] / activity.surges[items])[None]
    yield ["item:age", "trend:idle for"], source.ages


def _history(source: _Source) -> _Features:
    """The user's habits, their chances to have taken the candidate already, and the taste that it suits."""
    (_, activity, events), candidates = source.view, source.candidates
    kernels.habits(events, activity.people, candidates, habits := source.rows(_HABITS))
    yield _HABITS, habits
    sums = np.empty(len(events.items), np.float32)
    kernels.chances(events, source.ages[0], candidates, source.slots, sums, chances := source.rows(_CHANCES))
    yield _CHANCES, chances
    means = np.empty((len(_TASTE) // 2, activity.taste_sums.shape[1]), np.float32)
    kernels.taste(
        events, activity.taste_sums, activity.people, candidates, means, taste := source.rows(_TASTE)
    )
    yield _TASTE, taste


def _impressions(source: _Source) -> _Features:
    """How many people were shown the candidate, how many took it, and whether this user ignored it."""
    histories, activity, _ = source.view
    if not activity.has_showings:
        return
    everything = activity.showings[_SHOWN_HALF_LIVES]
    shown = everything.take(source.candidates.indices, axis=1) / activity.surges[source.candidates.indices]
    yield _SHOWN[0], shown
    yield _SHOWN[1], shown / (everything.max(axis=1, keepdims=True) + np.float32(1e-3))
    yield _SHOWN[2], (source.counts[_SHOWN_HALF_LIVES] + np.float32(0.1)) / (shown + np.float32(1))
    ignored = source.rows(_IGNORED)
    if histories.impressions is not None:
        kernels.ignored(
            histories.impressions.ignored, activity.pace, source.candidates, source.slots, ignored
        )
    yield _IGNORED, ignored
    yield [ON_PAGE], source.rows([ON_PAGE]) + source.is_page


_FEATURES: tuple[Callable[[_Source], _Features], ...] = (_popularity, _history, _impressions)
