"""The functions that Python users start from: read, fit and evaluate."""

from typing import Any

from alsoliked.algorithms.algorithm import Algorithm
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
    """Fit a model.

    Args:
        data: `Interactions`, or anything that `read` takes.
        algorithm: A SPEC such as "item-knn:k=50", or an algorithm such as `al.ItemKNN(k=50)`.
        seed: The seed of the random numbers. By default, 0.
        threads: The most threads to use. By default, one for each CPU.
        **options: The input options of `read`, and `FilterKeywords`, which become the model's defaults.
    """
    chosen = parse_spec(algorithm, seed)
    if isinstance(chosen, Algorithm) and chosen.lists_only_seen and options.get("include_seen") is None:
        options["include_seen"] = True  # or it would have nothing of its own to list
    with use_threads(threads):
        interactions, filters = data_and_filters(data, options)
        return fit_with(interactions, chosen, filters)
