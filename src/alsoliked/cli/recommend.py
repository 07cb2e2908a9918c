"""`recommend`: lists for a user, for somebody new, or for everyone."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from alsoliked.cli.asking import Likes, User, history_of, open_model, user_column
from alsoliked.cli.commands import misused
from alsoliked.cli.options import Count, ListFilters, ModelFile
from alsoliked.cli.output import Output
from alsoliked.progress import log, task

if TYPE_CHECKING:
    import polars as pl

    from alsoliked.model.model import Model
    from alsoliked.model.rows import Row

_REASONS_AT_ONCE = 50_000  # in each frame of --all --explain


def recommend(
    model_file: ModelFile,
    filters: ListFilters,
    output: Output,
    user: User = None,
    like: Likes = None,
    everyone: Annotated[bool, typer.Option("--all", help="A list for every user.")] = False,
    n: Count = 10,
    explain: Annotated[
        bool, typer.Option("--explain", help="Say why: in a few words, and in JSON every part of each score.")
    ] = False,
) -> None:
    """List what a user, somebody new or everyone would like.

    Where the model has too little to go on, popular items follow its own, with the source "popular" and
    lower scores. --no-fallback leaves them out.

    Examples:
        alsoliked recommend movies.model --user 1 --min-ratings 11
        alsoliked recommend movies.model --like "Space Llamas in Orbit=5" --like 49=1 --explain
        alsoliked recommend movies.model --user 1 --where genres=Comedy --format json
        alsoliked recommend movies.model --all -n 20 -o lists.parquet
    """
    if everyone == (user is not None or bool(like)):
        misused(
            "--all goes without --user and --like" if everyone else "say for whom: --user, --like or --all"
        )
    output.check(model_file, filters.files)
    model = open_model(model_file, filters)
    if not everyone:
        show_list(model, output, user, history_of(model, user, like), n, explain, **filters.given())
    elif explain:
        output.emit(_explained_for_all(model, n, filters.given()))
    else:
        output.emit(model.recommend_batches(n, **filters.given()))


def show_list(
    model: "Model", output: Output, user: str | None, history: Any, n: int, explain: bool, **filters: Any
) -> None:
    from alsoliked.model.rows import recommendation_rows

    records = model.recommend(user, n, history=history, explain=explain, **filters)
    if history and records and records[0].source != "model":
        log.info("The model has nothing to go on in that history, so these are the popular items.")
    if not records:
        log.info("No item is left to list.")
    has_fallback = any(record.source != "model" for record in records)
    frame = _frame(model, recommendation_rows(model, user, records), user_column(model, user).dtype, explain)
    output.emit([frame], hidden=["user"] if has_fallback else ["user", "source", "popularity"])


def _explained_for_all(model: "Model", n: int, filters: dict[str, Any]) -> Iterator["pl.DataFrame"]:
    from alsoliked.model.rows import recommendation_rows

    users = model.data.users.values
    rows, reasons = [], 0
    with task("Explaining", len(users)) as advance:
        for done, user in enumerate(users, 1):
            records = model.recommend(user, n, explain=True, **filters)
            rows += recommendation_rows(model, user, records)
            reasons += 1 + sum(len(record.reasons) for record in records)
            advance(1)
            if reasons >= _REASONS_AT_ONCE or done == len(users):
                yield _frame(model, rows, users.dtype, explain=True)
                rows, reasons = [], 0


def _frame(model: "Model", rows: list["Row"], user_type: "pl.DataType", explain: bool) -> "pl.DataFrame":
    """The rows with the column types of `recommend_all`, which an empty list has too."""
    import polars as pl

    item_type = model.data.items.values.dtype
    types = {"user": user_type, "rank": pl.Int64, "item": item_type, "score": pl.Float64, "source": pl.String}
    types |= {"title": pl.String} if model.engine.names.has_titles else {}
    types |= {"popularity": pl.Float64}
    types |= {"because": pl.String} if explain else {}
    columns = [
        pl.Series(name, [row[name] for row in rows], dtype, strict=False) for name, dtype in types.items()
    ]
    return pl.DataFrame([*columns, _reasons_column(model, rows)] if explain else columns)


def _reasons_column(model: "Model", rows: list["Row"]) -> "pl.Series":
    import polars as pl

    reasons = [reason for row in rows for reason in row["reasons"]]
    id_types = {"item": model.data.items.values.dtype, "user": model.data.users.values.dtype}
    used = {id_types[kind] for kind in {reason["kind"] for reason in reasons} & id_types.keys()}
    types = {
        "kind": pl.String(),
        "id": pl.String() if len(used) > 1 else used.pop() if used else id_types["item"],
        "title": pl.String(),
        "value": pl.Float64(),
        "contribution": pl.Float64(),
        "phrase": pl.String(),
    }
    fields = [
        pl.Series(name, [reason[name] for reason in reasons], dtype, strict=False)
        for name, dtype in types.items()
    ]
    places = pl.Series("row", [place for place, row in enumerate(rows) for _ in row["reasons"]], pl.Int64)
    grouped = pl.DataFrame([places, *fields]).group_by("row", maintain_order=True)
    return grouped.agg(reasons=pl.struct(*types))["reasons"]  # every row has a reason
