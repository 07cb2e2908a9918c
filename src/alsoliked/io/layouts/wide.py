"""The users × items table of textbooks and spreadsheets, as a row per interaction."""

import re
from dataclasses import replace
from functools import partial

import polars as pl

from alsoliked.errors import AlsoLikedError
from alsoliked.io.cells.numbers import as_text, is_blank, parse_numbers
from alsoliked.io.columns.lookup import Sample, asked_column
from alsoliked.io.columns.names import NEGATIVE_EVENTS, ROLES, TOTALS, role_of
from alsoliked.io.layouts.reshaping import Numbering, reshaped
from alsoliked.io.options import ReadOptions
from alsoliked.io.table import Table, listed, shown

_NO = ("0", "no", "n", "false", "f", "✗", "✘", "❌", "否")


def from_wide(table: Table, options: ReadOptions, numbering: Numbering) -> Table:
    """A table of user, item and value or count, with a row for each cell that says something.

    Args:
        table: A column per item, and perhaps one of users.
        options: They may name the column of users, and the value that means nothing.
        numbering: Gives one-hot baskets the numbers that stand for their users.
    """
    for role in ROLES[1:]:
        if options.column(role) is not None:
            raise AlsoLikedError(
                f"--{role}-col does not apply to --layout=wide, where each column is an item"
            )
    user = _user_column(table, options)
    names = [name for name in table.columns if name != user and not _is_unnamed(name, table)]
    rows = table.sample.filter(~_is_total(table.sample, user))
    tick = tick_of(rows[[name for name in names if not re.match(TOTALS, name)]], options)
    if notes := _notes(table.sample[names]) if table.has_header and tick is None else []:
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

    def cells(frame: pl.DataFrame, numbers: Numbering) -> tuple[pl.DataFrame, pl.Series]:
        """The cells in reading order, and the row of each."""
        columns = frame[names].get_columns()
        is_numeric = all(column.dtype.is_numeric() or column.dtype == pl.Null for column in columns)
        if is_numeric:
            columns = [column.cast(pl.Float64) for column in columns]
        else:
            columns = [column if column.dtype == pl.String else as_text(column) for column in columns]
        values = pl.concat(columns, rechunk=True)
        if tick is not None:
            values = _as_counts(values, tick)
        at = values.is_not_null().arg_true().sort()
        found = pl.DataFrame({"row": at % len(frame), "column": at // len(frame), "value": values.gather(at)})
        rows, positions, values = found.sort("row", "column").get_columns()
        if user:
            users = frame[user].gather(rows)
        elif options.user_col is not None:
            users = numbers.take(len(frame)).gather(rows)
        else:  # an empty row is no basket
            users = numbers.take(rows.n_unique()).gather(rows.rle_id())
            numbering.next = max(numbering.next, numbers.next)
        long = {"user": users, "item": pl.Series(items).gather(positions)}
        return pl.DataFrame(long | {"value" if tick is None else "count": values}), rows

    # Rows that the user asked to have numbered are the same people in every file.
    start = Numbering() if options.user_col is not None else replace(numbering)
    table.how["layout"] = (
        "a row per user, a column per item" if user else "a row per basket, a column per item"
    )
    needed = [user, *names] if user else names
    long = reshaped(table, lambda: partial(cells, numbers=replace(start)), lambda _: needed)
    return replace(long, has_header=True)


def _user_column(table: Table, options: ReadOptions) -> str | None:
    if options.user_col is not None:
        return asked_column("user", options, table.columns, table.name)
    named = [name for name in table.columns[:2] + table.columns[-1:] if role_of(name) == "user"]
    if named:
        return named[0]
    # In one-hot baskets the first column is an item like the others, and the rows have no names.
    return None if tick_of(table.sample, options) is not None else table.columns[0]


def tick_of(cells: pl.DataFrame, options: ReadOptions) -> str | None:
    """The one mark, such as "buy", "✓" or 1, with which these cells say yes; None if they hold values."""
    if options.feedback == "ratings" or options.scale or options.unrated is not None or cells.is_empty():
        return None
    cells = cells.head(max(10, 100_000 // cells.width))
    marks = pl.DataFrame([_marks(column) for column in cells.get_columns()[:1000]])
    marks = marks.filter(pl.any_horizontal(pl.all().is_not_null()))
    found = set(pl.concat(marks.get_columns()).unique()) - {options.missing or ""}
    yes = found - {None, *_NO}
    # Yes, no and blank are three answers, and so ratings.
    if len(yes) != 1 or (None in found and found & set(_NO)):
        return None
    tick = str(yes.pop())
    is_word = parse_numbers(pl.Series([tick]), ".")[0] == 1 or not re.search(r"\d", tick)
    return tick if is_word and not NEGATIVE_EVENTS.search(tick) else None


def _marks(cells: pl.Series) -> pl.Series:
    text = as_text(cells).str.to_lowercase().str.replace(r"^([01])[.,]0+$", "${1}")
    return text.set(is_blank(text), None)


def _as_counts(cells: pl.Series, tick: str) -> pl.Series:
    """1 for the tick, and a blank for a no. Any other cell is left for the rules on values to judge."""
    if cells.dtype.is_numeric():
        return cells.replace(0, None)
    return _marks(cells).replace({tick: "1"} | dict.fromkeys(_NO))


def _is_total(sample: pl.DataFrame, user: str | None) -> pl.Series:
    names = as_text(sample[user]) if user else pl.Series([""] * len(sample), dtype=pl.String)
    return names.str.contains(TOTALS).fill_null(False)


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
