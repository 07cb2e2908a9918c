"""The users × items table of textbooks and spreadsheets, and one-hot baskets, as a row per interaction."""

import re
from dataclasses import replace
from functools import partial

import polars as pl

from alsoliked.errors import AlsoLikedError
from alsoliked.io.cells.numbers import as_text, parse_numbers
from alsoliked.io.columns.lookup import Sample, asked_column
from alsoliked.io.columns.names import NEGATIVE_EVENTS, ROLES, TOTALS, role_of, squeezed
from alsoliked.io.layouts.reshaping import Numbering, reshaped
from alsoliked.io.options import ReadOptions
from alsoliked.io.table import Table, listed, shown

_OTHER_NOS = ("n", "f", "✗", "✘", "❌", "否")  # besides 0, no and false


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
    rows = (
        table.sample.filter(~as_text(table.sample[user]).str.contains(TOTALS).fill_null(False))
        if user
        else table.sample
    )
    tick = tick_of([rows[name] for name in names if not re.match(TOTALS, name)], options)
    if notes := _notes([rows[name] for name in names], tick) if table.has_header else []:
        names = [name for name in names if name not in notes]
        table.how["columns not used"] = listed(notes)
    _check_columns(table, options, user, names)
    items = pl.Series(names if table.has_header else [str(number) for number in range(1, len(names) + 1)])

    def cells(frame: pl.DataFrame, numbers: Numbering) -> tuple[pl.DataFrame, pl.Series]:
        """The cells in reading order, and the row of each."""
        values = _stacked([frame[name] for name in names])
        values = values if tick is None else _as_counts(values, tick)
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
        long = {"user": users, "item": items.gather(positions), "value" if tick is None else "count": values}
        return pl.DataFrame(long), rows

    # Rows that the user asked to have numbered are the same people in every file.
    start = Numbering() if options.user_col is not None else replace(numbering)
    table.how["layout"] = f"a row per {'user' if user else 'basket'}, a column per item"
    needed = [user, *names] if user else names
    long = reshaped(table, lambda: partial(cells, numbers=replace(start)), lambda _: needed)
    return replace(long, has_header=True)


def tick_of(columns: list[pl.Series], options: ReadOptions) -> str | None:
    """The one mark, such as "buy", "✓" or "1", with which these columns say yes; None if they hold values."""
    if options.feedback == "ratings" or options.scale or options.unrated is not None or not columns:
        return None
    marks = pl.DataFrame([_marks(column.head(100)) for column in columns[:500]])
    marks = marks.filter(pl.any_horizontal(pl.all().is_not_null()))
    used = [column.replace(options.missing or "0", "0") for column in marks if column.count()]
    if not used or (yes := (cells := pl.concat(used)).filter(cells != "0")).is_empty():
        return None
    tick = str(yes.mode().sort()[0])
    # A column in which neither answer occurs holds names or notes.
    answers = [column for column in used if column.is_in([tick, "0"]).any()]
    cells = pl.concat(answers)
    is_only_yes = (cells == tick).sum() >= 0.8 * int((cells != "0").sum()) and 2 * len(answers) >= len(used)
    # Yes, no and blank are three answers, and so ratings.
    has_three_answers = (
        options.missing is None and (cells == "0").any() and cells.null_count() > len(cells) / 10
    )
    is_word = not re.search(r"\d", tick) and not NEGATIVE_EVENTS.search(tick)
    has_values = any(_is_numeric(column) for column in used if not column.is_in([tick, "0"]).any())
    return (
        tick if (tick == "1" or is_word) and is_only_yes and not (has_three_answers or has_values) else None
    )


def _marks(cells: pl.Series) -> pl.Series:
    """Cells in lower case, with "1" and "0" for every spelling of those, of true and false, and of no."""
    text = as_text(cells).str.to_lowercase()
    numbers = parse_numbers(text.replace(dict.fromkeys(_OTHER_NOS, "0")), ".")
    is_binary = numbers.is_in([0.0, 1.0]).fill_null(True)
    return numbers.cast(pl.Int8, strict=False).cast(pl.String).zip_with(is_binary, text)


def _is_numeric(cells: pl.Series) -> bool:
    return bool(parse_numbers(cells, ".").is_not_nan().any())


def _as_counts(cells: pl.Series, tick: str) -> pl.Series:
    """1 for the tick, and a blank for a no. Any other cell is left for the rules on values to judge."""
    if cells.dtype.is_numeric():
        return cells.replace(0, None)
    spellings = cells.drop_nulls().unique()
    return cells.replace_strict(spellings, _marks(spellings).replace({tick: "1", "0": None}), default=None)


def _stacked(columns: list[pl.Series]) -> pl.Series:
    """One column after another, as numbers if all are, or else as text."""
    if all(column.dtype.is_numeric() or column.dtype in (pl.Null, pl.Boolean) for column in columns):
        return pl.concat([column.cast(pl.Float64) for column in columns], rechunk=True)
    return pl.concat([c if c.dtype == pl.String else as_text(c) for c in columns], rechunk=True)


def _user_column(table: Table, options: ReadOptions) -> str | None:
    if options.user_col is not None:
        return asked_column("user", options, table.columns, table.name)
    ends = table.columns[:2] + table.columns[-1:]
    if named := [name for name in ends if role_of(name) == "user" or squeezed(name) == "name"]:
        return named[0]
    # In one-hot baskets the first column is an item like the others, and the rows have no names.
    first, *rest = table.sample.get_columns()
    if (tick := tick_of(rest, options)) is None:
        return first.name
    marks = _marks(
        first.filter(pl.DataFrame(rest[:500]).select(pl.any_horizontal(pl.all().is_not_null())).to_series())
    )
    is_answer = marks.is_in([tick, "0"]).fill_null(True)
    return None if is_answer.all() or (len(marks) > 4 and is_answer.sum() > len(marks) / 2) else first.name


def _check_columns(table: Table, options: ReadOptions, user: str | None, names: list[str]) -> None:
    if user and options.user_col is None and Sample(table.sample, True, table.name).has_fractions(user):
        raise AlsoLikedError(
            f"{table.name}: {shown(user)} holds ratings, not users; "
            "give --user-col, or --user-col=none to number the rows"
        )
    if not names:
        raise AlsoLikedError(f"{table.name} has no columns of items; check --sep and --header")
    for name in names:
        twin = re.fullmatch(r"(.*) \((\d+)\)", name)
        if twin and table.columns[int(twin[2]) - 1 :][:1] == [name] and twin[1] in names:
            raise AlsoLikedError(f"{table.name} has two columns called {shown(twin[1])}; rename one")


def _notes(columns: list[pl.Series], tick: str | None) -> list[str]:
    """The columns at either end that hold words only, beside columns of numbers or ticks."""

    def is_words(column: pl.Series) -> bool:
        cells = _marks(column).drop_nulls()
        return len(cells) > (tick is None) and not _is_numeric(cells) and tick not in cells.to_list()

    ends = {column.name: column for column in columns[:5] + columns[-5:]}
    words = [name for name, column in ends.items() if is_words(column)]
    return words if 2 * len(words) < len(columns) else []


def _is_unnamed(name: str, table: Table) -> bool:
    """Whether a column is an index or the padding that spreadsheets add."""
    if not re.fullmatch(r"column \d+|Unnamed: \d+", name):
        return False
    return (table.has_header and name == table.columns[0]) or as_text(table.sample[name]).is_null().all()
