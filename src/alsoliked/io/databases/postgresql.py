"""PostgreSQL, through Psycopg. Rows travel by COPY as CSV, which Polars parses and writes."""

import secrets
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, ClassVar

import polars as pl
import psycopg
from psycopg import Error as DriverError
from psycopg.postgres import types

from alsoliked.io.databases.address import Address
from alsoliked.io.databases.connection import CONNECT_TIMEOUT, Connection, TableName, batch_rows
from alsoliked.io.table import labels

__all__ = ["DriverError", "open_connection"]

_INTEGERS = {types[name].oid for name in ("int2", "int4", "int8")}
_FLOATS = {types[name].oid for name in ("float4", "float8")}
_VECTORS = {types[name].array_oid for name in ("float4", "float8", "numeric")}
_ARRAYS = {each.array_oid for each in types}


@contextmanager
def open_connection(address: Address, to_write: bool) -> Iterator[Connection]:
    """What the address leaves out, libpq takes from its usual variables and files, such as ~/.pgpass."""
    place = {"host": address.host, "port": address.port, "user": address.user, "dbname": address.database}
    settings: dict[str, Any] = {"connect_timeout": CONNECT_TIMEOUT, "application_name": "alsoliked"}
    settings |= {name: value for name, value in place.items() if value} | dict(address.settings)
    settings |= {"password": address.password, "client_encoding": "utf8"}
    with closing(psycopg.connect(**settings)) as driver:
        driver.read_only = not to_write
        driver.execute("SET DateStyle = ISO")
        yield PostgreSQL(driver)


class PostgreSQL(Connection):
    column_types: ClassVar = {
        pl.Int64: "bigint",
        pl.Float64: "double precision",
        pl.Boolean: "boolean",
        pl.Datetime: "timestamptz",
        pl.String: "text",
    }

    def tables(self, schema: str | None) -> list[str]:
        within = (
            "pg_table_is_visible(c.oid) AND nspname <> 'pg_catalog'" if schema is None else "nspname = %s"
        )
        query = (
            "SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
            f"WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND {within} ORDER BY 1"
        )
        return [name for (name,) in self.rows(query, *([] if schema is None else [schema]))]

    def comment(self, table: TableName) -> str:
        return (
            self.rows("SELECT obj_description(%s::regclass, 'pg_class')", self.quoted_table(table))[0][0]
            or ""
        )

    def create(self, table: TableName, columns: str, comment: str) -> None:
        self.rows(f"CREATE TABLE {self.quoted_table(table)} ({columns})")
        self.rows(f"COMMENT ON TABLE {self.quoted_table(table)} IS '{comment}'")

    @contextmanager
    def transaction(self, lock: str) -> Iterator[None]:
        self.rows("SELECT pg_advisory_xact_lock(hashtext(%s))", lock)
        yield
        self.driver.commit()

    @contextmanager
    def replacing(self, table: TableName, exists: bool) -> Iterator[TableName]:
        """DROP makes readers wait until the commit, so the new table is filled beside the old one first."""
        new = table._replace(name=f"alsoliked_new_{secrets.token_hex(8)}")
        yield new
        with super().replacing(table, exists):
            self.rows(f"ALTER TABLE {self.quoted_table(new)} RENAME TO {self.quoted(table.name)}")

    def insert(self, table: TableName, frame: pl.DataFrame) -> None:
        with self.driver.cursor().copy(f"COPY {self.quoted_table(table)} FROM STDIN (FORMAT csv)") as copy:
            copy.write(frame.write_csv(include_header=False, quote_style="non_numeric"))

    def frames(self, query: str, wanted: Sequence[int] | None, limit: int | None) -> Generator[pl.DataFrame]:
        # Only a single statement can be prepared, which rules out any that would follow the query.
        described = self.driver.execute(f"SELECT * FROM (\n{query}\n) AS q LIMIT 0", prepare=True).description
        names = labels(column.name for column in described)
        positions = range(len(names)) if wanted is None else wanted
        schema = {names[at]: _dtype(described[at].type_code) for at in positions}
        # The columns are numbered, since a join may give two of them one name.
        chosen = ", ".join(_as_cell(f"c{at}", described[at].type_code) for at in positions)
        numbered = ", ".join(f"c{at}" for at in range(len(names)))
        select = f"SELECT {chosen} FROM (\n{query}\n) AS q({numbered}) LIMIT {limit or 'ALL'}"
        size = limit or batch_rows(len(schema))
        with self.driver.cursor().copy(f"COPY ({select}) TO STDOUT (FORMAT csv)") as copy:
            rows = _copied_rows(copy)
            header = pl.DataFrame(schema=schema).write_csv(quote_style="always").encode()
            while True:
                lines = bytearray(header)
                for row in islice(rows, size):  # a list of them all would keep the garbage collector busy
                    lines += row
                yield (frame := pl.read_csv(bytes(lines), schema=schema))
                if len(frame) < size:
                    return


def _copied_rows(copy: psycopg.Copy) -> Iterator[Any]:
    """As iterating over `copy`, but quicker: rows that have arrived are taken straight from libpq."""
    libpq = copy.connection.pgconn
    take = libpq.get_copy_data
    while True:
        size, row = take(1)  # without waiting
        if size < 0:
            break
        if not size and not (row := memoryview(copy.read())):  # which waits, and raises any error at the end
            return
        yield row
    while (result := libpq.get_result()) is not None:
        if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
            raise psycopg.OperationalError(result.get_error_message())


def _dtype(oid: int) -> type[pl.DataType]:
    """Everything but plain numbers is read as the text that PostgreSQL prints, which loses no digit."""
    return pl.Int64 if oid in _INTEGERS else pl.Float64 if oid in _FLOATS else pl.String


def _as_cell(column: str, oid: int) -> str:
    """SQL that spells a value as the same one from a Parquet file would be spelled."""
    if oid in _ARRAYS:
        return f"to_json({column})" if oid in _VECTORS else f"array_to_string({column}, '|')"
    if oid == types["bytea"].oid:
        return f"encode({column}, 'hex')"
    return f"{column}::text" if oid == types["bool"].oid else column
