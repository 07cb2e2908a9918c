"""MySQL and MariaDB, through PyMySQL."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import Any, ClassVar

import polars as pl
import pymysql
from pymysql import Error as DriverError

from alsoliked.errors import unknown
from alsoliked.io.databases.address import Address
from alsoliked.io.databases.connection import CONNECT_TIMEOUT, Connection, TableName

__all__ = ["DriverError", "open_connection"]

_SETTINGS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "read_default_file", "charset")
_LOCK_TIMEOUT = 600  # seconds


@contextmanager
def open_connection(address: Address, to_write: bool) -> Iterator[Connection]:
    """A connection in UTC, whose session is read-only unless it is `to_write`."""
    settings: dict[str, Any] = dict(address.settings) | {"charset": "utf8mb4"}
    for name in settings.keys() - _SETTINGS:
        raise unknown("setting in a MySQL address", name, _SETTINGS)
    if "ssl_ca" in settings:
        settings |= {"ssl_verify_cert": True, "ssl_verify_identity": True}
    driver = pymysql.connect(
        host=address.host or None,
        port=address.port or 0,
        user=address.user or None,
        password=(address.password or os.environ.get("MYSQL_PWD", "")).encode(),
        database=address.database or None,
        connect_timeout=CONNECT_TIMEOUT,
        conv=dict(pymysql.converters.encoders),  # with no decoders, values arrive as text and lose no digit
        cursorclass=pymysql.cursors.SSCursor,  # which streams
        **settings,
    )
    connection = MySQL(driver)
    try:
        connection.rows("SET time_zone = '+00:00'")
        if not to_write:
            connection.rows("SET SESSION TRANSACTION READ ONLY")
        yield connection
    finally:
        # PyMySQL would read an unfinished result to its end, and has no public way to give one up.
        if (result := getattr(driver, "_result", None)) is not None:
            result.unbuffered_active = False
        with suppress(DriverError):
            driver.close()


class MySQL(Connection):
    column_types: ClassVar = {
        pl.Int64: "BIGINT",
        pl.Float64: "DOUBLE",
        pl.Boolean: "BOOLEAN",
        pl.Datetime: "DATETIME(6)",
        pl.String: "TEXT",
    }

    def quoted(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def tables(self, schema: str | None) -> list[str]:
        return sorted(self._comments(schema))

    def comment(self, table: TableName) -> str:
        return self._comments(table.schema).get(table.name, "")

    def _comments(self, schema: str | None) -> dict[str, str]:
        query = "SELECT table_name, table_comment FROM information_schema.tables WHERE table_schema = "
        return dict(self.rows(query + "COALESCE(%s, DATABASE())", schema))

    def create(self, table: TableName, columns: str, comment: str) -> None:
        # InnoDB has transactions, and the binary collation keeps the ids "a" and "A" apart.
        self.rows(
            f"CREATE TABLE {self.quoted_table(table)} ({columns}) "
            f"ENGINE=InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin COMMENT='{comment}'"
        )

    @contextmanager
    def transaction(self, lock: str) -> Iterator[None]:
        if self.rows("SELECT GET_LOCK(%s, %s)", lock, _LOCK_TIMEOUT) != [("1",)]:  # held until the end
            raise pymysql.OperationalError("another run is still writing this table")
        yield
        self.driver.commit()

    @contextmanager
    def replacing(self, table: TableName, exists: bool) -> Iterator[TableName]:
        """MySQL cannot undo CREATE or DROP, so the new table is made beside the old, then swapped in."""
        code = sha256(table.name.encode()).hexdigest()[:16]
        new, old = (table._replace(name=f"alsoliked_{age}_{code}") for age in ("new", "old"))
        target, made, retired = map(self.quoted_table, (table, new, old))
        clear_away = f"DROP TABLE IF EXISTS {made}, {retired}"
        self.rows(clear_away)  # what a run that lost its connection left
        try:
            yield new
            self.driver.commit()
            self.rows("RENAME TABLE " + f"{target} TO {retired}, " * exists + f"{made} TO {target}")
        finally:
            with suppress(DriverError):
                self.rows(clear_away)
