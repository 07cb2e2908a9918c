"""The event log in a SQLite file: its tables, their earlier formats, and every query on them."""

import json
import os
import shutil
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alsoliked import sqlite_files
from alsoliked.data.ids import spell
from alsoliked.data.interactions import Feedback
from alsoliked.data.origin.ledger import EventLedger, digest, user_digest
from alsoliked.data.scale import Scale
from alsoliked.events import sqlite_merges
from alsoliked.events.log import (
    Change,
    ChangeKind,
    Erased,
    Event,
    EventLog,
    StorageError,
    keys_for,
    merges_erased_user,
    none_after,
    random_key,
    replaced,
)
from alsoliked.files import beside_database, is_database
from alsoliked.locks import LockedError, locked
from alsoliked.permissions import Permissions

FORMAT = 3
APPLICATION_ID = int.from_bytes(b"ALSO")

_IDLE = 0.2  # seconds without a write, after which SQLite's write-ahead log is emptied
_QUICK_TO_SCRUB = 100 << 20  # bytes; rewriting this much holds up other writes for a second or two
_PROBE_BYTES = 256 << 10  # more than a post usually writes
_BATCH = 20_000  # events; larger batches keep the garbage collector busy

_TABLES_OF_FORMAT_2 = (
    """CREATE TABLE events (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        key INTEGER NOT NULL,
        id TEXT,
        user TEXT NOT NULL,
        item TEXT NOT NULL,
        value REAL,
        time REAL NOT NULL,
        kind TEXT,
        basket TEXT,
        feedback TEXT NOT NULL CHECK (feedback IN ('ratings', 'implicit')),
        received REAL NOT NULL,
        old_number INTEGER
    )""",
    "CREATE TABLE erasures (user_digest INTEGER PRIMARY KEY, time REAL NOT NULL, is_scrubbed NOT NULL)",
)
_INDEX_OF_USERS = "CREATE INDEX events_of_user ON events (user)"
_SINCE_FORMAT_2 = (
    "DROP INDEX IF EXISTS events_by_id",
    # Shops give the lines of an order, and their returns, the order's id.
    """CREATE UNIQUE INDEX events_by_id ON events (id, user, item, coalesce(kind, ''), coalesce(value < 0, 0))
        WHERE id IS NOT NULL""",
    "CREATE TABLE deleted_events (key INTEGER PRIMARY KEY)",
)
# A database gains this table when it is opened for writing. One that lacks it has had no changes.
_TABLE_OF_CHANGES = """TABLE IF NOT EXISTS changes (
    number INTEGER PRIMARY KEY,
    key INTEGER NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    body TEXT NOT NULL,
    received REAL NOT NULL
)"""
_CHANGES = f"SELECT {', '.join(Change._fields)} FROM changes"
_EVENTS_OF_FORMAT_1 = """
    SELECT number, old_key((SELECT id FROM about), number, id, user, item, value, time) AS key,
        id, user, item, value, time, NULL AS kind, NULL AS basket, feedback,
        0.0 AS received, number AS old_number
    FROM {table}"""

_HEAD = "SELECT ifnull(max(seq), 0) FROM sqlite_sequence WHERE name = 'events'"
_SELECT = f"SELECT {', '.join(Event._fields)} FROM events"
_INSERT = f"INSERT INTO events ({', '.join(Event._fields[:-1])}) VALUES ({{}}) ON CONFLICT DO NOTHING"
_new_event = partial(tuple.__new__, Event)  # several times as fast as a named tuple's own constructor


