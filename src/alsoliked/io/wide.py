"""The users × items table of textbooks and spreadsheets, as a row per interaction."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from alsoliked.errors import AlsoLikedError
from alsoliked.io.columns import Sample, asked_column
from alsoliked.io.names import ROLES, role_of
from alsoliked.io.numbers import as_text, is_blank, parse_numbers
from alsoliked.io.options import ReadOptions
from alsoliked.io.table import Batch, Table, Types, listed, shown


def lengthened(table: Table, options: ReadOptions) -> Table:
    """A table of user, item and value, with a row for each cell that is not empty."""
    for role in ROLES[1:]:
        if options.column(role) is not None:
            raise AlsoLikedError(
                f"--{role}-col does not apply to --layout=wide, where each column is an item"
            )
    user = _user_column(table, options)
    names = [name for name in table.columns if name != user and not _is_unnamed(name, table)]
    if notes := _notes(table.sample[names]) if table.has_header else []:
        names = [name for name in names if name not in notes]
        table.how["columns not used"] = listed(notes)
    if user and options.user_col is None and Sample(table.sample, True, table.name).has_fractions(user):
        raise AlsoLikedError(
            f"{table.name}: {shown(user)} holds ratings, not users; "
            "give --user-col, or --user-col=none to number the rows"
        )
    items = names if table.has_header else [str(number) for number in range(1, len(names) + 1)]
    if not items:
        raise AlsoLikedError(f"{table.name} has no columns of items; check --sep and --header")
    for name in names:
        twin = re.fullmatch(r"(.*) \((\d+)\)", name)
        if twin and table.columns[int(twin[2]) - 1 :][:1] == [name] and twin[1] in names:
            raise AlsoLikedError(f"{table.name} has two columns called {shown(twin[1])}; rename one")

    def cells(frame: pl.DataFrame, rows_before: int) -> tuple[pl.DataFrame, pl.Series]:
        """The cells in reading order, and the row of each."""
        columns = frame[names].get_columns()
        is_numeric = all(column.dtype.is_numeric() or column.dtype == pl.Null for column in columns)
        if is_numeric:
            columns = [column.cast(pl.Float64) for column in columns]
        else:
            columns = [column if column.dtype == pl.String else as_text(column) for column in columns]
        values = pl.concat(columns, rechunk=True)
        at = values.is_not_null().arg_true().sort()
        found = pl.DataFrame({"row": at % len(frame), "column": at // len(frame), "value": values.gather(at)})
        rows, positions, values = found.sort("row", "column").get_columns()
        users = frame[user].gather(rows) if user else rows.cast(pl.Int64) + (rows_before + 1)
        return pl.DataFrame(
            {"user": users, "item": pl.Series(items).gather(positions), "value": values}
        ), rows

    def batches(_columns: Sequence[str], _types: Types) -> Iterator[Batch]:
        rows_before = 0
        for batch in table.batches([user, *names] if user else names, {}):
            long, rows = cells(batch.frame, rows_before)
            rows_before += len(batch.frame)
            yield replace(batch, frame=long, lines=batch.all_lines()[rows.to_numpy().astype(np.int64)])

    table.how["layout"] = "wide"
    return replace(table, sample=cells(table.sample, 0)[0], batches=batches, has_header=True)


def _user_column(table: Table, options: ReadOptions) -> str | None:
    if options.user_col is not None:
        return asked_column("user", options, table.columns, table.name)
    named = [name for name in table.columns[:2] + table.columns[-1:] if role_of(name) == "user"]
    return next(iter(named or table.columns))


def _notes(sample: pl.DataFrame) -> list[str]:
    """The columns at either end that hold words only, beside columns of numbers."""

    def is_words(name: str) -> bool:
        cells = as_text(sample[name])
        cells = cells.filter(~is_blank(cells))
        return len(cells) > 1 and parse_numbers(cells, ".").is_nan().all()

    ends = list(dict.fromkeys(sample.columns[:5] + sample.columns[-5:]))
    words = [name for name in ends if is_words(name)]
    return words if 2 * len(words) < sample.width else []


def _is_unnamed(name: str, table: Table) -> bool:
    """Whether a column is an index or the padding that spreadsheets add."""
    if not re.fullmatch(r"column \d+|Unnamed: \d+", name):
        return False
    return (table.has_header and name == table.columns[0]) or as_text(table.sample[name]).is_null().all()
