"""From data and a SPEC to a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from alsoliked.algorithms.algorithm import Algorithm, learnt_state
from alsoliked.algorithms.parameters import Parameters
from alsoliked.algorithms.scorers.base import State
from alsoliked.algorithms.spec import parse
from alsoliked.data.interactions import Interactions
from alsoliked.data.item_names import ItemNames
from alsoliked.errors import AlsoLikedError, unknown
from alsoliked.kernels.threads import single_threaded_blas
from alsoliked.model.model import Model
from alsoliked.model.saving import Contents
from alsoliked.ranking.filters import FILTER_NAMES, Filters
from alsoliked.ranking.item_stats import ItemStats


class Choice(NamedTuple):
    """What a `Tuner` decided."""

    algorithm: Algorithm
    notes: dict[str, Any]
    """The evidence, as plain JSON."""
    state: State | None = None
    """What the algorithm learns from the data, if the search has worked that out already."""


@dataclass(frozen=True, kw_only=True)
class Tuner(Parameters, ABC):
    """Stands where an algorithm would, and chooses one from the data. `auto` is the only one."""

    @abstractmethod
    def choose(self, data: Interactions, filters: Filters) -> Choice:
        """The algorithm to fit on all of `data`, and the evidence for it."""


Spec = str | Algorithm | Tuner | type[Parameters]


def parse_spec(algorithm: Spec, seed: int | None = None) -> Algorithm | Tuner:
    """The parameters that a SPEC stands for, with `seed` wherever one is taken."""
    if isinstance(algorithm, str):
        chosen: object = parse(algorithm)
    else:
        chosen = (
            algorithm() if isinstance(algorithm, type) and issubclass(algorithm, Parameters) else algorithm
        )
    if not isinstance(chosen, Algorithm | Tuner):
        kind = type(chosen).__name__
        raise AlsoLikedError(
            f"an algorithm is a SPEC such as 'item-knn:k=50', or al.ItemKNN(k=50), not {kind}"
        )
    return chosen if seed is None else chosen.with_seed(seed)


def aimed_at_split(algorithm: Algorithm | Tuner, split: str | None) -> Algorithm | Tuner:
    """`algorithm`, told what to train for. It is an error if it has no use for that."""
    aimed = algorithm.aimed_at(split, None)
    if split is not None and aimed == algorithm and f"split={split}" not in aimed.spec():
        raise AlsoLikedError(
            f"--split says what auto or two-stage trains for, and {algorithm.spec()} has no use for it; "
            "leave it out"
        )
    return aimed


def data_and_filters(source: Any, options: dict[str, Any]) -> tuple[Interactions, Filters]:
    """Read `source` under the input options among `options`; the rest are filters."""
    filters = Filters().changed({name: options[name] for name in FILTER_NAMES if name in options})
    reading = {name: value for name, value in options.items() if name not in FILTER_NAMES}
    if isinstance(source, Interactions) and not reading:
        return source, filters
    from alsoliked.io import ReadOptions, read

    known = [each.name for each in fields(ReadOptions)]
    for name in reading.keys() - known:
        raise unknown("option", name, [*FILTER_NAMES, *known])
    return read(source, **reading), filters


def fit_with(data: Interactions, algorithm: Algorithm | Tuner, filters: Filters) -> Model:
    if not len(data):
        raise AlsoLikedError("there are no interactions to fit")
    if filters != Filters():  # a mistake in a filter should not have to wait for the fit
        filters.check(ItemNames(data.items, data.catalogue, data.all_items), ItemStats.of(data, None))
    notes: dict[str, Any] = {}
    state = None
    algorithm = algorithm.aimed_at(None, filters.include_seen)
    with single_threaded_blas():
        if isinstance(algorithm, Tuner):
            search = {"spec": algorithm.spec(), "interactions": len(data)}  # what `retrain` goes by
            algorithm, notes, state = algorithm.choose(data, filters)
            notes = {**notes, "search": search}
        resolved = algorithm.resolved(data)
        return Model(Contents(resolved, state or learnt_state(resolved, data), data, filters, notes))
