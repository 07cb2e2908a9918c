"""`similar`: the neighbours of an item, of a user, or of every item."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from alsoliked.cli.declaring import misused
from alsoliked.cli.model_queries import (
    User,
    integer_id_columns,
    item_in_words,
    item_type,
    open_model,
    user_column,
)
from alsoliked.cli.options import Count, ListFilters, ModelFile
from alsoliked.cli.output import Output
from alsoliked.io.options import flag
from alsoliked.progress import log

if TYPE_CHECKING:
    import polars as pl

    from alsoliked.data.ids import Id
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
        asked = user_column(model, user)[0]
        frame = _frame(model, asked, neighbours, of_users=True)
        ids = integer_id_columns(model, of_users=True)
        output.emit(
            [frame],
            heading=f"Users like user {asked}",
            hidden=["user"],
            integer_ids=ids,
            decimals=_decimals(frame),
        )
    else:
        output.emit(model.similar_batches(n, **filters.given()), integer_ids=integer_id_columns(model))


def show_similar_items(model: "Model", output: Output, item: str, n: int, **filters: Any) -> None:
    asked = model.engine.names.ids[model.engine.names.require(item)]
    frame = _frame(model, asked, model.similar_items(asked, n, **filters), of_users=False)
    output.emit(
        [frame],
        heading=f"Items like {item_in_words(model, item)}",
        hidden=["item"],
        integer_ids=integer_id_columns(model),
        decimals=_decimals(frame),
    )


def _decimals(frame: "pl.DataFrame") -> int:
    return 4 if "similarity" in frame.columns else 0  # as textbooks print it


def _frame(model: "Model", asked: "Id", neighbors: Sequence["Neighbor"], of_users: bool) -> "pl.DataFrame":
    import polars as pl

    from alsoliked.model.rows import neighbor_rows

    listed = [asked, *(each.neighbor for each in neighbors)]
    id_type = model.data.users.values.dtype if of_users else item_type(model, listed)
    types: dict[str, Any] = {
        "user" if of_users else "item": id_type,
        "rank": pl.Int64,
        "neighbor": id_type,
        "score": pl.Float64,
    }
    if model.engine.names.has_titles and not of_users:
        types["title"] = pl.String
    if any(each.boost for each in neighbors):
        types["boost"] = pl.Float64
    if any(each.overlap is not None for each in neighbors):
        types |= {"similarity": pl.Float64, "overlap": pl.Int64}
    if any(each.because for each in neighbors):
        types["because"] = pl.String
    if any(each.similarity not in (None, each.score) for each in neighbors if not each.boost):
        log.info(
            "The score is the similarity, shrunk where the overlap is small. Train with shrink=0 for none."
        )
    return pl.DataFrame(neighbor_rows(model, asked, neighbors, of_users=of_users), types, strict=False)