class SQLiteLog(EventLog):
    """An `EventLog` in a SQLite file. Get one from `open_log` or `open_for_reading`.

    Every write and checkpoint holds the file's lock, besides SQLite's own. SQLite before 3.51.3 can corrupt
    a database in which one connection checkpoints while another commits.

    Args:
        path: The file.
        connection: The one connection to use. Without it, each thread opens its own.
    """

    def __init__(self, path: Path, connection: sqlite3.Connection | None = None) -> None:
        self.path, self.name, self._file = path, str(path), path.stat()
        self._only_connection, self._local = connection, threading.local()
        self._opened: list[sqlite3.Connection] = []
        self._last_write_failed = False

    def identity(self) -> str:
        return str(self.rows("SELECT id FROM about")[0][0])

    def append(self, events: Sequence[Event], feedback: Feedback, scale: Scale | None = None) -> int:
        keys = list(map(keys_for, events))
        is_id_taken = "EXISTS (SELECT 1 FROM events WHERE id = ?5 AND user = ?1 AND item = ?2)"
        with self._writing() as connection:
            if scale:
                connection.execute("UPDATE about SET low = ?, high = ?", scale)
            now = time.time()
            events = none_after(now, events) if feedback == "ratings" else events
            stored = connection.executemany(
                _INSERT.format(f"?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, iif({is_id_taken}, ?11, ?10), NULL"),
                [(*event[:7], feedback, now, *own) for event, own in zip(events, keys, strict=True)],
            )
        return max(stored.rowcount, 0)

    def append_copies(self, events: Iterable[Event]) -> None:
        places = ", ".join("?" * (len(Event._fields) - 1))
        with self._writing() as connection:
            connection.executemany(_INSERT.format(places), (event[:-1] for event in events))

    def read(self, after: int = 0, users: Sequence[str] | None = None) -> Generator[list[Event]]:
        of_users, chosen = ("TRUE", []) if users is None else _one_of("user", users)
        query = f"{_SELECT} WHERE {of_users} AND number > ? ORDER BY number"
        with self._reported("read"), closing(self.connection().execute(query, [*chosen, after])) as cursor:
            while batch := cursor.fetchmany(_BATCH):
                yield list(map(_new_event, batch))

    def record(self, changes: Sequence[Change]) -> None:
        with self._writing() as connection:
            now, first = time.time(), _take_numbers(connection, len(changes))
            connection.executemany(
                "INSERT OR IGNORE INTO changes VALUES (?, ?, ?, ?, ?, ?)",
                [
                    (number, key or random_key(), kind, subject, json.dumps(body), received or now)
                    for number, (kind, subject, body, received, key, _) in enumerate(changes, first)
                ],
            )
            for item in {change.subject for change in changes if change.kind == "item"}:
                held = _as_changes(
                    connection.execute(f"{_CHANGES} WHERE subject = ? AND kind = 'item'", [item])
                )
                connection.executemany("DELETE FROM changes WHERE number = ?", zip(replaced(held)))

    def changes(self, kind: ChangeKind | None = None, after: int = 0, through: int = 2**62) -> list[Change]:
        query = f"{_CHANGES} WHERE number > ? AND number <= ? AND kind = ifnull(?, kind) ORDER BY number"
        return _as_changes(self.rows(query, (after, through, kind)) if _has_changes(self.rows) else [])

    def merge(self, alias: str, user: str) -> bool:
        with self._writing() as connection:
            return sqlite_merges.merge(connection, alias, user, partial(_take_numbers, connection, 1))

    def ids_of(self, users: Iterable[str]) -> list[str]:
        with self._reported("read"):
            return sqlite_merges.ids_of(self.connection(), users) if _has_changes(self.rows) else list(users)

    def head(self) -> int:
        return int(self.rows(_HEAD)[0][0])

    def keys(self, is_ignored: Callable[[str], bool] | None = None) -> NDArray[np.int64]:
        kinds = self.rows("SELECT DISTINCT kind FROM events WHERE kind IS NOT NULL") if is_ignored else []
        ignored = [kind for (kind,) in kinds if is_ignored and is_ignored(kind)]
        query = (
            f"SELECT number, key FROM events WHERE ifnull(kind, '') NOT IN ({','.join('?' * len(ignored))})"
        )
        with self._reported("read"):
            rows = self.connection().execute(f"{query} ORDER BY number", ignored)
            return np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, 2)

    def count(self, after: int = 0, through: int = 2**62) -> int:
        query = "SELECT count(*) FROM events WHERE number > ? AND number <= ?"
        return int(self.rows(query, (after, through))[0][0])

    def last_posted_for(self) -> tuple[Feedback, Scale | None]:
        query = "SELECT feedback, low, high FROM events, about WHERE value IS NOT NULL"
        feedback, low, high = (self.rows(f"{query} ORDER BY number DESC LIMIT 1") or [("implicit", 0, 0)])[0]
        return feedback, Scale(low, high) if feedback == "ratings" and low is not None else None

    def erase(self, users: Iterable[object], at: float | None = None) -> Erased:
        with self._writing() as connection:
            ids = sqlite_merges.ids_of(connection, map(spell, users))
            sqlite_merges.delete(connection, ids)
            erasures = dict.fromkeys(map(user_digest, ids), at or time.time())
            deleted = _erase(connection, erasures, "user = ?", list(zip(ids)))
        return Erased(deleted, self._scrub_if_quick())

    def adopt(self, erasures: Mapping[int, float]) -> None:
        if lacking := EventLedger(erasures=self.erasures()).unrecorded(erasures):
            with self._writing() as connection:
                connection.create_function("user_digest", 1, user_digest, deterministic=True)
                erased_at = "(SELECT time FROM erasures WHERE user_digest = user_digest(events.user))"
                _erase(connection, lacking, f"received < {erased_at}", [()])
                gone = [each.number for each in self.changes("merge") if merges_erased_user(each, lacking)]
                connection.executemany("DELETE FROM changes WHERE number = ?", zip(gone))
            self._scrub_if_quick()

    def erasures(self, among: Sequence[int] | None = None) -> dict[int, float]:
        condition, chosen = ("TRUE", []) if among is None else _one_of("user_digest", among)
        return dict(self.rows(f"SELECT user_digest, time FROM erasures WHERE {condition}", chosen))

    def note_deleted(self, keys: Iterable[int]) -> None:
        with self._writing() as connection:
            connection.executemany("INSERT OR IGNORE INTO deleted_events VALUES (?)", zip(keys))

    def deleted_keys(self) -> list[int]:
        return [key for (key,) in self.rows("SELECT key FROM deleted_events")]

    def needs_scrubbing(self) -> bool:
        return bool(self.rows("SELECT 1 FROM erasures WHERE NOT is_scrubbed LIMIT 1"))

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

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._reported("write"), self._transaction() as connection:
            yield connection


