"""The types and the primary key that the columns of a result get in a database."""

from collections.abc import Mapping

import polars as pl

from alsoliked.io.databases.connection import LONGEST_ID, Connection, Kind, StoredColumn
from alsoliked.io.table import as_doubles

ID_COLUMNS = ("user", "item", "neighbor", "id")
ROW_ID = "row_id"
"""The name of the counter that is the primary key of a table whose results have no natural key."""
_TIME_COLUMNS = ("first_time", "last_time", "due_time")  # which results give as text, in ISO 8601
_NUMBER = r"^\s*[-+]?[0-9.]+([eE][-+]?[0-9]+)?\s*$"  # such as "007", which SQLite would store as 7


def column_kinds(results: pl.LazyFrame) -> dict[str, Kind]:
    """The `Kind` that each column of `results` gets in a new table."""
    kinds = {name: _kind_of(name, dtype) for name, dtype in results.collect_schema().items()}
    for name in kinds.keys() & ID_COLUMNS:
        if kinds[name] == "text":
            longest = results.select(pl.col(name).cast(pl.String).str.len_chars().max()).collect().item()
            kinds[name] = "id" if (longest or 0) <= LONGEST_ID else "text"
    return kinds


def natural_key(results: pl.LazyFrame, kinds: Mapping[str, Kind]) -> list[str]:
    """The primary key for ranked lists: the columns up to and including `rank`.

    Empty if the results have no rank, or if those columns are not unique or cannot be indexed.
    """
    names = list(kinds)
    if "rank" not in names:
        return []
    key = names[: names.index("rank") + 1]
    if any(kinds[name] not in ("integer", "id") for name in key):
        return []
    firsts = results.filter(rank=1).select(key).collect()
    return [] if firsts.is_duplicated().any() or len(firsts.drop_nulls()) < len(firsts) else key


def fits(name: str, column: StoredColumn, database: Connection) -> pl.Expr | None:
    """An expression that tells whether each id in the result's column `name` fits the table's `column`.

    None if the column can hold any id unchanged.
    """
    ids = pl.col(name).cast(pl.String)
    if column.kind == "integer":
        fitting = ids.cast(pl.Int64, strict=False).cast(pl.String).eq_missing(ids)
        return fitting | ~ids.str.contains(_NUMBER) if database.mixes_types else fitting
    return None if column.length is None else ids.str.len_chars().fill_null(0) <= column.length


def storable(frame: pl.DataFrame, columns: Mapping[str, StoredColumn]) -> pl.DataFrame:
    """Convert `frame` to types that every database has, for a table with `columns`. Times are in UTC."""

    def converted(cells: pl.Series) -> pl.Series:
        match _kind_of(cells.name, cells.dtype):
            case "float":
                return as_doubles(cells)
            case "integer":
                return cells.cast(pl.Int64)
            case "boolean":
                return cells
            case "time" if cells.dtype.is_temporal():
                return cells.cast(pl.Datetime("us", "UTC"))
            case "time" if columns[cells.name].kind == "time":
                return cells.cast(pl.String).str.to_datetime("%+", time_unit="us", strict=False)
            case _:
                return cells.cast(pl.String)

    return pl.DataFrame([converted(cells) for cells in frame])


def _kind_of(name: str, dtype: pl.DataType) -> Kind:
    if dtype.is_float():
        return "float"
    if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128):
        return "integer"
    if dtype == pl.Boolean:
        return "boolean"
    return "time" if dtype in (pl.Date, pl.Datetime) or name in _TIME_COLUMNS else "text"
