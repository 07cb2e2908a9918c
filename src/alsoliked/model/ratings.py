"""Predicted ratings: the scorer's where it has an opinion, else the baseline's, and always on the scale."""

import numpy as np

from alsoliked.algorithms.algorithm import Algorithm, algorithm_classes
from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.algorithms.shared.rating_baseline import Baseline
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array


def require_predictor(algorithm: Algorithm, data: Interactions) -> None:
    """Refuse to predict ratings with a model that has none, or whose algorithm cannot."""
    if data.scale is None:
        raise AlsoLikedError(
            "the model was trained on implicit feedback, so there are no ratings to predict; use recommend"
        )
    if not algorithm.predicts_ratings:
        able = ", ".join(name for name, kind in algorithm_classes().items() if kind.can_predict)
        name = algorithm.spec().partition(":")[0]
        raise AlsoLikedError(
            f"{name} ranks items but cannot predict ratings; train one that can: auto, {able}"
        )


def model_ratings(scorer: Scorer, histories: Histories, rows: Array, items: Array) -> Array:
    """The scorer's rating for each pair of a row and an item (-1: unknown), or NaN."""
    ratings = np.full(len(rows), np.nan)
    known = np.flatnonzero((items >= 0) & (histories.table.lengths[rows] > 0))
    if len(known):
        ratings[known] = scorer.predict(histories, rows[known], items[known])
    return ratings


def with_baseline(
    ratings: Array, baseline: Baseline, histories: Histories, rows: Array, items: Array
) -> Array:
    """`ratings` with the baseline's in place of each NaN."""
    lacking = np.isnan(ratings)
    ratings = ratings.copy()
    ratings[lacking] = baseline.predict(histories.rated(), rows[lacking], items[lacking])
    return ratings
