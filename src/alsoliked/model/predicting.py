"""Predicted ratings: the scorer's where it has an opinion, else the baseline's, and always on the scale."""

import numpy as np
import polars as pl

from alsoliked.algorithms.algorithm import Algorithm, algorithm_classes
from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.algorithms.shared.rating_baseline import Baseline
from alsoliked.data.histories import Histories
from alsoliked.data.ids import Ids, normalise
from alsoliked.data.interactions import Interactions
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.rows import echoed_id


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


def as_answered(asked: pl.Series, positions: Array, ids: Ids) -> pl.Series:
    """The ids that were asked for, spelt as the model spells those that it knows."""
    known = ids.values.gather(pl.Series(positions).replace(-1, None))
    if not known.has_nulls():
        return known.rename(asked.name)
    both = known.cast(pl.String).fill_null(asked.cast(pl.String)).rename(asked.name)
    return normalise(both) if ids.are_integers else both


def as_listed(name: str, asked: list[object], positions: Array, ids: Ids) -> pl.Series:
    """`as_answered` for ids in a Python list, and without Polars' threads."""
    listed = [ids[at] if at >= 0 else echoed_id(ids, key) for key, at in zip(asked, positions, strict=True)]
    if ids.are_integers and all(isinstance(key, int) for key in listed):
        column = pl.Series(name, listed, ids.values.dtype, strict=False)
        if not column.has_nulls():  # else an unknown id is too large for the model's type
            return column
    return pl.Series(name, list(map(str, listed)), pl.String)
