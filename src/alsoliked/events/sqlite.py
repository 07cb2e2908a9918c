"""The event log in a SQLite file: every query on its tables, and how the file is kept sound."""

import json
import math
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from alsoliked import sqlite_files
from alsoliked.data.ids import spell
from alsoliked.data.interactions import Feedback
from alsoliked.data.origin.ledger import EventLedger, user_digest
from alsoliked.data.scale import Scale
from alsoliked.events import sqlite_merges
from alsoliked.events.database import frame_of
from alsoliked.events.log import (
    EVENT_TABLE,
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
from alsoliked.events.served import ServedLog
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
_BATCH = 20_000  # events; larger batches keep the garbage collector busy

_CHANGES = f"SELECT {', '.join(Change._fields)} FROM changes"
_HEAD = "SELECT ifnull(max(seq), 0) FROM main.sqlite_sequence WHERE name = 'events'"  # not the temporary one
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
        self.served = ServedLog(self, self.ids_of, self.erasures)

    def identity(self) -> str:
        return str(self.rows("SELECT id FROM about")[0][0])

    def append(self, events: Sequence[Event], feedback: Feedback, scale: Scale | None = None) -> int:
        keys = list(map(keys_for, events))
        is_id_taken = "EXISTS (SELECT 1 FROM events WHERE id = ?5 AND user = ?1 AND item = ?2)"
        with self.writing() as connection:
            if scale:
                connection.execute("UPDATE about SET low = ?, high = ?", scale)
            now = time.time()
            events = none_after(now, events) if feedback == "ratings" else events
            before, places = self.head(), ", ".join(f"?{place}" for place in range(1, 12))
            stored = connection.executemany(
                _INSERT.format(f"{places}, iif({is_id_taken}, ?13, ?12), NULL"),
                [(*event[:9], feedback, now, *own) for event, own in zip(events, keys, strict=True)],
            )
            if any(event.list_id for event in events):
                self.served.match_clicks(connection, "events", before)
        return max(stored.rowcount, 0)

    def append_copies(self, events: Iterable[Event]) -> None:
        places = ", ".join("?" * (len(Event._fields) - 1))
        with self.writing() as connection:
            connection.executemany(_INSERT.format(places), (event[:-1] for event in events))

    def read(self, after: int = 0, users: Sequence[str] | None = None) -> Generator[list[Event]]:
        of_users, chosen = self.one_of("user", users)
        for rows in self.batches(
            f"{_SELECT} WHERE {of_users} AND number > ? ORDER BY number", [*chosen, after]
        ):
            yield list(map(_new_event, rows))

    def table(self, is_wanted: Callable[[str], bool], users: Sequence[str] | None = None) -> pl.DataFrame:
        of_users, chosen = self.one_of("user", users)
        kinds = self.rows(f"SELECT DISTINCT kind FROM events WHERE {of_users} AND kind IS NOT NULL", chosen)
        of_kinds, wanted = self.one_of("kind", [kind for (kind,) in kinds if is_wanted(kind)])
        query = (
            f"SELECT {', '.join(EVENT_TABLE)} FROM events WHERE {of_users} AND (kind IS NULL OR {of_kinds})"
        )
        return frame_of(self.batches(f"{query} ORDER BY number", [*chosen, *wanted]), EVENT_TABLE)

    def record(self, changes: Sequence[Change]) -> None:
        with self.writing() as connection:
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
        return _as_changes(self.rows(query, (after, through, kind)))

    def merge(self, alias: str, user: str) -> bool:
        with self.writing() as connection:
            return sqlite_merges.merge(connection, alias, user, partial(_take_numbers, connection, 1))

    def ids_of(self, users: Iterable[str]) -> list[str]:
        with self._reported("read"):
            return sqlite_merges.ids_of(self.connection(), users)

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
        with self.writing() as connection:
            ids = sqlite_merges.ids_of(connection, map(spell, users))
            sqlite_merges.delete(connection, ids)
            erasures = dict.fromkeys(map(user_digest, ids), at or time.time())
            deleted = _erase(connection, erasures, "user = ?", list(zip(ids)))
            self.served.forget(connection, dict.fromkeys(ids, math.inf))
        return Erased(deleted, self._scrub_if_quick())

    def adopt(self, erasures: Mapping[int, float]) -> None:
        if lacking := EventLedger(erasures=self.erasures()).unrecorded(erasures):
            with self.writing() as connection:
                connection.create_function("user_digest", 1, user_digest, deterministic=True)
                erased_at = "(SELECT time FROM erasures WHERE user_digest = user_digest(events.user))"
                _erase(connection, lacking, f"received < {erased_at}", [()])
                gone = [each.number for each in self.changes("merge") if merges_erased_user(each, lacking)]
                connection.executemany("DELETE FROM changes WHERE number = ?", zip(gone))
                self.served.forget(connection, self.served.ids_among(lacking))
            self._scrub_if_quick()

    def erasures(self, among: Sequence[int] | None = None) -> dict[int, float]:
        condition, chosen = self.one_of("user_digest", among)
        return dict(self.rows(f"SELECT user_digest, time FROM erasures WHERE {condition}", chosen))

    def note_deleted(self, keys: Iterable[int]) -> None:
        with self.writing() as connection:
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

    def batches(self, query: str, parameters: Sequence[Any] = ()) -> Generator[list[Any]]:
        with self._reported("read"), closing(self.connection().execute(query, parameters)) as cursor:
            while batch := cursor.fetchmany(_BATCH):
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
        return f"{column} IN (SELECT value FROM json_each(?))", [json.dumps(list(values))]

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


def _as_changes(rows: Iterable[Any]) -> list[Change]:
    return [Change(kind, subject, json.loads(body), *rest) for kind, subject, body, *rest in rows]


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


def _failure(verb: str, path: Path, error: Exception) -> StorageError:
    reason = getattr(error, "strerror", None) or error
    return StorageError(f"cannot {verb} the event database {path}: {reason}")
