"""`similar`: the neighbours of an item, of a user, or of every item."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from alsoliked.cli.asking import User, open_model, user_column
from alsoliked.cli.commands import misused
from alsoliked.cli.options import Count, ListFilters, ModelFile
from alsoliked.cli.output import Output
from alsoliked.io.options import flag

if TYPE_CHECKING:
    import polars as pl

    from alsoliked.model.model import Model
    from alsoliked.model.records import Neighbor


def similar(
    model_file: ModelFile,
    filters: ListFilters,
    output: Output,
    item: Annotated[str | None, typer.Option("--item", metavar="ITEM", help="An id or title.")] = None,
    user: User = None,
    every_item: Annotated[bool, typer.Option("--all", help="The neighbours of every item.")] = False,
    n: Count = 10,
) -> None:
    """List the items most like an item, or the users most like a user.

    Of the filters, only --min-ratings applies to users.

    Examples:
        alsoliked similar movies.model --item "Inspector Turnip Investigates"
        alsoliked similar movies.model --user 1 -n 5
        alsoliked similar movies.model --all -o neighbors.csv
    """
    if (item is not None) + (user is not None) + every_item != 1:
        misused("give one of --item, --user and --all")
    if user is not None and (others := [flag(name) for name in filters.given() if name != "min_ratings"]):
        misused(f"{others[0]} filters items; with --user, the only filter is --min-ratings")
    output.check(model_file, filters.files)
    model = open_model(model_file, filters if user is None else None)
    if item is not None:
        show_similar_items(model, output, item, n, **filters.given())
    elif user is not None:
        neighbours = model.similar_users(user, n, **filters.given())
        asked = user_column(model, user)
        output.emit([_frame(asked, neighbours)], heading=f"Users like user {asked[0]}", hidden=["user"])
    else:
        output.emit(model.similar_batches(n, **filters.given()))


def show_similar_items(model: "Model", output: Output, item: str, n: int, **filters: Any) -> None:
    position = model.names.require(item)
    asked = model.data.items.values.slice(position, 1).rename("item")
    frame = _frame(asked, model.similar_items(asked[0], n, **filters), model.names.has_titles)
    title = model.names.titles[position]
    heading = f"Items like {title} (item {asked[0]})" if title else f"Items like {asked[0]}"
    output.emit([frame], heading=heading, hidden=["item"])


def _frame(asked: "pl.Series", neighbours: Sequence["Neighbor"], titled: bool = False) -> "pl.DataFrame":
    import polars as pl

    columns = [
        asked.new_from_index(0, len(neighbours)),
        pl.Series("rank", range(1, len(neighbours) + 1), pl.Int64),
        pl.Series("neighbor", [each.neighbor for each in neighbours], asked.dtype),
        pl.Series("score", [each.score for each in neighbours], pl.Float64),
    ]
    titles = pl.Series("title", [each.title for each in neighbours], pl.String)
    return pl.DataFrame([*columns, titles] if titled else columns)
