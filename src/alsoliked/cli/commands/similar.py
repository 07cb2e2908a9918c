"""`similar`: the neighbours of an item, of a user, or of every item."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from alsoliked.cli.declaring import misused
from alsoliked.cli.model_queries import User, integer_id_columns, item_in_words, open_model
from alsoliked.cli.options import Count, ListFilters, ModelFile
from alsoliked.cli.output import Output
from alsoliked.io.options import flag
from alsoliked.progress import log

if TYPE_CHECKING:
    from alsoliked.model.model import Model
    from alsoliked.model.results.records import Neighbor
    from alsoliked.model.results.table import Table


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
        table = model.neighbours.of_user(user, n, **filters.given())
        heading = f"Users like user {model.data.users[model.data.users.position(user)]}"
        _show(table, output, heading, "user", integer_id_columns(model, of_users=True))
    else:
        output.emit(model.similar_batches(n, **filters.given()), integer_ids=integer_id_columns(model))


def show_similar_items(model: "Model", output: Output, item: str, n: int, **filters: Any) -> None:
    """Send the neighbours of one item to `output`."""
    table = model.neighbours.of_item(item, n, filters)
    _show(table, output, f"Items like {item_in_words(model, item)}", "item", integer_id_columns(model))


def _show(table: "Table[Neighbor]", output: Output, heading: str, asked: str, integer_ids: list[str]) -> None:
    """Emit a list of neighbours. A table for reading hides the column `asked`, which the heading names."""
    if any(each.similarity not in (None, each.score) for each in table.records() if not each.boost):
        log.info(
            "The score is the similarity, shrunk where the overlap is small. Train with shrink=0 for none."
        )
    decimals = 4 if "similarity" in table.columns else 0  # as textbooks print a similarity
    output.emit([table.frame()], heading=heading, hidden=[asked], integer_ids=integer_ids, decimals=decimals)
