"""A table with one row for each id, and text in its other columns."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from itertools import count, repeat
from typing import ClassVar, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from alsoliked.data.ids import Ids, normalise, same_type, spell
from alsoliked.kernels.indptr import contains

BESIDE_ROWS = -1.0
"""The `written_at` of titles or segments from the interactions' own file: older than any table of them."""


class AttributeTable:
    """What is known about items, users or baskets besides their interactions. It is never modified.

    Args:
        table: A column of ids, named `key`, and any others.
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
        self.table = (
            table.with_columns(pl.exclude(self.key).cast(pl.String), normalise(table[self.key]))
            .drop_nulls(self.key)
            .unique(self.key, keep="last")
            .sort(self.key)
        )

    @cached_property
    def ids(self) -> Ids:
        return Ids(self.table[self.key])

    @property
    def columns(self) -> list[str]:
        """The names of the columns besides the ids."""
        return [name for name in self.table.columns if name != self.key]

    def rows_of(self, ids: Ids) -> NDArray[np.int64]:
        """The row of each of `ids`, or -1."""
        if self.ids.values.dtype == ids.values.dtype == pl.Int64:
            own, asked = self.ids.values.to_numpy(), ids.values.to_numpy()  # the table is sorted by id
            return np.where(contains(own, asked), own.searchsorted(asked), -1)
        row_of = dict(zip(self.ids.spellings(), count()))
        return np.fromiter(map(row_of.get, ids.spellings(), repeat(-1)), np.int64, len(ids))

    def aligned(self, ids: Ids) -> pl.DataFrame:
        """A row for each of `ids`, in their order; null where the table lacks one."""
        # Column by column, with no join: this runs in forked children too.
        found = self.rows_of(ids)
        rows = pl.Series(found).scatter(np.flatnonzero(found < 0), None)
        columns = self.table.get_columns()
        return pl.DataFrame(
            [ids.values.rename(self.key) if c.name == self.key else c.gather(rows) for c in columns]
        )

    def updated(self, newer: Self) -> Self:
        """Both tables in one; where both fill a cell, `newer` wins."""
        old_ids, new_ids = same_type(self.table[self.key], newer.table[self.key])
        both = pl.concat(
            [self.table.with_columns(old_ids), newer.table.with_columns(new_ids)], how="diagonal"
        )
        return type(self)(both.group_by(self.key).agg(pl.all().drop_nulls().last()), newer.written_at)

    def dated(self, written_at: float) -> Self:
        """The same cells, as those of a source that was written at this time."""
        table = copy(self)
        table.written_at, table.edits = written_at, None
        return table

    def without(self, ids: Iterable[object]) -> Self:
        """The table without the rows of these ids."""
        spellings = [spell(each) for each in ids]
        table = self.table.filter(~pl.col(self.key).cast(pl.String).is_in(spellings))
        edits = None if self.edits is None else self.edits.filter(~pl.col("id").is_in(spellings))
        return type(self)(table, self.written_at, edits)


Table = TypeVar("Table", bound=AttributeTable)


def combined(older: Table | None, newer: Table | None) -> Table | None:
    """`older.updated(newer)`, where either may be absent."""
    return older.updated(newer) if older and newer else older or newer
