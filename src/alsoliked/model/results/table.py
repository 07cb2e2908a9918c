"""The table that holds an answer, and its three forms: records, a frame, and rows for JSON."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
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


class LazyCells(ABC):
    """The cells of a column that are made on demand, and that choose their own type in a frame."""

    @abstractmethod
    def in_python(self) -> Iterable[Any]:
        """The cells as Python values."""

    @abstractmethod
    def in_polars(self) -> pl.Series:
        """The cells as a column of a frame."""


class Labels(Protocol):
    """A value for each position, such as the ids or the titles of a model's items."""

    @property
    def values(self) -> pl.Series: ...
    @property
    def listed(self) -> list[Any]: ...


class Lookup(LazyCells):
    """The `labels` at some positions. A frame gathers them without making a Python value of any."""

    def __init__(self, labels: Labels, positions: Array | list[int]) -> None:
        self.labels, self.positions = labels, positions

    def in_python(self) -> Iterable[Any]:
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
        if isinstance(cells, np.ndarray):
            values: list[Any] = cells.tolist()
            if self.result.columns[name].may_be_empty:
                return [value if value == value else None for value in values]
            return values
        return cells.in_python() if isinstance(cells, LazyCells) else cells

    def records(self) -> Records[Record]:
        """The rows as Python gives them."""
        record = self.result.record
        fields = zip(*map(self.cells, record._fields), strict=True)
        return Records(map(_new_record, repeat(record), fields))

    def frame(self) -> pl.DataFrame:
        """The rows as a frame. It has the same columns and types even if there are no rows."""
        return pl.DataFrame([self._series(name) for name in self.result.columns if self._has(name)])

    def rows(self, **same: object) -> list[Row]:
        """The rows as dictionaries for JSON. `same` gives columns one value in every row."""
        names = [name for name in self.result.columns if self._has(name)]
        blank = dict.fromkeys(names) | same
        rows = [blank.copy() for _ in range(self.size)]
        for name in names:
            if name in self.columns and name not in same:
                self._fill(rows, name)
        return rows

    def _has(self, name: str) -> bool:
        return name in self.columns or self.result.columns[name].shown is Shown.ALWAYS

    def _series(self, name: str) -> pl.Series:
        cells = self.columns.get(name)
        if isinstance(cells, LazyCells):
            return cells.in_polars().rename(name)
        column = self.result.columns[name]
        values = cells if isinstance(cells, np.ndarray) else list(self.cells(name))
        dtype = _POLARS_TYPES.get(column.type, pl.String)
        return pl.Series(name, values, dtype, nan_to_null=column.may_be_empty)

    def _fill(self, rows: list[Row], name: str) -> None:
        column, cells = self.result.columns[name], self.cells(name)
        if column.holds_records:
            cells = [[record._asdict() for record in cell] for cell in cells]
        for row, cell in zip(rows, cells, strict=True):
            row[name] = cell
        if column.shown is Shown.IF_FILLED:
            for row in rows:
                if row[name] is None:
                    del row[name]


def renumbered(rows: Iterable[Row]) -> list[Row]:
    """The rows of a list from which some were removed, ranked from 1 again."""
    return [row | {"rank": rank} for rank, row in enumerate(rows, 1)]


def _joined(parts: list[Any]) -> Cells:
    if isinstance(parts[0], Lookup):
        return Lookup(parts[0].labels, np.concatenate([part.positions for part in parts]))
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else list(chain.from_iterable(parts))
