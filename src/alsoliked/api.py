"""The functions that Python users start from: read, fit and evaluate."""

from typing import Any

from alsoliked.evaluation.evaluating import MAX_USERS, evaluate
from alsoliked.io.reader import read
from alsoliked.machine import use_threads
from alsoliked.model.fitting import Spec, data_and_filters, fit_with, parse_spec
from alsoliked.model.model import Model
from alsoliked.tuning.auto import Auto

__all__ = ["MAX_USERS", "Spec", "evaluate", "fit", "parse_spec", "read"]


def fit(
    data: Any,
    algorithm: Spec = Auto.name,
    *,
    seed: int | None = None,
    threads: int | None = None,
    **options: Any,
) -> Model:
    """Fit a model to Interactions, or to anything that `read` takes.

    `options` are input options and filters. The model keeps the filters as its defaults.
    """
    chosen = parse_spec(algorithm, seed)
    with use_threads(threads):
        interactions, filters = data_and_filters(data, options)
        return fit_with(interactions, chosen, filters)
