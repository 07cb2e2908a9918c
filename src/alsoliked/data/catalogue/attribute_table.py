"""A table with one row for each item, user or basket, and typed columns that describe it."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from itertools import count, repeat
from typing import ClassVar, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from alsoliked.data.catalogue.column import Column
from alsoliked.data.ids import Ids, normalise, same_type, spell
from alsoliked.kernels.indptr import contains

BESIDE_ROWS = -1.0
"""The `written_at` of titles or segments that were columns of the interactions: older than any table."""


class AttributeTable:
    """What is known about items, users or baskets besides their interactions. It is never modified.

    `column` gives the parsed cells of one column, and is what the rest of the program works with. `table`
    gives the whole as a frame of text, as it was written.

    Args:
        table: A column of ids, named `key`, and any others: parsed ones of the type `CELL`, or plain text.
            Where an id is repeated, its last row counts.
        written_at: When its source was written, in seconds since 1970; 0 for a table from memory.
        edits: The id, column and written_at of each cell that `update` has set since. The column is `key`
            where the update brought the row itself.
    """

    key: ClassVar[str]
    """The name of the column of ids."""

    def __init__(
        self, table: pl.DataFrame, written_at: float = 0.0, edits: pl.DataFrame | None = None
    ) -> None:
        self.written_at, self.edits = written_at, edits
        ids = normalise(table[self.key]).alias(self.key)
        rows = ids.to_frame().with_row_index("row").drop_nulls().unique(self.key, keep="last").sort(self.key)
        self.ids = Ids(rows[self.key])
        if len(rows) < len(table) or not rows["row"].is_sorted():
            table = table[rows["row"]]
        self._columns = {cells.name: Column.of(cells) for cells in table if cells.name != self.key}

    @property
    def columns(self) -> list[str]:
        """The names of the columns besides the ids."""
        return list(self._columns)

    def column(self, name: str) -> Column:
        """The cells of one of `columns`, in the order of `ids`."""
        return self._columns[name]

    def column_for(self, name: str, ids: Ids) -> Column:
        """The cells of one of `columns` for these ids. An id that the table lacks gets a blank."""
        return self.column(name).take(self.rows_of(ids))

    @cached_property
    def table(self) -> pl.DataFrame:
        """The table as it was written: the ids, and text in every other column."""
        return self._frame(self.ids, map(Column.written, self._columns.values()))

    def aligned(self, ids: Ids) -> pl.DataFrame:
        """A row of `table` for each of `ids`, in their order; null where the table lacks one."""
        rows = self.rows_of(ids)
        return self._frame(ids, (column.take(rows).written() for column in self._columns.values()))

    def to_cells(self) -> pl.DataFrame:
        """The frame from which the constructor makes this table again. A blank cell is null."""
        return self._frame(self.ids, map(Column.to_cells, self._columns.values()))

    def _frame(self, ids: Ids, columns: Iterable[pl.Series]) -> pl.DataFrame:
        return pl.DataFrame([ids.values.alias(self.key), *columns])

    def rows_of(self, ids: Ids) -> NDArray[np.int64]:
        """The row of each of `ids`, or -1."""
        if self.ids.values.dtype == ids.values.dtype == pl.Int64:
            own, asked = self.ids.values.to_numpy(), ids.values.to_numpy()  # the table is sorted by id
            return np.where(contains(own, asked), own.searchsorted(asked), -1)
        row_of = dict(zip(self.ids.spellings(), count()))
        return np.fromiter(map(row_of.get, ids.spellings(), repeat(-1)), np.int64, len(ids))

    def updated(self, newer: Self) -> Self:
        """Both tables in one; where both fill a cell, `newer` wins. Their columns may differ in type."""
        ids = pl.concat(same_type(self.ids.values, newer.ids.values))
        both = type(self)(ids.to_frame(self.key), newer.written_at)
        for table in (self, newer):
            rows = table.rows_of(both.ids)
            for name in table.columns:
                column, older = table.column(name).take(rows), both._columns.get(name)
                both._columns[name] = column if older is None else older.updated(column)
        return both

    def with_rows(self, ids: list[str]) -> Self:
        """The table with a blank row for each of these `ids`, which it lacks."""
        if not ids:
            return self
        both = pl.concat(same_type(self.ids.values, normalise(pl.Series(ids))))
        table = type(self)(both.to_frame(self.key), self.written_at, self.edits)
        rows = self.ids.positions(table.ids.values)
        table._columns = {name: column.take(rows) for name, column in self._columns.items()}
        return table

    def with_cells(self, ids: list[str], cells: Column) -> Self:
        """The table with `cells` in the rows of `ids`. It shares its ids and its other columns with this."""
        column = self._columns.get(cells.name) or Column(
            cells.name, {"text": cells.text.clear(len(self.ids))}
        )
        return self._of_columns(
            self._columns | {cells.name: column.with_cells(self.ids.each_position(ids), cells)}
        )

    def with_only(self, columns: Iterable[str]) -> Self:
        """The same rows, with these columns and no others."""
        return self._of_columns({name: self.column(name) for name in columns})

    def _of_columns(self, columns: dict[str, Column]) -> Self:
        table = copy(self)
        table._columns = columns
        vars(table).pop("table", None)
        return table

    def dated(self, written_at: float, edits: pl.DataFrame | None = None) -> Self:
        """The same cells, as those of a source that was written at this time and has had these edits."""
        table = copy(self)
        table.written_at, table.edits = written_at, edits
        return table

    def without(self, ids: Iterable[object]) -> Self:
        """The table without the rows of these ids."""
        spellings = [spell(each) for each in ids]
        table = self.to_cells().filter(~pl.col(self.key).cast(pl.String).is_in(spellings))
        edits = None if self.edits is None else self.edits.filter(~pl.col("id").is_in(spellings))
        return type(self)(table, self.written_at, edits)


Table = TypeVar("Table", bound=AttributeTable)


def combined(older: Table | None, newer: Table | None) -> Table | None:
    """`older.updated(newer)`, where either may be absent."""
    return older.updated(newer) if older and newer else older or newer
