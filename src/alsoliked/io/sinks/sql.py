"""Writing a table of a database: a reader sees the old rows or the new ones, and a failure leaves the old."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from hashlib import sha256
from itertools import chain
from pathlib import Path

import polars as pl

from alsoliked.errors import AlsoLikedError
from alsoliked.files import is_database
from alsoliked.io.databases.address import Address
from alsoliked.io.databases.connection import Connection, TableName, batch_rows, connected
from alsoliked.io.events.store import is_event_database
from alsoliked.io.sinks.spool import spooled
from alsoliked.io.table import as_doubles, shown
from alsoliked.permissions import Permissions
from alsoliked.progress import Advance, task

_LONGEST_NAME = 63  # bytes; PostgreSQL would cut a longer one short without a word
_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


def output_address(output: str | os.PathLike[str], table: str | None) -> Address | None:
    """The database and table that an output stands for, or None if it is an ordinary file.

    Args:
        output: An address, or a path.
        table: The name of the table, if one was given.
    """
    address = Address.parse(output)
    if address is None and (
        Path(output).suffix.lower() in _SQLITE_SUFFIXES or (table and is_database(output))
    ):
        address = Address.of_file(output)
    if address is None:
        if table is not None:
            raise AlsoLikedError(f"--output-table is for a database, and {output} is not one; leave it out")
        return None
    if not (table := table or address.table):
        raise AlsoLikedError(f"{address.name} is a database; name the table to write with --output-table")
    if "\0" in table or len(table.rpartition(".")[2].encode(errors="replace")) > _LONGEST_NAME:
        raise AlsoLikedError(f"{shown(table)} cannot name a table; choose up to {_LONGEST_NAME} letters")
    if address.path and is_event_database(address.path):
        raise AlsoLikedError(f"{address.name} is a server's event database; write to another one")
    return replace(address, table=table)


def check_table(address: Address) -> None:
    """Fail now, and not after the work, if the database cannot be reached or the table is not ours."""
    if address.path is None or address.path.exists():
        with connected(address) as database:
            _target(database, address)


def write_table(frames: Iterable[pl.DataFrame], address: Address, permissions: Permissions) -> None:
    """Make the table, or replace the rows of one that we made.

    Args:
        frames: At least one, all with the same columns, none of them nested.
        address: The database, with the name of the table.
        permissions: The most that a new SQLite file may allow.
    """
    # All rows are made first, so that the transaction holds its locks for as short a time as it can.
    with spooled(frames) as parts:
        new_file = address.path if address.path and not address.path.exists() else None
        if new_file:
            os.close(permissions.create(new_file))
        try:
            with connected(address, to_write=True) as database, task("Writing", len(parts)) as advance:
                _write(database, address, (_storable(part.collect()) for part in parts), advance)
        finally:
            if new_file and not new_file.stat().st_size:
                new_file.unlink()


def _write(database: Connection, address: Address, frames: Iterator[pl.DataFrame], advance: Advance) -> None:
    first = next(frames)
    columns = ", ".join(
        f"{database.quoted(name)} {database.column_types[type(kind)]}" for name, kind in first.schema.items()
    )
    lock = _mark(database.table_name(str(address.table)))
    with database.transaction(lock), ExitStack() as stack:
        table, comment = _target(database, address)
        mark = f"{_mark(table)} with columns {_code(columns)}"
        # Where the columns are as before, the table stays, with the indexes, grants and views that it has.
        if comment is not None and (mark in comment or not columns):
            database.rows(f"DELETE FROM {database.quoted_table(table)}")
        elif columns:
            table = stack.enter_context(database.replacing(table, exists=comment is not None))
            database.create(table, columns, mark)
        for frame in chain([first], frames):
            for rows in frame.iter_slices(batch_rows(frame.width)):
                database.insert(table, rows)
            advance(1)


def _target(database: Connection, address: Address) -> tuple[TableName, str | None]:
    """The table to write, and its comment if it exists."""
    table = database.table_name(str(address.table))
    names = database.tables(table.schema)
    if address.system == "sqlite":  # whose names ignore letter case
        table = next((table._replace(name=n) for n in names if n.lower() == table.name.lower()), table)
    if table.name not in names:
        return table, None
    if _mark(table) not in (comment := database.comment(table)):
        raise AlsoLikedError(
            f"{address.name} has a table {shown(address.table)} that alsoliked did not make, and its rows "
            "would be lost; give --output-table another name"
        )
    return table, comment


def _mark(table: TableName) -> str:
    """What the comment of our table says. It depends on the name, so a renamed copy is no longer ours."""
    return f"Written by alsoliked as {_code(table.name)}"


def _code(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:12]


def _storable(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame in the five types that every database has. Times are in UTC."""

    def storable(column: pl.Series) -> pl.Series:
        if column.dtype.is_float():
            return as_doubles(column)
        if column.dtype.is_integer() and column.dtype not in (pl.UInt64, pl.Int128):
            return column.cast(pl.Int64)
        if column.dtype in (pl.Date, pl.Datetime):
            return column.cast(pl.Datetime("us", "UTC"))
        return column if column.dtype == pl.Boolean else column.cast(pl.String)

    return pl.DataFrame([storable(column) for column in frame])
