"""Tools with which layouts reshape a table batch by batch, keeping each row's line number for messages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from alsoliked.io.table import Batch, Table, Types

Step = Callable[[pl.DataFrame], tuple[pl.DataFrame, pl.Series | None]]
"""A function that reshapes one batch.

It returns the new frame, and for each new row the position of the old row that it came from. The positions
are None if the rows have not changed.
"""


def reshaped(
    table: Table, new_step: Callable[[], Step], needs: Callable[[Sequence[str]], Sequence[str]] | None = None
) -> Table:
    """Return a table whose sample and batches are those of `table`, put through a `Step`.

    Args:
        table: The table as its source gives it.
        new_step: Makes the step for one pass through the rows, during which it may keep state.
        needs: Given the columns wanted, says which of `table` the step must read. By default, all.
    """

    def batches(columns: Sequence[str], _types: Types) -> Iterator[Batch]:
        step = new_step()
        for batch in table.batches(list(dict.fromkeys(needs(columns))) if needs else table.columns, {}):
            frame, rows = step(batch.frame)
            lines = batch.lines if rows is None else batch.all_lines()[rows.to_numpy().astype(np.int64)]
            yield replace(batch, frame=frame[list(columns)], lines=lines)

    return replace(table, sample=new_step()(table.sample)[0], batches=batches)


def exploded(frame: pl.DataFrame, lists: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """Repeat each row of `frame` once for each value in its entry of `lists`, and add those as a column.

    Also returns the position in `frame` of each new row.
    """
    values = pl.DataFrame({"values": lists}).with_row_index("row").explode("values").drop_nulls()
    return frame[values["row"]].with_columns(values["values"].rename(lists.name)), values["row"]


@dataclass
class Numbering:
    """A counter that makes up user ids for baskets. It runs on from one batch and one file to the next."""

    next: int = 1

    def take(self, count: int) -> pl.Series:
        """The next `count` numbers."""
        self.next += count
        return pl.int_range(self.next - count, self.next, eager=True)
