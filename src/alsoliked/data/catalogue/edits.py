"""The cells of a catalogue, or of user attributes, that `update` has set. The newest word on a cell wins."""

import polars as pl

from alsoliked.data.catalogue.attribute_table import BESIDE_ROWS, Table, combined

_CELL = ["id", "column"]


def edited(old: Table | None, new: Table | None, now: float, *, keep_new_rows: bool) -> Table | None:
    """The model's table after an update: `old` with the cells that `new` fills, each recorded as an edit.

    Args:
        old: The model's table.
        new: That of the update. If it came from columns of the interactions, it only adds rows.
        now: The time of the update, which dates a table from memory.
        keep_new_rows: Whether rows that `old` lacks are to stay although a newer source lacks them too.
    """
    if old and new and new.written_at == BESIDE_ROWS:
        new = type(new)(new.to_cells().filter(old.rows_of(new.ids) < 0), BESIDE_ROWS)
    if new is None or not len(new.ids) or (both := combined(old, new)) is None:
        return old
    ids = new.ids.values.cast(pl.String).rename("id")
    is_set = {name: pl.Series(new.column(name).is_filled) for name in new.columns}
    if keep_new_rows:
        is_set[new.key] = pl.Series(old.rows_of(new.ids) < 0) if old else ids.is_not_null()
    edits = [
        ids.filter(rows)
        .to_frame()
        .with_columns(column=pl.lit(name), written_at=pl.lit(new.written_at or now))
        for name, rows in is_set.items()
    ]
    return both.dated(old.written_at if old else BESIDE_ROWS, _latest(old.edits if old else None, *edits))


def with_edits_of(old: Table | None, table: Table | None) -> Table | None:
    """For `retrain`: the freshly read `table`, with those edits of the model's `old` one that still hold.

    An edit is overruled where `table` has a newer word on the cell, or no longer has the cell's row. A row
    that an edit brought stays until `table` has it too.
    """
    if old is None or table is None or old.edits is None:
        return table or old
    edits, own = old.edits, old.edits.clear() if table.edits is None else table.edits
    is_present = pl.col("id").is_in(table.ids.values.cast(pl.String).implode())
    is_brought = pl.col("id").is_in(edits.filter(column=old.key)["id"].implode()) & ~is_present
    is_newer = pl.col("written_at") > pl.col("written_at_right").fill_null(table.written_at)
    is_extra = is_present & ~pl.col("column").is_in([table.key, *table.columns])
    edits = (
        edits.join(own, on=_CELL, how="left").filter(is_brought | is_newer | is_extra).select(edits.columns)
    )
    if edits.is_empty():
        return table
    ids = pl.col(old.key).cast(pl.String)
    cells = [
        pl.when(ids.is_in(edits.filter(column=name)["id"].implode())).then(pl.col(name))
        for name in old.columns
        if name in edits["column"]
    ]
    kept = old.to_cells().filter(ids.is_in(edits["id"].implode())).select(old.key, *cells)
    return table.updated(type(table)(kept)).dated(table.written_at, _latest(own, edits))


def _latest(*edits: pl.DataFrame | None) -> pl.DataFrame:
    """The last edit of each cell."""
    none = pl.DataFrame(schema={"id": pl.String, "column": pl.String, "written_at": pl.Float64})
    return (
        pl.concat([none, *(each for each in edits if each is not None)])
        .unique(_CELL, keep="last")
        .sort(_CELL)
    )
