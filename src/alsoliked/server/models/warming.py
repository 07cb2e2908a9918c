"""Getting a model ready for requests, and timing its lists."""

import math
import sys
import time
from contextlib import suppress
from functools import partial
from timeit import repeat

import numpy as np

from alsoliked.errors import AlsoLikedError
from alsoliked.model.model import Model
from alsoliked.model.public.model import PublicModel
from alsoliked.model.recommender import Recommender
from alsoliked.server.models.card import typical_user

_QUICK = 0.003  # seconds for which one list may hold up other requests
# A thread's CPU time ignores the load on the machine, but on Windows it moves in steps of 15 ms.
_timer = time.perf_counter if sys.platform == "win32" else time.thread_time


def warm_up(model: Model) -> None:
    """Ask `model` one question of each kind, which compiles the kernels and builds the indexes."""
    data = model.data
    item, user = data.items[0], data.users[typical_user(model)] if data.n_users else None
    model.recommend(history=[])
    model.recommend(user, 2, history=[], explain=True)
    model.recommend(user, 2, history=[item], explain=True)
    model.explain(user, item, history=[item])
    model.recommend(user, 2, history=[data.all_items[-1]], explore=1, explain=True)
    _build_indexes(model)
    # Not every model has an answer to these.
    with suppress(AlsoLikedError):
        model.similar_items(item)
    with suppress(AlsoLikedError):
        model.similar_users(user)
    with suppress(AlsoLikedError):
        model.predict_for(user, [item], history=[])
        model.predict_for(user, [item], history=[item])


def warm_up_for_the_public(model: PublicModel) -> None:
    """As `warm_up`, for the questions that the public may ask. It may know no item at all."""
    items = model.data.all_items.listed
    for item in items[:1] + items[-1:]:
        model.recommend(history=[item], explain=True)
        with suppress(AlsoLikedError):
            model.similar_items(item)
    _build_indexes(model)


def _build_indexes(model: Recommender) -> None:
    model.segments.count_all()
    model.names.search("warming")
    model.names.find(" ")


def longest_quick_history(model: Model) -> float:
    """The length of history up to which a list of `model` is quick, or -1 if even a typical one is not.

    It is estimated from the times of a typical history and of the longest.
    """
    data, lengths = model.data, np.diff(model.data.indptr)

    def seconds(user: int | None) -> float:
        ask = partial(model.recommend, None if user is None else data.users[user], history=[data.items[0]])
        return min(repeat(ask, timer=_timer, repeat=3, number=1))

    if not data.n_users:
        return math.inf if seconds(None) < _QUICK else -1
    if seconds(typical_user(model)) > _QUICK:
        return -1
    return float(max(np.median(lengths), lengths.max() * _QUICK / max(seconds(int(lengths.argmax())), 1e-6)))
