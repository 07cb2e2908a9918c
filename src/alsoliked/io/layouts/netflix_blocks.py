"""The layout of the Netflix prize: a line such as `31:` names the item of the rows below it."""

import polars as pl

from alsoliked.io.cells.numbers import as_text
from alsoliked.io.layouts.reshaping import Step, reshaped
from alsoliked.io.table import Table, labels

_HEADING = r"^[^\s:]+:$"


def with_block_items(table: Table) -> Table:
    """If `table` has this layout, add each block's item as the second column. If not, leave it as it is."""
    if table.has_header or table.sample.is_empty() or not _is_heading(table.sample.head(1)).all():
        return table

    def new_step() -> Step:
        current = None

        def step(frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
            nonlocal current
            first, *rest = frame.get_columns()
            is_heading = _is_heading(frame)
            items = as_text(first).str.strip_suffix(":").set(~is_heading, None).forward_fill()
            items = items if current is None else items.fill_null(current)
            current = items[-1] if len(items) else current
            columns = dict(zip(labels([""] * (frame.width + 1)), [first, items, *rest], strict=True))
            rows = (~is_heading & as_text(first).is_not_null()).arg_true()
            return pl.DataFrame(columns)[rows], rows

        return step

    table.how["items"] = "named above each block of rows, and read as column 2"
    return reshaped(table, new_step)


def _is_heading(frame: pl.DataFrame) -> pl.Series:
    """For each row, whether it only names an item, as `31:` does."""
    is_heading = as_text(frame.to_series()).str.contains(_HEADING).fill_null(False)
    return is_heading & as_text(frame.to_series(1)).is_null() if frame.width > 1 else is_heading
