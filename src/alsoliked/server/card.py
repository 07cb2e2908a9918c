"""The description of a model that GET /v1/model gives, and from which the explorer sets itself up."""

import time

import numpy as np
import polars as pl

from alsoliked.model.model import Model
from alsoliked.server.responses import Card, RatingScale

_MOST_FACETS = 4
_MOST_CHOICES = 300


def card_of(model: Model, name: str) -> Card:
    """Describe `model`, whose file is called `name`."""
    data, scale = model.data, model.data.scale
    return Card(
        name=name,
        spec=model.spec,
        feedback=data.feedback,
        scale=RatingScale(
            low=scale.low, high=scale.high, liked_at=scale.liked_at, disliked_at=scale.disliked_at
        )
        if scale
        else None,
        users=data.n_users,
        items=data.n_items,
        interactions=len(data),
        complete=data.complete,
        has_titles=model.engine.names.has_titles,
        latest=None if np.isnan(latest := np.fmax.reduce(model.engine.stats.last_seen)) else float(latest),
        predicts_ratings=bool(scale and model.algorithm.predicts_ratings),
        filters=model.filters.to_json(),
        facets=_facets(model.engine.names.table.drop("item", "title", strict=False)),
        columns=data.catalogue.columns if data.catalogue else [],
        segments=model.engine.segments.values(_MOST_CHOICES),
        shelves=model.shelves.available,
        notes=model.notes,
        example_user=data.users[typical_user(model)] if data.n_users else None,
        loaded_at=time.time(),
    )


def typical_user(model: Model) -> int:
    """The position of a user of `model` whose history has the median length."""
    return int(np.argsort(np.diff(model.data.indptr), kind="stable")[model.data.n_users // 2])


def _facets(catalogue: pl.DataFrame) -> dict[str, list[str]]:
    """The columns that sort items into a few groups, as genres do and descriptions do not."""
    facets: dict[str, list[str]] = {}
    for column in catalogue:
        if len(facets) == _MOST_FACETS or column.n_unique() > 20 * _MOST_CHOICES or "=" in column.name:
            continue
        parts = column.drop_nulls().str.split("|").explode().str.strip_chars().drop_nulls()
        choices = parts.filter(parts != "").unique().sort()
        if 1 < len(choices) <= min(_MOST_CHOICES, len(parts) - 1):
            facets[column.name] = choices.to_list()
    return facets
