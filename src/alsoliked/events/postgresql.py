"""The event log in PostgreSQL, which several hosts may share: its connections, locks and failures.

Nothing here outlasts a transaction, as a setting, lock or prepared statement of the session would. So it
works through a pooler such as pgbouncer.
"""

import logging
import re
import socket
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, count, islice
from types import SimpleNamespace
from typing import Any

import psycopg
from psycopg.adapt import Dumper, Loader
from psycopg_pool import ConnectionPool, PoolTimeout

from alsoliked import progress
from alsoliked.addresses import Address
from alsoliked.errors import AlsoLikedError
from alsoliked.events.database import BATCH, Transaction, without_zeros
from alsoliked.events.log import StorageError
from alsoliked.events.postgresql_tables import DEFINITIONS, FORMAT, PREFIX, TABLES, first_rows
from alsoliked.events.sql_log import SqlLog

Connection = psycopg.Connection[Any]

_MOST_CONNECTIONS = 10  # of one process, which keeps only one while it is idle
_WAIT_SECONDS = 2  # for a connection
_LOCK_SECONDS = 10  # for another writer. One that stalls for half as long is cut off, as its host may be gone
_WATCH_SECONDS = 2.0  # for a sign of a running server, which looks at the log more often than this
_NOTICING_A_LOST_SERVER = {"keepalives_idle": 2, "keepalives_interval": 1, "tcp_user_timeout": 5000}
_OUR_NAMES = re.compile(rf"\b({'|'.join(DEFINITIONS)})\b")
_PLAIN_INSERT = re.compile(r"(INSERT .* VALUES )(\([?, ]+\))( ON CONFLICT .*DO NOTHING)")
_INSERTED_AT_ONCE = 200  # rows
_ALL_TABLES = ", ".join(sorted(TABLES))
_CURSORS = count()

logging.getLogger("psycopg.pool").setLevel(logging.ERROR)  # it would warn of each attempt to reconnect


