"""The table that holds an answer, and its three forms: records, a frame, and rows for JSON."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, repeat
from typing import Any, Generic, Protocol, Self

import numpy as np
import polars as pl

from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.results.declaring import Record, Result, Shown
from alsoliked.model.results.record_list import Records

Row = dict[str, Any]

_POLARS_TYPES = {int: pl.Int64, float: pl.Float64}  # any other cell is text
_new_record = tuple.__new__  # three times as fast as a named tuple's own constructor


class LazyCells(Protocol):
    """The cells of a column that are made on demand, and that choose their own type in a frame."""

    def __iter__(self) -> Iterator[Any]:
        """The cells as Python values."""

    def in_polars(self) -> pl.Series:
        """The cells as a column of a frame."""


class Labels(Protocol):
    """A value for each position, such as the ids or the titles of a model's items."""

    @property
    def values(self) -> pl.Series: ...
    @property
    def listed(self) -> list[Any]: ...


class Lookup:
    """The `labels` at some positions. A frame gathers them without making a Python value of any."""

    def __init__(self, labels: Labels, positions: Array | list[int]) -> None:
        self.labels, self.positions = labels, positions

    def __iter__(self) -> Iterator[Any]:
        positions = self.positions if isinstance(self.positions, list) else self.positions.tolist()
        return map(self.labels.listed.__getitem__, positions)

    def in_polars(self) -> pl.Series:
        return self.labels.values.gather(pl.Series(np.asarray(self.positions, np.uint32)))


Cells = Array | Sequence[Any] | LazyCells
"""The cells of one column. An empty cell is NaN in an array, and otherwise None."""


class Table(Generic[Record]):
    """The rows of an answer, held by column.

    Args:
        result: Declares the columns, their order and their types.
        size: The number of rows.
        columns: The cells of each column that this answer has, by name.
    """

    def __init__(self, result: Result[Record], size: int, columns: dict[str, Cells]) -> None:
        self.result, self.size, self.columns = result, size, columns

    @classmethod
    def stacked(cls, tables: Sequence[Self]) -> Self:
        """One table with the rows of all `tables`, whose columns must be of the same kinds."""
        columns = {name: _joined([table.columns[name] for table in tables]) for name in tables[0].columns}
        return cls(tables[0].result, sum(table.size for table in tables), columns)

    def cells(self, name: str) -> Iterable[Any]:
        """The cells of a column as Python values. If the table lacks the column, they are all empty."""
        cells = self.columns.get(name)
        if cells is None:
            return repeat(self.result.record._field_defaults.get(name), self.size)
        if not isinstance(cells, np.ndarray):
            return cells
        values: list[Any] = cells.tolist()
        if self.result.columns[name].may_be_empty:
            return [value if value == value else None for value in values]
        return values

    def records(self) -> Records[Record]:
        """The rows as Python gives them."""
        record = self.result.record
        return Records(map(_new_record, repeat(record), zip(*map(self.cells, record._fields), strict=True)))

    def frame(self) -> pl.DataFrame:
        """The rows as a frame. It has the same columns and types even if there are no rows."""
        return pl.DataFrame([self._series(name) for name in _blank_row(self.result, *self.columns)])

    def rows(self, **same: object) -> list[Row]:
        """The rows as dictionaries for JSON. `same` gives columns one value in every row."""
        blank = _blank_row(self.result, *self.columns) | same
        rows = list(map(dict.copy, repeat(blank, self.size)))
        for name, given in self.columns.items():
            if name in same:
                continue
            column, cells = (
                self.result.columns[name],
                self.cells(name) if type(given) is np.ndarray else given,
            )
            if column.holds_records:
                cells = [[record._asdict() for record in cell] for cell in cells]
            for row, cell in zip(rows, cells):  # noqa: B905 (the keyword costs as much as ten cells)
                row[name] = cell
            if column.may_be_empty and column.shown is Shown.IF_FILLED:
                for row in rows:
                    if row[name] is None:
                        del row[name]
        return rows

    def _series(self, name: str) -> pl.Series:
        cells = self.columns[name] if name in self.columns else [None] * self.size
        if not isinstance(cells, np.ndarray | Sequence):
            return cells.in_polars().rename(name)
        column = self.result.columns[name]
        return pl.Series(
            name, cells, _POLARS_TYPES.get(column.type, pl.String), nan_to_null=column.may_be_empty
        )


@cache
def _blank_row(result: Result[Any], *given: str) -> dict[str, None]:
    """An empty row of a table that was `given` these columns, with its keys in their declared order."""
    return {
        name: None for name, column in result.columns.items() if name in given or column.shown is Shown.ALWAYS
    }


def renumbered(rows: Iterable[Row]) -> list[Row]:
    """The rows of a list from which some were removed, ranked from 1 again."""
    return [row | {"rank": rank} for rank, row in enumerate(rows, 1)]


def _joined(parts: list[Any]) -> Cells:
    if isinstance(parts[0], Lookup):
        return Lookup(parts[0].labels, np.concatenate([part.positions for part in parts]))
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else list(chain.from_iterable(parts))
