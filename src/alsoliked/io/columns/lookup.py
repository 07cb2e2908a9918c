"""Looking columns up by name or position, and looking at their first cells."""

import polars as pl

from alsoliked.errors import AlsoLikedError, closest
from alsoliked.io.cells.numbers import as_text, is_blank, parse_numbers
from alsoliked.io.columns.names import ROLES, meaning, role_of, squeezed
from alsoliked.io.options import NO_COLUMN, Column, ReadOptions
from alsoliked.io.table import listed, shown


def find_column(asked: Column, columns: list[str]) -> str | None:
    """The column with this name, in any letter case, or else at this position from 1."""
    text = str(asked)
    if text in columns:
        return text
    if text.isdecimal():
        return columns[int(text) - 1] if len(text) < 9 and 1 <= int(text) <= len(columns) else None
    for fold in (str.casefold, squeezed):
        if len(same := [column for column in columns if fold(column) == fold(text)]) == 1:
            return same[0]
    return None


def asked_column(role: str, options: ReadOptions, columns: list[str], name: str) -> str | None:
    """The column that an option names; None if it says that there is none."""
    asked = options.column(role)
    found = None if asked is None else find_column(asked, columns)
    if found is None and str(asked).lower() != NO_COLUMN:
        near = closest(str(asked), columns)
        advice = f"did you mean {listed(near)}?" if near else f"it has {listed(columns, 20)}, numbered from 1"
        raise AlsoLikedError(f"--{role}-col: {name} has no column {shown(asked)}; {advice}")
    return found


def best_named(role: str, columns: list[str]) -> list[str]:
    """The columns whose names suit a role best."""
    known = {column: found for column in columns if (found := meaning(column)) and found.role == role}
    best = min((found.rank for found in known.values()), default=0)
    known = {column: found for column, found in known.items() if found.rank == best}
    identified = {found.stem for found in known.values() if found.is_id}
    # Beside product_id or sku, product is a name.
    is_coded = bool(identified & {"sku", "asin"})
    return [
        column for column, found in known.items() if found.is_id or not (is_coded or found.stem in identified)
    ]


class Sample:
    """A table's first rows."""

    def __init__(self, sample: pl.DataFrame, has_header: bool, name: str) -> None:
        self.sample, self.has_header, self.name = sample, has_header, name

    def cells(self, column: str) -> pl.Series:
        text = as_text(self.sample[column])
        return text.filter(~is_blank(text))

    def numbers(self, column: str) -> pl.Series | None:
        """A column's numbers, if at least half of its cells are numbers."""
        numbers = parse_numbers(self.cells(column), ".")
        return numbers.drop_nans() if 2 * numbers.is_nan().sum() <= len(numbers) else None

    def has_fractions(self, column: str) -> bool:
        """Whether a column holds numbers such as 4.5, which ratings do and ids do not."""
        cells = self.cells(column)
        return cells.str.contains(r"^-?[0-9]{1,2}[.,][0-9]*[1-9]$").sum() > len(cells) / 5

    def describe(self, column: str) -> str:
        label = shown(column) if self.has_header else f"column {self.sample.columns.index(column) + 1}"
        return f"{label} ({listed(self.cells(column).unique(maintain_order=True), 3)})"

    def counts_rows(self, column: str) -> bool:
        numbers = self.cells(column).cast(pl.Int64, strict=False)
        is_long = len(numbers) >= 10 or (len(numbers) >= 3 and numbers[0] == 0)
        return is_long and not numbers.has_nulls() and (numbers.diff() == 1).all()

    def refuse_wide(self) -> None:
        first, *rest = self.sample.columns[:30]
        if len(rest) < 2 or len(self.sample) < 2 or as_text(self.sample[first]).is_duplicated().any():
            return
        if sum(role_of(column) in ROLES for column in rest) > len(rest) / 4:
            return
        numbers = [self.numbers(column) for column in rest]
        if all(each is not None and (each.abs() <= 100).all() for each in numbers):
            filled = [len(each) for each in numbers if each is not None]
            is_small = all(each is not None and (each.abs() <= 10).all() for each in numbers)
            has_gaps = sum(0 < count < len(self.sample) for count in filled) > 1
            if has_gaps or len(rest) > 4 or (self.has_header and is_small):
                raise AlsoLikedError(
                    f"{self.name} looks like a table with a row per user and a column per item; "
                    "give --layout=wide, or --layout=long if each row is one interaction"
                )