class PostgresLog(SqlLog):
    """An `EventLog` in a PostgreSQL database. Get one from `open_log` or `open_for_reading`.

    A sequence would hand out numbers that commit in any order, and a host that had read past one would never
    see its event. So every writer first locks the one row of `about`, which has the last number.

    Args:
        address: The database.
        connection: The one connection to use. Without it, there is a pool.
    """

    def __init__(self, address: Address, connection: Connection | None = None) -> None:
        super().__init__(address.name)
        self.address, self._only_connection, self._local = address, connection, threading.local()
        self._busy_sockets, self._sockets_lock = set[socket.socket](), threading.Lock()
        self._pool = ConnectionPool[Connection](
            kwargs=_settings(address),
            configure=_configure,
            min_size=1,
            max_size=_MOST_CONNECTIONS,
            open=connection is None,
            timeout=_WAIT_SECONDS,
            max_idle=60,
            reconnect_timeout=0.25,
            reconnect_failed=ConnectionPool.check,  # which starts over, where the pool would wait ever longer
        )

    def head(self) -> int:
        return int(self.rows("SELECT head FROM about")[0][0])

    def scrub(self) -> bool:
        """A vacuum frees the deleted rows' space. Their bytes stay until it is used again."""
        if erasures := self.rows("SELECT user_digest, time FROM erasures WHERE NOT is_scrubbed"):
            self._vacuum()
            with self.writing() as transaction:  # an erasure that has come meanwhile needs another vacuum
                query = "UPDATE erasures SET is_scrubbed = TRUE WHERE user_digest = ? AND time = ?"
                transaction.executemany(query, erasures)
        return True

    def _vacuum(self) -> None:
        """By default, PostgreSQL would leave a few deleted rows in the indexes, and ids in its statistics."""
        warnings = []

        def note(notice: psycopg.errors.Diagnostic) -> None:
            warnings.append(notice.message_primary)

        with self._connection("write") as connection:
            connection.add_notice_handler(note)  # a table that this user may not vacuum is only a warning
            try:
                connection.execute(f"VACUUM (ANALYZE, INDEX_CLEANUP ON) {_ALL_TABLES}")
            finally:
                connection.remove_notice_handler(note)
        if warnings:
            progress.log.warning(
                f"{self.name} may still keep the deleted rows of erased users ({warnings[0]}). Have the "
                "tables' owner run VACUUM (ANALYZE, INDEX_CLEANUP ON)."
            )

    def check(self) -> None:
        rights = "has_table_privilege('about', 'UPDATE') AND has_table_privilege('events', 'INSERT')"
        ((is_read_only, may_write),) = self.rows(
            f"SELECT current_setting('transaction_read_only') = 'on', {rights} FROM about"
        )
        if is_read_only:
            raise StorageError(f"the event database {self.name} is read-only; name the primary server")
        if not may_write:
            raise StorageError(f"the user in {self.name} may not write events; grant it the rights")

    def tidy(self) -> None:
        """PostgreSQL does its own upkeep."""

    def interrupt(self) -> None:
        """A server that hangs would ignore a request to cancel, so the connections are cut."""
        with self._sockets_lock:
            for each in self._busy_sockets:
                with suppress(OSError):  # it is cut already
                    each.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._pool.close(timeout=0)

    def rows(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._connection("read") as connection:
            return connection.execute(_in_dialect(query), parameters, binary=True).fetchall()

    def batches(self, query: str, parameters: Sequence[Any] = ()) -> Generator[list[Any]]:
        with (
            self._connection("read") as connection,
            connection.transaction(),
            psycopg.RawServerCursor(connection, f"{PREFIX}{next(_CURSORS)}") as cursor,
        ):
            connection.execute("SET LOCAL cursor_tuple_fraction = 1")  # plan it for all of its rows
            cursor.execute(_in_dialect(query), parameters, binary=True)
            while batch := cursor.fetchmany(BATCH):
                yield batch

    @contextmanager
    def writing(self, *, is_durable: bool = True) -> Iterator[Transaction]:
        with self._connection("write") as connection, connection.transaction():
            outer, self._local.connection = getattr(self._local, "connection", None), connection
            try:
                (transaction := _Transaction(connection)).execute(
                    f"SET LOCAL lock_timeout = '{_LOCK_SECONDS}s';"
                    f"SET LOCAL idle_in_transaction_session_timeout = '{_LOCK_SECONDS // 2}s';"
                    + ("" if is_durable else "SET LOCAL synchronous_commit = off;")
                    + "SELECT 1 FROM about FOR UPDATE"
                )
                yield transaction
            finally:
                self._local.connection = outer

    @contextmanager
    def writing_alone(self) -> Iterator[Transaction]:
        if self._is_in_use():
            raise StorageError(f"{self.name} is in use; stop every server that uses it, and try again")
        with self.writing() as transaction:
            transaction.execute("SET LOCAL idle_in_transaction_session_timeout = '1h'")
            yield transaction
            transaction.execute(f"ANALYZE {_ALL_TABLES}")  # or queries would read whole tables for a while

    def _is_in_use(self) -> bool:
        """Lock the log for a moment, and see whether anyone waits. A pooler would hide who is connected."""
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        with self._connection("write") as connection:
            try:
                with connection.transaction():
                    connection.execute(f"SET LOCAL lock_timeout = '{_WAIT_SECONDS}s'")
                    connection.execute(_in_dialect("LOCK TABLE about, lists"))
                    deadline = time.monotonic() + _WATCH_SECONDS
                    while time.monotonic() < deadline:
                        if connection.execute(waiting).fetchall():
                            return True
                        time.sleep(0.02)
            except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                return True
        return False

    def one_of(self, column: str, values: Sequence[str] | Sequence[int] | None) -> tuple[str, list[Any]]:
        return ("TRUE", []) if values is None else (f"{column} = ANY(?)", [list(values)])

    def _set_head(self, transaction: Transaction, number: int) -> None:
        transaction.execute("UPDATE about SET head = ?", [number])

    def _scrub_if_quick(self) -> bool:
        return False

    @contextmanager
    def _connection(self, verb: str) -> Iterator[Connection]:
        """That of the calling thread's transaction, or else one from the pool."""
        with _reported(verb, self.address):
            if connection := getattr(self._local, "connection", None) or self._only_connection:
                yield connection
                return
            with self._pool.connection() as connection, self._interruptible(connection):
                try:
                    yield connection
                finally:
                    if connection.broken:  # the server has gone, and taken the idle connections with it
                        self._pool.drain()

    @contextmanager
    def _interruptible(self, connection: Connection) -> Iterator[None]:
        """`interrupt` gets a copy of the socket, since the driver may close its own at any time."""
        with socket.socket(fileno=socket.dup(connection.fileno())) as copy:
            with self._sockets_lock:
                self._busy_sockets.add(copy)
            try:
                yield
            finally:
                with self._sockets_lock:
                    self._busy_sockets.remove(copy)


class _Transaction:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def execute(self, query: str, parameters: Sequence[Any] = (), /) -> Any:
        return self._connection.execute(_in_dialect(query), parameters)

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> Any:
        """A plain insert takes many rows in one statement, since no statement is prepared."""
        if not (insert := _PLAIN_INSERT.fullmatch(query)):
            (cursor := self._connection.cursor()).executemany(_in_dialect(query), rows)
            return cursor
        rows, (start, places, end), rowcount = iter(rows), insert.groups(), 0
        while some := list(islice(rows, _INSERTED_AT_ONCE)):
            values = ", ".join([places] * len(some))
            rowcount += self.execute(start + values + end, list(chain.from_iterable(some))).rowcount
        return SimpleNamespace(rowcount=rowcount)


def open_log(address: Address, *, may_create: bool) -> PostgresLog:
    """Open the event log in a database for reading and writing. The caller closes it."""
    with _connected(address) as connection, connection.transaction():
        if may_create:  # hosts that start together wait here, and all but the first find the tables
            connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", [PREFIX])
            if not _has_tables(connection):
                _require_unicode(connection, address)
                for statement in (*(f"CREATE {each}" for each in DEFINITIONS.values()), first_rows()):
                    connection.execute(_in_dialect(statement))
        _require_tables(connection, address)
    return PostgresLog(address)


@contextmanager
def open_for_reading(address: Address) -> Iterator[PostgresLog]:
    """The event log in a database as it is at this moment. Nothing is written, and no writer is held up."""
    with _connected(address) as connection:
        connection.isolation_level, connection.read_only = psycopg.IsolationLevel.REPEATABLE_READ, True
        with connection.transaction():
            _require_tables(connection, address)
            yield PostgresLog(address, connection)


def is_event_database(address: Address) -> bool:
    """Whether the database holds an event log."""
    with _connected(address) as connection:
        return _has_tables(connection)


def _has_tables(connection: Connection) -> bool:
    query = "SELECT 1 FROM pg_class WHERE relname = $1 AND pg_table_is_visible(oid)"
    return bool(connection.execute(query, [f"{PREFIX}about"]).fetchall())


def _require_unicode(connection: Connection, address: Address) -> None:
    """Any other encoding would refuse some visitors' events. SQL_ASCII stores whatever bytes it gets."""
    if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
        raise StorageError(
            f"{address.name} has the encoding {encoding}, which cannot hold every id; "
            "name a database that was created with ENCODING 'UTF8'"
        )


def _require_tables(connection: Connection, address: Address) -> None:
    if not _has_tables(connection):
        raise StorageError(
            f"{address.name} holds no events of alsoliked's; name the database that `serve` uses"
        )
    if (version := connection.execute(_in_dialect("SELECT format FROM about")).fetchall()[0][0]) > FORMAT:
        raise StorageError(
            f"{address.name} has format {version}, which is newer than this release's {FORMAT}; "
            "upgrade alsoliked"
        )


@contextmanager
def _connected(address: Address) -> Iterator[Connection]:
    with _reported("open", address), psycopg.connect(**_settings(address)) as connection:
        _configure(connection)
        yield connection


@contextmanager
def _reported(verb: str, address: Address) -> Iterator[None]:
    """Turn the driver's errors into ours. They are not kept as the cause, which may hold the password."""
    try:
        yield
    except psycopg.errors.ProgramLimitExceeded:
        raise AlsoLikedError(
            "PostgreSQL cannot index ids of over 2,600 bytes together; send shorter ones"
        ) from None
    except psycopg.Error as error:
        reason = "it cannot be reached" if isinstance(error, PoolTimeout) else address.reason(error)
        advice = f"; {address.advice(reason)}" if verb == "open" else ""
        raise StorageError(f"cannot {verb} the event database {address.name}: {reason}{advice}") from None


def _settings(address: Address) -> dict[str, Any]:
    ours = {"autocommit": True, "prepare_threshold": None, "cursor_factory": psycopg.RawCursor}
    return _NOTICING_A_LOST_SERVER | address.for_libpq() | ours


def _configure(connection: Connection) -> None:
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED  # so a writer sees those before it
    connection.adapters.register_dumper(str, _TextDumper)
    connection.adapters.register_loader("text", _TextLoader)


@lru_cache(256)
def _in_dialect(query: str) -> str:
    """`query` with PostgreSQL's parameters, and with names that cannot clash with a shop's own tables."""
    places = count(1)
    return _OUR_NAMES.sub(rf"{PREFIX}\1", re.sub(r"\?", lambda _: f"${next(places)}", query))


class _TextDumper(Dumper):
    """PostgreSQL's text cannot hold the character 0, so it is stored escaped."""

    def dump(self, obj: str) -> bytes:
        return without_zeros(obj).encode()


class _TextLoader(Loader):
    """Rows are read in binary, since as text a server's `extra_float_digits` may round their numbers."""

    format = psycopg.pq.Format.BINARY

    def load(self, data: Any) -> str:
        return str(data, "utf-8").replace("\1\3", "\0").replace("\1\2", "\1")
