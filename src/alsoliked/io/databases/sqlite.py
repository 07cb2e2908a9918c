"""SQLite, through Python's own module."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from sqlite3 import Error as DriverError
from typing import ClassVar

import polars as pl

from alsoliked.io.databases.address import Address
from alsoliked.io.databases.connection import Connection, TableName
from alsoliked.io.sqlite_files import connect, reading

__all__ = ["DriverError", "open_connection"]


@contextmanager
def open_connection(address: Address, to_write: bool) -> Iterator[Connection]:
    """The file must exist."""
    assert address.path is not None
    with closing(connect(address.path)) if to_write else reading(address.path) as driver:
        yield SQLite(driver)


class SQLite(Connection):
    column_types: ClassVar = {
        pl.Int64: "INTEGER",
        pl.Float64: "REAL",
        pl.Boolean: "INTEGER",
        pl.Datetime: "TEXT",
        pl.String: "TEXT",
    }
    placeholder = "?"

    def tables(self, schema: str | None) -> list[str]:
        query = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        return sorted(name for (name,) in self.rows(query)) if schema is None else []

    def comment(self, table: TableName) -> str:
        return str(self.rows("SELECT sql FROM sqlite_master WHERE name = ?", table.name)[0][0])

    def create(self, table: TableName, columns: str, comment: str) -> None:
        # SQLite keeps the text of the statement, with its comments.
        self.rows(f"CREATE TABLE {self.quoted_table(table)} (/* {comment} */ {columns})")

    @contextmanager
    def transaction(self, lock: str) -> Iterator[None]:
        self.rows("BEGIN IMMEDIATE")
        yield
        self.driver.commit()

    def insert(self, table: TableName, frame: pl.DataFrame) -> None:
        super().insert(table, frame.with_columns(pl.col(pl.Datetime).dt.to_string("%Y-%m-%d %H:%M:%S%.f")))
