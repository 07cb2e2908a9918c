"""What the commands that query a saved model share: opening it, --user and --like, and the types of ids."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from alsoliked.cli.display.model_card import filters_in_words
from alsoliked.cli.options import ListFilters
from alsoliked.errors import AlsoLikedError
from alsoliked.progress import log

if TYPE_CHECKING:
    import polars as pl

    from alsoliked.model.model import Model

User = Annotated[str | None, typer.Option(metavar="ID", help="A user of the data.")]
Likes = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ITEM[=RATING]",
        help="An id or title that somebody new, or the --user, has had. Without a rating, the top one. "
        "Repeatable.",
    ),
]


def open_model(path: str, filters: ListFilters | None = None) -> "Model":
    from alsoliked.model.loading import load
    from alsoliked.model.model import Model
    from alsoliked.ranking.filters import Filters

    model = load(path, mmap=True)
    if filters is None or model.filters == Filters():
        return model
    if filters.no_model_filters:
        return Model(replace(model.contents, filters=Filters()))
    log.info(f"The model was trained with {filters_in_words(model.filters)}; --no-model-filters lifts that.")
    return model


def history_of(
    model: "Model", user: str | None, likes: list[str] | None
) -> list[tuple[str, float | None]] | None:
    if not likes:
        return None
    if user is not None and model.data.users.position(user) < 0:
        log.warning(f"User {user!r} is unknown to the model, so only --like counts.")
    return [_item_and_value(model, like) for like in likes]


def user_column(model: "Model", user: str | None) -> "pl.Series":
    """One cell: the user as the model spells them, or null for somebody new."""
    import polars as pl

    from alsoliked.data.ids import spell
    from alsoliked.model.predicting import as_answered

    users = model.data.users
    if user is None:
        return pl.Series("user", [None], users.values.dtype)
    asked = pl.Series("user", [spell(user)])
    return as_answered(asked, users.positions(asked), users)


def item_in_words(model: "Model", item: str) -> str:
    """The id or title `item` for a heading, such as "Fern Mug (item 7)"."""
    names = model.engine.names
    position = names.require(item)
    title = names.titles[position]
    return f"{title} (item {names.ids[position]})" if title else str(names.ids[position])


def integer_id_columns(model: "Model", *, of_users: bool = False) -> list[str]:
    """The columns that hold a model's integer ids as text, because some later id is no integer.

    `of_users` says that the column "neighbor" holds users.
    """
    users, items = model.data.users, model.engine.names.ids
    columns = {"user": users, "item": items, "neighbor": users if of_users else items}
    return [name for name, ids in columns.items() if ids.gives_integers and not ids.are_integers]


def item_type(model: "Model", items: Iterable[object]) -> "pl.DataType":
    """The type of a column of these item ids. It is that of the data, unless only the catalogue has some."""
    import numpy as np

    return model.engine.names.covering(
        np.array([model.engine.names.ids.position(item) for item in items])
    ).values.dtype


def _item_and_value(model: "Model", like: str) -> tuple[str, float | None]:
    item, equals, value = like.rpartition("=")
    if not equals or model.engine.names.find(like) >= 0:  # a title may hold "=", and even end in "=2"
        return like, None
    try:
        return item, float(value.replace(",", ".") if model.data.scale else value)
    except ValueError:
        if model.engine.names.find(item) < 0:
            return like, None
        raise AlsoLikedError(f"--like {like!r}: what follows the last = must be a number") from None
