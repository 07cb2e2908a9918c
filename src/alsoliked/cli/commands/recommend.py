"""`recommend`: lists for a user, for somebody new, or for everyone."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from alsoliked.cli.declaring import misused
from alsoliked.cli.model_queries import (
    Likes,
    User,
    history_of,
    integer_id_columns,
    item_type,
    open_model,
    user_column,
)
from alsoliked.cli.options import Count, HistoryOptions, ListFilters, ModelFile
from alsoliked.cli.output import Output
from alsoliked.io.options import flag
from alsoliked.progress import log, task

if TYPE_CHECKING:
    import polars as pl

    from alsoliked.data.interactions import Interactions
    from alsoliked.model.model import Model
    from alsoliked.model.rows import Row

_REASONS_AT_ONCE = 50_000  # in each frame of --all --explain


def recommend(
    model_file: ModelFile,
    filters: ListFilters,
    output: Output,
    reading: HistoryOptions,
    user: User = None,
    like: Likes = None,
    segment: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="An attribute of somebody with no history. Repeatable."),
    ] = None,
    everyone: Annotated[bool, typer.Option("--all", help="A list for every user.")] = False,
    histories: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A list for each user of this file, from their rows in it alone."),
    ] = None,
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
        alsoliked recommend movies.model --histories ratings.csv -o lists.csv
    """
    is_one_person = user is not None or bool(like or segment)
    askers = {"--all": everyone, "--histories": histories is not None, "": is_one_person}
    chosen = [name for name, is_given in askers.items() if is_given]
    if not chosen:
        misused("say for whom: --user, --like, --segment, --all or --histories")
    if len(chosen) > 1:
        misused(f"{chosen[0]} goes without {chosen[1] or '--user, --like and --segment'}")
    if histories is None and (options := list(reading.given())):
        misused(f"{flag(options[0])} says how to read --histories; give that too, or leave it out")
    output.check(model_file, filters.files, histories)
    model = open_model(model_file, filters)
    if not everyone and histories is None:
        show_list(
            model,
            output,
            user,
            history_of(model, user, like),
            n,
            explain,
            segment=segment or None,
            **filters.given(),
        )
        return
    table = None
    if histories is not None:
        from alsoliked.io import read_histories

        table = read_histories(histories, model.data, **reading.given())
    if explain:
        frames = _explained_for_all(model, table, n, filters.given())
    else:
        frames = model.recommend_batches(n, histories=table, **filters.given())
    ids = [name for name in integer_id_columns(model) if table is None or name != "user"]
    output.emit(frames, integer_ids=ids)


def show_list(
    model: "Model",
    output: Output,
    user: str | None,
    history: Any,
    n: int,
    explain: bool,
    segment: list[str] | None = None,
    **filters: Any,
) -> None:
    from alsoliked.model.rows import recommendation_rows

    records = model.recommend(user, n, history=history, segment=segment, explain=explain, **filters)
    if history and records and records[0].source == "popular":
        log.info("The model has nothing to go on in that history, so these are the popular items.")
    hidden = ["user"]
    hidden += ["source"] if all(record.source == "model" for record in records) else []
    hidden += ["popularity"] if all(record.popularity is None for record in records) else []
    frame = _frame(
        model, recommendation_rows(model, user, records), user_column(model, user).dtype, explain, filters
    )
    output.emit(
        [frame],
        hidden=hidden,
        integer_ids=integer_id_columns(model),
    )


def _explained_for_all(
    model: "Model", table: "Interactions | None", n: int, filters: dict[str, Any]
) -> Iterator["pl.DataFrame"]:
    """Explained lists for the users of `table` or, without one, of the model."""
    from alsoliked.model import queries
    from alsoliked.model.rows import recommendation_rows

    engine, users = model.engine, (model.data if table is None else table).users.values
    histories = None if table is None else queries.of_table(model.data, table)
    rows, reasons = [], 0
    with task("Explaining", len(users)) as advance:
        for done, user in enumerate(users, 1):
            if histories is None:
                records = model.recommend(user, n, explain=True, **filters)
            else:
                history = engine.with_segments(histories.part(done - 1, done), [user])
                records = engine.recommendations(history, engine.rank(history, n, **filters), explain=True)
            rows += recommendation_rows(model, user, records)
            reasons += 1 + sum(len(record.reasons) for record in records)
            advance(1)
            if reasons >= _REASONS_AT_ONCE or done == len(users):
                yield _frame(model, rows, users.dtype, True, filters)
                rows, reasons = [], 0


def _frame(
    model: "Model", rows: list["Row"], user_type: "pl.DataType", explain: bool, filters: dict[str, Any]
) -> "pl.DataFrame":
    """The rows with the column types of `recommend_all`, which an empty list has too."""
    import polars as pl

    last_listable = model.engine.names.ids[len(model.engine.selection(**filters).widest_stats.counts) - 1]
    types: dict[str, Any] = {
        "user": user_type,
        "rank": pl.Int64,
        "item": item_type(model, [last_listable]),
        "score": pl.Float64,
        "source": pl.String,
    }
    types |= {"title": pl.String} if model.engine.names.has_titles else {}
    types |= {"boost": pl.Float64} if model.filters.changed(filters).boost else {}
    types |= {"popularity": pl.Float64}
    types |= {"because": pl.String} if explain else {}
    columns = [
        pl.Series(name, [row.get(name) for row in rows], dtype, strict=False) for name, dtype in types.items()
    ]
    return pl.DataFrame([*columns, _reasons_column(model, rows)] if explain else columns)


def _reasons_column(model: "Model", rows: list["Row"]) -> "pl.Series":
    import polars as pl

    reasons = [reason for row in rows for reason in row["reasons"]]
    items = {reason["id"] for reason in reasons if reason["kind"] == "item"}
    id_types = {"item": item_type(model, items), "user": model.data.users.values.dtype}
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
