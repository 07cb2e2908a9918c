"""Choosing the rating predictor."""

import numpy as np

from alsoliked.algorithms.algorithm import Algorithm, default_algorithms
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.jit import Array
from alsoliked.model.model import Model
from alsoliked.model.saving import Contents
from alsoliked.tuning.validation import ValidationFold, leads

_MOST_RATINGS = 200_000


def predictors(data: Interactions, effort: float, seed: int) -> list[Algorithm]:
    """The baseline first, so that another predictor has to beat it."""
    found = default_algorithms(data, effort, ratings=True)
    return [each.with_seed(seed) for each in sorted(found, key=lambda each: not each.is_baseline)]


def squared_errors(algorithm: Algorithm, exam: ValidationFold) -> Array:
    train, test = exam.train, exam.fold.test.drop_nulls("value")
    test = test.gather_every(1 + len(test) // _MOST_RATINGS)
    users, items = train.users.positions(test["user"]), train.items.positions(test["item"])
    resolved, known = algorithm.resolved(train), users >= 0
    model = Model(Contents(resolved, resolved.learn(train), train))
    predicted = model.engine.ratings(Histories.of(train), users[known], items[known])["prediction"].to_numpy()
    return (predicted - test["value"].to_numpy()[known]) ** 2  # type: ignore[no-any-return]


def most_accurate(errors: dict[Algorithm, Array]) -> Algorithm:
    """The one with the least error, or a quicker one that it does not beat."""
    least = min(errors.values(), key=np.mean)
    return next(name for name, own in errors.items() if not leads(-least, -own, errors=0, share=0.001))