def open_log(path: Path, *, private_like: Path | None = None) -> SQLiteLog:
    """Open an event database for reading and writing, upgrading an older format. The caller closes it.

    Args:
        path: The database.
        private_like: Makes the database if there is none, no more readable than this file.
    """
    with reported("open", path), ExitStack() as on_failure:
        if private_like is not None:
            with suppress(FileExistsError):
                os.close(Permissions().create(path, like=private_like.stat()))
                path.chmod(path.stat().st_mode & 0o666 | 0o600)  # the model may be read-only
        log = on_failure.enter_context(closing(SQLiteLog(path)))
        version = _checked_format(log.connection(), path, may_be_empty=private_like is not None)
        if version < FORMAT or log.is_backup() or not _has_changes(log.rows):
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
        if (version := _checked_format(connection, path, may_be_empty=False)) < FORMAT:
            _show_as_upgraded(connection, version)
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


def format_of(connection: sqlite3.Connection) -> int | None:
    """The format of an event database: 0 for an empty file, and None for another program's database."""
    application, version, n_tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchall()[0]
    if application == APPLICATION_ID:
        return int(version)
    return None if application or version or n_tables else 0


def upgrade(connection: sqlite3.Connection) -> None:
    """Bring an empty file, or a database of an earlier format, to the present one in one transaction."""
    connection.create_function("old_key", 7, _old_key, deterministic=True)
    to_format_2 = {
        0: [
            "CREATE TABLE about (id TEXT NOT NULL, low REAL, high REAL)",
            f"INSERT INTO about (id) VALUES ('{uuid.uuid4().hex}')",
            *_TABLES_OF_FORMAT_2,
            _INDEX_OF_USERS,
        ],
        1: [
            "ALTER TABLE events RENAME TO old_events",
            *_TABLES_OF_FORMAT_2,
            f"INSERT INTO events {_EVENTS_OF_FORMAT_1.format(table='old_events')}",
            "DROP TABLE old_events",
            _INDEX_OF_USERS,
        ],
    }
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if (version := format_of(connection) or 0) < FORMAT:
            for statement in (*to_format_2.get(version, ()), *_SINCE_FORMAT_2):
                connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FORMAT}")
        connection.execute(f"CREATE {_TABLE_OF_CHANGES}")
        connection.execute("CREATE INDEX IF NOT EXISTS changes_of_subject ON changes (subject)")
        connection.execute(sqlite_merges.INDEX)


