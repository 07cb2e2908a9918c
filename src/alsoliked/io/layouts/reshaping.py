"""Changing the batches of a table on their way, while each row keeps its line for messages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from alsoliked.io.table import Batch, Table, Types

Step = Callable[[pl.DataFrame], tuple[pl.DataFrame, pl.Series | None]]
"""From a batch to the new one, and each new row's position in the old; None if the rows are the same."""


def reshaped(
    table: Table, new_step: Callable[[], Step], needs: Callable[[Sequence[str]], Sequence[str]] | None = None
) -> Table:
    """`table`, with its sample and its batches put through a step.

    Args:
        table: The table as its source gives it.
        new_step: Makes the step for one pass through the rows, during which it may keep state.
        needs: From the columns wanted to those of `table` that the step needs for them. By default, all.
    """

    def batches(columns: Sequence[str], _types: Types) -> Iterator[Batch]:
        step = new_step()
        for batch in table.batches(list(dict.fromkeys(needs(columns))) if needs else table.columns, {}):
            frame, rows = step(batch.frame)
            lines = batch.lines if rows is None else batch.all_lines()[rows.to_numpy().astype(np.int64)]
            yield replace(batch, frame=frame[list(columns)], lines=lines)

    return replace(table, sample=new_step()(table.sample)[0], batches=batches)


def exploded(frame: pl.DataFrame, lists: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """A row of `frame` for each value in `lists`, which become a column of that name; and those rows."""
    values = pl.DataFrame({"values": lists}).with_row_index("row").explode("values").drop_nulls()
    return frame[values["row"]].with_columns(values["values"].rename(lists.name)), values["row"]


@dataclass
class Numbering:
    """Numbers for rows that name no user, which run on from one batch and one file to the next."""

    next: int = 1

    def take(self, count: int) -> pl.Series:
        """The next `count` numbers."""
        self.next += count
        return pl.int_range(self.next - count, self.next, eager=True)
