"""Writing a table of a database: a reader sees the old rows or the new ones, and a failure leaves the old."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import polars as pl

from alsoliked.addresses import Address
from alsoliked.errors import AlsoLikedError
from alsoliked.events import postgresql_tables
from alsoliked.events.stores import is_event_database
from alsoliked.files import is_database
from alsoliked.io.databases.connection import Connection, batch_rows, connected
from alsoliked.io.databases.table_comments import mark
from alsoliked.io.sinks.spool import spooled
from alsoliked.io.sinks.sql_columns import storable
from alsoliked.io.sinks.sql_tables import OutputTable
from alsoliked.io.table import shown
from alsoliked.permissions import Permissions
from alsoliked.progress import task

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
    if address.system == "postgresql" and table.rpartition(".")[2] in postgresql_tables.TABLES:
        raise AlsoLikedError(f"a server keeps its events in {shown(table)}; give --output-table another name")
    return replace(address, table=table)


def check_table(address: Address) -> None:
    """Fail now, and not after the work, if the database cannot be reached or the table is not ours."""
    if address.path is None or address.path.exists():
        with connected(address) as database:
            OutputTable.find(database, address)


def write_table(
    frames: Iterable[pl.DataFrame], address: Address, permissions: Permissions, allow_empty: bool
) -> None:
    """Make the table, or replace the rows of one that we made.

    Args:
        frames: At least one, all with the same columns, none of them nested.
        address: The database, with the name of the table.
        permissions: The most that a new SQLite file may allow.
        allow_empty: Whether a result with no rows may replace rows.
    """
    # All rows are made first, so that the transaction holds its locks for as short a time as it can.
    with spooled(frames) as parts:
        new_file = address.path if address.path and not address.path.exists() else None
        if new_file:
            os.close(permissions.create(new_file))
        try:
            with connected(address, to_write=True) as database:
                _write(database, address, parts, allow_empty)
        finally:
            if new_file and not new_file.stat().st_size:
                new_file.unlink()


def _write(database: Connection, address: Address, parts: list[pl.LazyFrame], allow_empty: bool) -> None:
    """Add any key or columns that the table lacks, and then replace its rows in one transaction."""
    results, lock = pl.concat(parts), mark(str(address.table).rpartition(".")[2].lower())
    # Changes to the columns are committed first, since readers wait while one is under way.
    with database.transaction(lock):
        table = OutputTable.find(database, address)
        if table.exists:
            table.check(results, allow_empty)
            table.add_missing_key(results)
            table.add_missing_columns(results)
    with database.transaction(lock):
        table = OutputTable.find(database, address)  # another writer may have made it by now
        if table.exists:
            database.rows(f"DELETE FROM {table.quoted}")
        elif results.collect_schema():
            table = table.created(results)
        _insert(table, parts)


def _insert(table: OutputTable, parts: list[pl.LazyFrame]) -> None:
    with task("Writing", len(parts)) as advance:
        for part in parts:
            frame = storable(part.collect(), table.columns)
            for rows in frame.iter_slices(batch_rows(frame.width)):
                table.database.insert(table.name, rows)
            advance(1)
