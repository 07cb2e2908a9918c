"""Fatigue: an item that a user is shown and ignores sinks in their lists, and later recovers.

This is the default. A two-stage model that had impressions to learn from has its own way.
"""

from collections.abc import Callable

import numpy as np

from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.data.events import changes
from alsoliked.data.histories import Histories
from alsoliked.kernels.indptr import pair_keys
from alsoliked.kernels.ranking.top_k import Lists
from alsoliked.kernels.runtime.jit import Array
from alsoliked.ranking.list_edits import taken
from alsoliked.ranking.sources import MODEL, boosted_in_band, origins

_FACTOR = 0.8  # for each time that the item was ignored
_MOST_TIMES = 20
_RECOVERY = 3 * 86_400  # seconds in which the effect of an impression halves
_FORGOTTEN = 7 * _RECOVERY


def with_fatigue(best: Callable[[int], Lists], scorer: Scorer, histories: Histories, n: int) -> Lists:
    """The first `n` entries of each list, once tired items have sunk. `best` makes lists of any length."""
    if histories.impressions is None or not len((ignored := histories.impressions.ignored).indices):
        return best(n)
    # Only tired items move, so a list that is longer by their number holds all that can come first.
    lists = best(n + min(int(ignored.lengths.max()), int(np.count_nonzero(changes(ignored.indices)))))
    factors, marks = fatigue_factors(scorer, histories, lists), origins(lists)
    is_tired = factors < 1
    lists.scores[is_tired] = boosted_in_band(
        scorer, lists.scores[is_tired], factors[is_tired], marks[is_tired]
    )
    order = np.argsort(np.where(lists.positions >= 0, -lists.scores, np.inf), axis=1, kind="stable")
    return taken(lists, order[:, :n])


def fatigue_factors(scorer: Scorer, histories: Histories, lists: Lists) -> Array:
    """The factor by which fatigue lowers each entry of the histories' `lists`, or 1."""
    if histories.impressions is None:
        return np.ones(lists.positions.shape)
    ignored = histories.impressions.ignored
    weights = np.exp2(ignored.values / -_RECOVERY, dtype=np.float64) * (ignored.values < _FORGOTTEN)
    keys, running = pair_keys(ignored.indptr, ignored.indices), np.concatenate(([0], weights.cumsum()))
    asked = (np.arange(len(histories))[:, None] << 32) + lists.positions
    times = running[keys.searchsorted(asked, "right")] - running[keys.searchsorted(asked)]
    if scorer.learnt_fatigue:
        times[origins(lists) == MODEL] = 0
    return _FACTOR ** np.minimum(times, _MOST_TIMES)  # type: ignore[no-any-return]
