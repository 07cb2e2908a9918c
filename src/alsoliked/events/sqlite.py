"""The event log in a SQLite file: its connections and locks, and how the file is kept sound."""

import json
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from alsoliked import sqlite_files
from alsoliked.events.database import BATCH, Transaction, without_zeros
from alsoliked.events.log import (
    StorageError,
)
from alsoliked.events.sql_log import SqlLog
from alsoliked.events.sqlite_formats import (
    checked_format,
    format_of,
    needs_upgrade,
    show_as_upgraded,
    upgrade,
)
from alsoliked.files import beside_database, is_database
from alsoliked.locks import LockedError, locked
from alsoliked.permissions import Permissions

_IDLE = 0.2  # seconds without a write, after which SQLite's write-ahead log is emptied
_QUICK_TO_SCRUB = 100 << 20  # bytes; rewriting this much holds up other writes for a second or two
_PROBE_BYTES = 256 << 10  # more than a post usually writes


class SQLiteLog(SqlLog):
    """An `EventLog` in a SQLite file. Get one from `open_log` or `open_for_reading`.

    Every write and checkpoint holds the file's lock, besides SQLite's own. SQLite before 3.51.3 can corrupt
    a database in which one connection checkpoints while another commits.

    Args:
        path: The file.
        connection: The one connection to use. Without it, each thread opens its own.
    """

    def __init__(self, path: Path, connection: sqlite3.Connection | None = None) -> None:
        super().__init__(str(path))
        self.path, self._file = path, path.stat()
        self._only_connection, self._local = connection, threading.local()
        self._opened: list[sqlite3.Connection] = []
        self._last_write_failed = False

    def head(self) -> int:
        query = "SELECT ifnull(max(seq), 0) FROM main.sqlite_sequence WHERE name = 'events'"  # not temp's
        return int(self.rows(query)[0][0])

    def scrub(self) -> bool:
        """SQLite zeroes a deleted row, but not the copies that it left behind when it moved that row."""
        if not self.needs_scrubbing():
            return True
        with self._reported("write"), self._locked() as connection:
            connection.execute("VACUUM")
            is_blocked = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0] > 0
            if not is_blocked:
                connection.execute("UPDATE erasures SET is_scrubbed = TRUE WHERE NOT is_scrubbed")
        return not is_blocked

    def check(self) -> None:
        """A write is tried only where there is cause for doubt: the last one failed, or the disk is full."""
        self._require_same_file()
        self.rows("SELECT max(number) FROM events")
        with self._reported("write"), suppress(LockedError):
            if self._last_write_failed or shutil.disk_usage(self.path).free < 4 * _PROBE_BYTES:
                with self._transaction(timeout=0) as connection:
                    connection.execute(f"CREATE TABLE probe AS SELECT zeroblob({_PROBE_BYTES})")
                    connection.execute("DROP TABLE probe")  # whose pages are written all the same, as zeros

    def tidy(self) -> None:
        """Move recent events from SQLite's write-ahead log into the file, so that a plain copy has them.

        Once writes pause, that log is emptied too, so that a crash leaves none to spoil a copy that is put
        back by hand.
        """
        with self._reported("write"), suppress(FileNotFoundError, LockedError):
            written = beside_database(self.path, "-wal").stat()
            if not written.st_size:
                return
            mode = "TRUNCATE" if time.time() - written.st_mtime > _IDLE else "PASSIVE"
            with self._locked(timeout=0):
                self.rows("PRAGMA busy_timeout = 0")
                try:
                    self.rows(f"PRAGMA wal_checkpoint({mode})")
                finally:
                    self.rows(f"PRAGMA busy_timeout = {sqlite_files.BUSY_TIMEOUT * 1000:.0f}")

    def interrupt(self) -> None:
        """Every wait for a file has its own time limit."""

    def close(self) -> None:
        """The last connection to close moves SQLite's write-ahead log into the file."""
        while self._opened:
            self._opened.pop().close()

    def is_backup(self) -> bool:
        """Whether no server has used the file. One that has is in WAL mode."""
        return self.rows("PRAGMA journal_mode") != [("wal",)]

    def connection(self) -> sqlite3.Connection:
        """The calling thread's connection."""
        connection: sqlite3.Connection | None = getattr(self._local, "connection", self._only_connection)
        if connection is None:
            self._require_same_file()
            connection = sqlite_files.connect(self.path)
            self._opened.append(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # macOS does not reach the disk without it
            connection.execute("PRAGMA secure_delete = ON")
            self._local.connection = connection
        return connection

    def rows(self, query: str, parameters: Any = ()) -> list[Any]:
        """All the rows of a query."""
        try:  # not through `reported`, since every list that a server makes comes this way
            return self.connection().execute(query, parameters).fetchall()
        except (sqlite3.Error, OSError) as error:
            raise _failure("read", self.path, error) from error

    def batches(self, query: str, parameters: Sequence[Any] = ()) -> Generator[list[Any]]:
        with self._reported("read"), closing(self.connection().execute(query, parameters)) as cursor:
            while batch := cursor.fetchmany(BATCH):
                yield batch

    @contextmanager
    def writing(self, *, is_durable: bool = True) -> Iterator[sqlite3.Connection]:
        with self._reported("write"), ExitStack() as stack:
            if not is_durable:  # the next durable write, or `tidy`, takes this one to the disk
                self.connection().execute("PRAGMA synchronous = NORMAL")
                stack.callback(self.connection().execute, "PRAGMA synchronous = FULL")
            yield stack.enter_context(self._transaction())

    def one_of(self, column: str, values: Sequence[str] | Sequence[int] | None) -> tuple[str, list[Any]]:
        if values is None:
            return "TRUE", []
        if len(values) == 1:  # as in every list that a server makes
            return f"{column} = ?", list(values)
        value = "value"  # json_each would cut a text short at the character 0
        if texts := [without_zeros(each) for each in values if isinstance(each, str)]:
            value = "replace(replace(value, char(1, 3), char(0)), char(1, 2), char(1))"
        return f"{column} IN (SELECT {value} FROM json_each(?))", [json.dumps(texts or list(values))]

    def _set_head(self, transaction: Transaction, number: int) -> None:
        transaction.execute("DELETE FROM sqlite_sequence WHERE name = 'events'")
        transaction.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", [number])

    def _scrub_if_quick(self) -> bool:
        with suppress(StorageError, OSError):  # the erasure stands, and `needs_scrubbing` says what is left
            return self.path.stat().st_size <= _QUICK_TO_SCRUB and self.scrub()
        return False

    def _require_same_file(self) -> None:
        """SQLite would go on writing to a deleted file, and all of that would be lost."""
        with suppress(OSError):
            if os.path.samestat(self.path.stat(), self._file):
                return
        raise StorageError(f"{self.path} was deleted or replaced while in use; restart the server")

    def _reported(self, verb: str) -> AbstractContextManager[None]:
        return reported(verb, self.path)

    @contextmanager
    def _locked(self, timeout: float | None = None) -> Iterator[sqlite3.Connection]:
        with locked(self.path, sqlite_files.BUSY_TIMEOUT if timeout is None else timeout):
            self._require_same_file()
            yield self.connection()

    @contextmanager
    def _transaction(self, timeout: float | None = None) -> Iterator[sqlite3.Connection]:
        try:
            with self._locked(timeout) as connection, connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection
        except (sqlite3.OperationalError, OSError):
            self._last_write_failed = True
            raise
        self._last_write_failed = False


def open_log(path: Path, *, private_like: Path | Permissions | None = None) -> SQLiteLog:
    """Open an event database for reading and writing, upgrading an older format. The caller closes it.

    Args:
        path: The database.
        private_like: Makes the database if there is none, no more readable than this file or these
            permissions.
    """
    with reported("open", path), ExitStack() as on_failure:
        if private_like is not None:
            with suppress(FileExistsError):
                if isinstance(private_like, Permissions):
                    os.close(private_like.create(path))
                else:
                    os.close(Permissions().create(path, like=private_like.stat()))
                path.chmod(path.stat().st_mode & 0o666 | 0o600)  # the model may be read-only
        log = on_failure.enter_context(closing(SQLiteLog(path)))
        checked_format(log.connection(), path, may_be_empty=private_like is not None)
        if needs_upgrade(log.connection()) or log.is_backup():
            with locked(path):
                # In this mode, readers and the writer never wait for each other.
                log.rows("PRAGMA journal_mode = WAL")
                upgrade(log.connection())
        on_failure.pop_all()
    return log


@contextmanager
def open_for_reading(path: Path) -> Iterator[SQLiteLog]:
    """An event database as it is at this moment. Nothing is written, and no writer is held up."""
    with reported("read", path), sqlite_files.reading(path) as connection:
        connection.execute("BEGIN")
        show_as_upgraded(connection, checked_format(connection, path, may_be_empty=False))
        yield SQLiteLog(path, connection)


def is_event_database(path: Path) -> bool:
    """Whether this is a database of posted events, and not some other file or another program's database."""
    if not is_database(path):
        return False
    try:
        with sqlite_files.reading(path) as connection:
            return bool(format_of(connection))
    except (sqlite3.Error, OSError) as error:
        raise StorageError(f"cannot read the database {path}: {error}") from error


@contextmanager
def reported(verb: str, path: Path) -> Iterator[None]:
    """Turn a failure inside the block into a `StorageError` that says what could not be done to `path`."""
    try:
        yield
    except (sqlite3.Error, OSError, LockedError) as error:
        raise _failure(verb, path, error) from error


def _failure(verb: str, path: Path, error: Exception) -> StorageError:
    reason = getattr(error, "strerror", None) or error
    return StorageError(f"cannot {verb} the event database {path}: {reason}")
