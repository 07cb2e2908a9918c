"""`recommend`: lists for a user, for somebody new, or for everyone."""

from collections.abc import Iterator, Sequence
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
    from alsoliked.model.records import Reason, Recommendation

_REASONS_IN_WORDS = 2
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

    Where the model has too little to go on, popular items follow its own, with the source "popular".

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
    records = model.recommend(user, n, history=history, explain=explain, **filters)
    all_own = all(record.source == "model" for record in records)
    if history and records and records[0].source != "model":
        log.info("The model has nothing to go on in that history, so these are the popular items.")
    frame = _frame(model, user_column(model, user), [records], explain)
    output.emit([frame], hidden=["user", "source"] if all_own else ["user"])


def _explained_for_all(model: "Model", n: int, filters: dict[str, Any]) -> Iterator["pl.DataFrame"]:
    users = model.data.users.values.rename("user")
    lists, reasons = [], 0
    with task("Explaining", len(users)) as advance:
        for done, user in enumerate(users, 1):
            lists.append(model.recommend(user, n, explain=True, **filters))
            reasons += 1 + sum(len(record.reasons) for record in lists[-1])
            advance(1)
            if reasons >= _REASONS_AT_ONCE or done == len(users):
                yield _frame(model, users[done - len(lists) : done], lists, explain=True)
                lists, reasons = [], 0


def _frame(
    model: "Model", users: "pl.Series", lists: Sequence[Sequence["Recommendation"]], explain: bool
) -> "pl.DataFrame":
    """The columns of `recommend_all` for a list per user, and under `explain` two more."""
    import polars as pl

    records = [record for each in lists for record in each]
    columns = [
        users.gather(pl.Series([row for row, each in enumerate(lists) for _ in each], dtype=pl.UInt32)),
        pl.Series("rank", [rank for each in lists for rank in range(1, len(each) + 1)], pl.Int64),
        pl.Series("item", [record.item for record in records], model.data.items.values.dtype),
        pl.Series("score", [record.score for record in records], pl.Float64),
        pl.Series("source", [record.source for record in records], pl.String),
    ]
    if model.names.has_titles:
        columns.append(pl.Series("title", [record.title for record in records], pl.String))
    if explain:
        rated = model.data.scale is not None
        columns.append(pl.Series("because", [_in_words(each.reasons, rated) for each in records], pl.String))
        columns.append(_reasons_column(model, records))
    return pl.DataFrame(columns)


def _in_words(reasons: Sequence["Reason"], rated: bool) -> str:
    """With the rating behind each reason, since a dislike too can speak for an item."""
    from alsoliked.model.records import because

    def with_rating(reason: "Reason") -> "Reason":
        if not rated or reason.value is None:
            return reason
        if reason.kind == "user":
            return reason._replace(id=f"{reason.id} rated it {reason.value:g}")
        return reason._replace(title=f"{reason.title or reason.id}, rated {reason.value:g}")

    named = [reason for reason in reasons if reason.kind != "other" and reason.contribution > 0]
    telling = [each for each in named[:_REASONS_IN_WORDS] if each.contribution >= named[0].contribution / 4]
    return because([with_rating(reason) for reason in telling] or reasons)


def _reasons_column(model: "Model", records: Sequence["Recommendation"]) -> "pl.Series":
    import polars as pl

    reasons = [reason for record in records for reason in record.reasons]
    id_types = {"item": model.data.items.values.dtype, "user": model.data.users.values.dtype}
    used = {id_types[reason.kind] for reason in reasons if reason.kind in id_types} or {id_types["item"]}
    types = {
        "kind": pl.String(),
        "id": used.pop() if len(used) == 1 else pl.String(),
        "title": pl.String(),
        "value": pl.Float64(),
        "contribution": pl.Float64(),
    }
    fields = [
        pl.Series(name, [getattr(reason, name) for reason in reasons], dtype, strict=False)
        for name, dtype in types.items()
    ]
    rows = pl.Series("row", [row for row, record in enumerate(records) for _ in record.reasons], pl.Int64)
    grouped = pl.DataFrame([rows, *fields]).group_by("row", maintain_order=True)
    return grouped.agg(reasons=pl.struct(*types))["reasons"]  # every record has a reason