def _show_as_upgraded(connection: sqlite3.Connection, version: int) -> None:
    """Make a database of the format `version` look upgraded to this connection, without writing to it."""
    statements = ["CREATE TEMP TABLE deleted_events (key)"]
    if version == 1:
        connection.create_function("old_key", 7, _old_key, deterministic=True)
        statements += [
            f"CREATE TEMP VIEW events AS {_EVENTS_OF_FORMAT_1.format(table='main.events')}",
            "CREATE TEMP TABLE erasures (user_digest, time, is_scrubbed)",
        ]
    for statement in ("PRAGMA query_only = OFF", *statements, "PRAGMA query_only = ON"):
        connection.execute(statement)


def _old_key(database: str, number: int, event_id: str | None, user: str, item: str, *rest: object) -> int:
    """Copies of a format-1 database gave the same number to different events, so the content counts too."""
    return digest(database, number, user, item, *rest) if event_id is None else digest(event_id, user, item)


def _checked_format(connection: sqlite3.Connection, path: Path, *, may_be_empty: bool) -> int:
    version = format_of(connection)
    if version is None or not (version or may_be_empty):
        raise StorageError(f"{path} is not one of alsoliked's event databases; name another file")
    if version > FORMAT:
        raise StorageError(
            f"{path} has format {version}, which is newer than this release's {FORMAT}; upgrade alsoliked"
        )
    return version


def _as_changes(rows: Iterable[Any]) -> list[Change]:
    return [Change(kind, subject, json.loads(body), *rest) for kind, subject, body, *rest in rows]


def _has_changes(rows: Callable[[str], list[Any]]) -> bool:
    return bool(rows("SELECT 1 FROM sqlite_master WHERE name = 'changes'"))


def _take_numbers(connection: sqlite3.Connection, count: int) -> int:
    """Take `count` numbers from the events' sequence, within a transaction, and give the first."""
    (last,) = connection.execute(_HEAD).fetchone()
    connection.execute("DELETE FROM sqlite_sequence WHERE name = 'events'")
    connection.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", [last + count])
    return int(last) + 1


def _erase(
    connection: sqlite3.Connection, erasures: Mapping[int, float], condition: str, parameters: list[Any]
) -> int:
    """Record `erasures`, and delete the events that meet `condition` with any tuple of `parameters`.

    A user's later erasure is never replaced by an earlier one. Returns the number of events deleted.
    """
    connection.executemany(
        "INSERT INTO erasures VALUES (?, ?, FALSE) "
        "ON CONFLICT (user_digest) DO UPDATE SET time = max(time, excluded.time), is_scrubbed = FALSE",
        erasures.items(),
    )
    # Whoever follows the log sees that a number has been skipped, and looks for what has been erased.
    _take_numbers(connection, 1)
    connection.executemany(
        f"INSERT OR IGNORE INTO deleted_events SELECT key FROM events WHERE {condition}", parameters
    )
    return connection.executemany(f"DELETE FROM events WHERE {condition}", parameters).rowcount


def _one_of(column: str, values: Sequence[str] | Sequence[int]) -> tuple[str, list[Any]]:
    """The condition that a column has one of any number of values, and its parameters."""
    if len(values) == 1:  # as in every list that a server makes
        return f"{column} = ?", list(values)
    return f"{column} IN (SELECT value FROM json_each(?))", [json.dumps(list(values))]


def _failure(verb: str, path: Path, error: Exception) -> StorageError:
    reason = getattr(error, "strerror", None) or error
    return StorageError(f"cannot {verb} the event database {path}: {reason}")
