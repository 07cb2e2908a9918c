"""Choosing the rating predictor."""

import numpy as np

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.registry import ALS, BayesianMF, Bias, ItemKNN
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.jit import Array
from alsoliked.model.model import Model
from alsoliked.model.saving import Contents
from alsoliked.tuning.validation import ValidationFold, leads

_MOST_RATINGS = 200_000
_RATINGS_TIMES_SWEEPS = 800_000_000  # at an effort of 1; much data needs few samples


def predictors(data: Interactions, effort: float, seed: int) -> list[Algorithm]:
    """The quickest first."""
    sweeps = int(np.clip(min(100 * effort, _RATINGS_TIMES_SWEEPS * effort / len(data)), 25, 400))
    # rank_by=prediction spares item-knn the neighbours that only its lists would use.
    return [Bias(), ALS(seed=seed), ItemKNN(rank_by="prediction"), BayesianMF(iterations=sweeps, seed=seed)]


def squared_errors(algorithm: Algorithm, exam: ValidationFold) -> Array:
    train, test = exam.train, exam.fold.test.drop_nulls("value")
    test = test.gather_every(1 + len(test) // _MOST_RATINGS)
    users, items = train.users.positions(test["user"]), train.items.positions(test["item"])
    resolved, known = algorithm.resolved(train), users >= 0
    model = Model(Contents(resolved, resolved.learn(train), train))
    predicted = model.ratings(Histories.of(train), users[known], items[known])["prediction"].to_numpy()
    return (predicted - test["value"].to_numpy()[known]) ** 2  # type: ignore[no-any-return]


def most_accurate(errors: dict[Algorithm, Array]) -> Algorithm:
    """The one with the least error, or a quicker one that it does not beat."""
    least = min(errors.values(), key=np.mean)
    return next(name for name, own in errors.items() if not leads(-least, -own, errors=0, share=0.001))
