"""Checking a placement against a model before it is stored or previewed."""

from itertools import combinations

from alsoliked.errors import AlsoLikedError
from alsoliked.model.recommender import Recommender
from alsoliked.placements.placement import Placement
from alsoliked.placements.rows import ROW_KEYS

_NEEDS = {
    "together": "the users' histories, which a model from Spark does not hold",
    "trending": "histories with times or an order",
    "due": "histories of purchases with times",
}


def check(placement: Placement, model: Recommender) -> None:
    """Raise an error that names the first setting of `placement` that cannot work with `model`."""
    _check_shelf(placement, model)
    model.engine.filters.changed(placement.filters).check(model.names, model.stats, model.filters)
    _check_fields(placement, model)
    _check_pins(placement, model)


def _check_shelf(placement: Placement, model: Recommender) -> None:
    shelf = placement.shelf
    if shelf in _NEEDS and shelf not in model.shelves.available:
        raise AlsoLikedError(f"shelf: this model cannot fill {shelf!r}, since that needs {_NEEDS[shelf]}")
    if shelf == "recent" and model.data.scale is not None:
        raise AlsoLikedError("shelf: 'recent' needs views, and the model was trained on ratings")


def _check_fields(placement: Placement, model: Recommender) -> None:
    for name in placement.fields:
        if name in ROW_KEYS:
            raise AlsoLikedError(f"fields: {name!r} is one of a row's own keys: {', '.join(ROW_KEYS)}")
        try:
            model.names.column(name)
        except AlsoLikedError as error:
            raise AlsoLikedError(f"fields: {error.template}") from None


def _check_pins(placement: Placement, model: Recommender) -> None:
    items = []
    for place, pin in enumerate(placement.pins):
        if pin.rank > placement.n:
            raise AlsoLikedError(f"pin[{place}].rank is {pin.rank}, but n is only {placement.n}")
        try:
            items.append(model.names.require(pin.item))
        except AlsoLikedError as error:
            raise AlsoLikedError(f"pin[{place}].item: {error.template}") from None
    for (first, one), (second, other) in combinations(enumerate(placement.pins), 2):
        if one.dates.overlap(other.dates) and (one.rank == other.rank or items[first] == items[second]):
            shared = "rank" if one.rank == other.rank else "item"
            raise AlsoLikedError(f"pin[{first}] and pin[{second}] have the same {shared} at the same time")
