"""`fit`: from data and a SPEC to a model."""

from dataclasses import fields, replace
from typing import Any

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.combined import Blend, Paired
from alsoliked.algorithms.parameters import Parameters
from alsoliked.algorithms.registry import parse, parse_one
from alsoliked.data.interactions import Interactions
from alsoliked.errors import AlsoLikedError, unknown
from alsoliked.evaluation.auto import Auto
from alsoliked.kernels.threads import single_threaded_blas
from alsoliked.machine import use_threads
from alsoliked.model.filters import FILTER_NAMES, Filters
from alsoliked.model.model import Model
from alsoliked.model.names import ItemNames
from alsoliked.model.saving import Contents
from alsoliked.model.stats import ItemStats

Spec = str | Algorithm | Auto | type[Parameters]


def fit(
    data: Any,
    algorithm: Spec = "auto",
    *,
    seed: int | None = None,
    threads: int | None = None,
    **options: Any,
) -> Model:
    """Fit a model to Interactions, or to anything that `read` takes.

    `options` are input options and filters. The model keeps the filters as its defaults.
    """
    chosen = understood(algorithm, seed)
    with use_threads(threads):
        interactions, filters = data_and_filters(data, options)
        return fit_with(interactions, chosen, filters)


def understood(algorithm: Spec, seed: int | None = None) -> Algorithm | Auto:
    """The parameters that a SPEC stands for, with `seed` wherever one is taken."""
    if isinstance(algorithm, str):
        is_auto = algorithm.partition(":")[0].strip().lower() == Auto.name
        algorithm = parse_one(algorithm, {Auto.name: Auto}) if is_auto else parse(algorithm)
    chosen = algorithm() if isinstance(algorithm, type) and issubclass(algorithm, Parameters) else algorithm
    if not isinstance(chosen, Algorithm | Auto):
        kind = type(chosen).__name__
        raise AlsoLikedError(
            f"an algorithm is a SPEC such as 'item-knn:k=50', or al.ItemKNN(k=50), not {kind}"
        )
    return chosen if seed is None else _seeded(chosen, seed)


def data_and_filters(source: Any, options: dict[str, Any]) -> tuple[Interactions, Filters]:
    """Read `source` under the input options among `options`; the rest are filters."""
    filters = Filters().changed({name: options[name] for name in FILTER_NAMES if name in options})
    reading = {name: value for name, value in options.items() if name not in FILTER_NAMES}
    if isinstance(source, Interactions) and not reading:
        return source, filters
    from alsoliked.data.reading import ReadOptions, read

    known = [each.name for each in fields(ReadOptions)]
    for name in reading.keys() - known:
        raise unknown("option", name, [*FILTER_NAMES, *known])
    return read(source, **reading), filters


def fit_with(data: Interactions, algorithm: Algorithm | Auto, filters: Filters) -> Model:
    if not len(data):
        raise AlsoLikedError("there are no interactions to fit")
    if filters != Filters():  # a mistake in a filter should not have to wait for the fit
        filters.allowed(ItemNames(data.items, data.catalogue), ItemStats.of(data, None))
    notes: dict[str, Any] = {}
    with single_threaded_blas():
        if isinstance(algorithm, Auto):
            algorithm, notes = algorithm.choose(data, filters)
        resolved = algorithm.resolved(data)
        return Model(Contents(resolved, resolved.learn(data), data, filters, notes))


def _seeded(parameters: Any, seed: int) -> Any:
    if isinstance(parameters, Blend | Paired):
        return replace(parameters, parts=tuple(_seeded(part, seed) for part in parameters.parts))
    return replace(parameters, seed=seed) if hasattr(parameters, "seed") else parameters
