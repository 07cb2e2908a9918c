"""The SQLite database in which a server keeps posted events. `schema` has its tables."""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from alsoliked.data.ids import spell
from alsoliked.data.interactions import Feedback
from alsoliked.data.origin.ledger import EventLedger, user_digest
from alsoliked.data.scale import Scale
from alsoliked.errors import AlsoLikedError
from alsoliked.files import beside_database, is_database
from alsoliked.io import sqlite_files
from alsoliked.io.events import schema
from alsoliked.locks import LockedError, locked
from alsoliked.permissions import Permissions
from alsoliked.progress import task

_IDLE = 0.2  # seconds without a write, after which the log is emptied
_QUICK_TO_SCRUB = 100 << 20  # bytes; rewriting this much holds up other writes for a second or two
_PROBE_BYTES = 256 << 10  # more than a post usually writes
_NOTE_AS_DELETED = "INSERT OR IGNORE INTO deleted_events SELECT key FROM events WHERE"


class StorageError(AlsoLikedError):
    """The event database cannot be read or written."""


class Event(NamedTuple):
    """Something that a user did."""

    user: str
    item: str
    value: float | None
    time: float
    """Seconds since 1970."""
    id: str | None = None
    """The sender's own. An event is a repeat if a stored one has its id, user, item, kind and sign."""
    kind: str | None = None
    """Such as view or buy, in lower case."""
    basket: str | None = None


class Erased(NamedTuple):
    """What `EventStore.erase` did."""

    events: int
    """How many were deleted."""
    is_scrubbed: bool
    """Whether the ids are gone from the unused parts of the files too. If not, `scrub` has yet to do that."""


class EventReader:
    """Queries on an event database, whose failures name the file."""

    def __init__(self, path: Path, connection: Callable[[], sqlite3.Connection]) -> None:
        self.path = path
        self.connection = connection

    def rows(self, query: str, parameters: Any = ()) -> list[Any]:
        """All the rows of a query."""
        try:  # not through `reported`, since every list that a server makes comes this way
            return self.connection().execute(query, parameters).fetchall()
        except (sqlite3.Error, OSError) as error:
            raise _failure("read", self.path, error) from error

    def batches(self, query: str, parameters: Any = (), size: int = 50_000) -> Generator[list[Any]]:
        """The rows of a query, `size` at a time."""
        with reported("read", self.path), closing(self.connection().execute(query, parameters)) as cursor:
            while batch := cursor.fetchmany(size):
                yield batch

    def erasures(self) -> dict[int, float]:
        """When each erased user was erased, as in `EventLedger.erasures`."""
        return dict(self.rows("SELECT user_digest, time FROM erasures"))

    def deleted_keys(self) -> list[int]:
        """The keys of the events that were erased or discarded on purpose."""
        return [key for (key,) in self.rows("SELECT key FROM deleted_events")]

    def needs_scrubbing(self) -> bool:
        """Whether unused parts of the files may still hold the bytes of an erased user."""
        return bool(self.rows("SELECT 1 FROM erasures WHERE NOT is_scrubbed LIMIT 1"))


@contextmanager
def open_for_reading(path: Path) -> Iterator[EventReader]:
    """The database as it is at this moment. Nothing is written, and no writer is held up."""
    with reported("read", path), sqlite_files.reading(path) as connection:
        connection.execute("BEGIN")
        if (version := _checked_format(connection, path, may_be_empty=False)) < schema.FORMAT:
            schema.show_as_upgraded(connection, version)
        yield EventReader(path, lambda: connection)


def is_event_database(path: Path) -> bool:
    """Whether this is a database of posted events, and not some other file or another program's database."""
    if not is_database(path):
        return False
    try:
        with sqlite_files.reading(path) as connection:
            return bool(schema.format_of(connection))
    except (sqlite3.Error, OSError) as error:
        raise StorageError(f"cannot read the database {path}: {error}") from error


class EventStore(EventReader):
    """An event database that is open for writing. Any number of threads and processes may use one file.

    Every write and checkpoint holds the file's lock, besides SQLite's own. SQLite before 3.51.3 can corrupt
    a database in which one connection checkpoints while another commits.
    """

    def __init__(self, path: Path, *, private_like: Path | None = None) -> None:
        """Open a database, upgrading an older format.

        Args:
            path: The database.
            private_like: Makes the database if there is none, no more readable than this file.
        """
        super().__init__(path, self._connection_of_thread)
        self._local, self._last_write_failed = threading.local(), False
        self._connections: list[sqlite3.Connection] = []
        try:
            with reported("open", path):
                self._open(private_like)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Close the connections of all threads. The last to close moves SQLite's log into the file."""
        while self._connections:
            self._connections.pop().close()

    def check(self) -> None:
        """Raise `StorageError` if the database is gone, or cannot be read or written.

        A write is tried only where there is cause for doubt: the last one failed, or the disk is full.
        """
        self._require_same_file()
        self.rows("SELECT max(number) FROM events")
        with reported("write", self.path), suppress(LockedError):
            if self._last_write_failed or shutil.disk_usage(self.path).free < 4 * _PROBE_BYTES:
                with self._writing(timeout=0) as connection:
                    connection.execute(f"CREATE TABLE probe AS SELECT zeroblob({_PROBE_BYTES})")
                    connection.execute("DROP TABLE probe")  # whose pages are written all the same, as zeros

    def add(self, events: Sequence[Event], feedback: Feedback, scale: Scale | None = None) -> int:
        """Store all of the events or none, on disk before this returns.

        Args:
            events: In the order of their arrival.
            feedback: What their values mean to the model that is being served.
            scale: That model's rating scale, for whoever reads the database without it.

        Returns:
            How many were stored: all but the repeats of stored ones.
        """
        keys = [schema.event_keys(each.id, each.user, each.item, each.kind, each.value) for each in events]
        with reported("write", self.path), self._writing() as connection:
            if scale:
                connection.execute("UPDATE about SET low = ?, high = ?", scale)
            now = time.time()
            if feedback == "ratings":  # or one from a fast clock would outlast the user's later correction
                events = _none_after(now, events)
            stored = connection.executemany(
                "INSERT INTO events (user, item, value, time, id, kind, basket, feedback, received, key) "
                "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, "
                "iif(EXISTS (SELECT 1 FROM events WHERE id = ?5 AND user = ?1 AND item = ?2), ?11, ?10)) "
                "ON CONFLICT DO NOTHING",
                [(*event, feedback, now, *own) for event, own in zip(events, keys, strict=True)],
            ).rowcount
        return max(stored, 0)

    def erase(self, users: Iterable[object], erased_at: float | None = None) -> Erased:
        """Delete the events of these users, and record a digest of each id so that models drop them too.

        A small database is scrubbed at once. A large one waits for `scrub`, which holds up other writes.

        Args:
            users: Their ids.
            erased_at: The time to record, where a model records the same erasure. By default, now.
        """
        ids = [spell(user) for user in users]
        with reported("write", self.path), self._writing() as connection:
            now = erased_at or time.time()
            connection.executemany(
                "INSERT OR REPLACE INTO erasures VALUES (?, ?, FALSE)", [(user_digest(u), now) for u in ids]
            )
            connection.executemany(f"{_NOTE_AS_DELETED} user = ?", zip(ids))
            deleted = connection.executemany("DELETE FROM events WHERE user = ?", zip(ids)).rowcount
        return Erased(max(deleted, 0), self._scrub_if_quick())

    def adopt(self, erasures: Mapping[int, float]) -> None:
        """Carry out those of a model's `erasures` that the database lacks, as an old copy of it may."""
        if lacking := EventLedger(erasures=self.erasures()).unrecorded(erasures):
            with reported("write", self.path), self._writing() as connection:
                apply_erasures(connection, lacking)
            self._scrub_if_quick()

    def _scrub_if_quick(self) -> bool:
        with suppress(StorageError):  # the erasure stands, and `needs_scrubbing` says what is left to do
            return self.path.stat().st_size <= _QUICK_TO_SCRUB and self.scrub()
        return False

    def scrub(self) -> bool:
        """Rewrite the database and empty its log, if they may still hold the bytes of an erased user.

        SQLite zeroes a deleted row, but not the copies that it left behind when it moved that row.

        Returns:
            False if a reader kept the old pages in use, so that this has to be done again.
        """
        if not self.needs_scrubbing():
            return True
        with reported("write", self.path), self._locked() as connection:
            connection.execute("VACUUM")
            is_blocked = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
            if not is_blocked:
                connection.execute("UPDATE erasures SET is_scrubbed = TRUE WHERE NOT is_scrubbed")
        return not is_blocked

    def checkpoint(self) -> None:
        """Move recent events from SQLite's log into the file, so that a plain copy of the file has them.

        Once writes pause, the log is emptied too, so that a crash leaves none to spoil a copy that is put
        back by hand. This does nothing, and does not wait, while somebody else is writing.
        """
        with reported("write", self.path), suppress(FileNotFoundError):
            log = beside_database(self.path, "-wal").stat()
            if not log.st_size:
                return
            mode = "TRUNCATE" if time.time() - log.st_mtime > _IDLE else "PASSIVE"
            with suppress(LockedError), locked(self.path, timeout=0):
                self._require_same_file()
                self.rows("PRAGMA busy_timeout = 0")
                try:
                    self.rows(f"PRAGMA wal_checkpoint({mode})")
                finally:
                    self.rows(f"PRAGMA busy_timeout = {sqlite_files.BUSY_TIMEOUT * 1000:.0f}")

    def _open(self, private_like: Path | None) -> None:
        if private_like is not None:
            with suppress(FileExistsError):
                os.close(Permissions().create(self.path, like=private_like.stat()))
                self.path.chmod(self.path.stat().st_mode & 0o666 | 0o600)  # the model may be read-only
        self._file = self.path.stat()
        connection = self.connection()
        version = _checked_format(connection, self.path, may_be_empty=private_like is not None)
        if version == schema.FORMAT and self.rows("PRAGMA journal_mode") == [("wal",)]:
            return
        with locked(self.path):
            self.rows("PRAGMA journal_mode = WAL")  # so that readers and the writer never wait for each other
            if schema.format_of(connection) != schema.FORMAT:
                schema.upgrade(connection)

    def _connection_of_thread(self) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._local, "connection", None)
        if connection is None:
            self._require_same_file()
            connection = sqlite_files.connect(self.path)
            self._connections.append(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # macOS does not reach the disk without it
            connection.execute("PRAGMA secure_delete = ON")
            self._local.connection = connection
        return connection

    def _require_same_file(self) -> None:
        """SQLite would go on writing to a deleted file, and all of that would be lost."""
        with suppress(OSError):
            if os.path.samestat(self.path.stat(), self._file):
                return
        raise StorageError(f"{self.path} was deleted or replaced while in use; restart the server")

    @contextmanager
    def _locked(self, timeout: float = sqlite_files.BUSY_TIMEOUT) -> Iterator[sqlite3.Connection]:
        with locked(self.path, timeout):
            self._require_same_file()
            yield self.connection()

    @contextmanager
    def _writing(self, timeout: float = sqlite_files.BUSY_TIMEOUT) -> Iterator[sqlite3.Connection]:
        try:
            with self._locked(timeout) as connection, connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection
        except (sqlite3.OperationalError, OSError):
            self._last_write_failed = True
            raise
        self._last_write_failed = False


def apply_erasures(connection: sqlite3.Connection, erasures: Mapping[int, float]) -> None:
    """Record erasures that were made elsewhere, and delete the events that were received before them."""
    connection.create_function("user_digest", 1, user_digest, deterministic=True)
    connection.executemany(
        "INSERT INTO erasures VALUES (?, ?, FALSE) "
        "ON CONFLICT (user_digest) DO UPDATE SET time = excluded.time, is_scrubbed = FALSE "
        "WHERE excluded.time > time",
        erasures.items(),
    )
    is_covered = "received < (SELECT time FROM erasures WHERE user_digest = user_digest(events.user))"
    if erasures:
        connection.execute(f"{_NOTE_AS_DELETED} {is_covered}")
        connection.execute(f"DELETE FROM events WHERE {is_covered}")


def erase_completely(path: Path, users: Iterable[object], erased_at: float) -> int:
    """`EventStore.erase`, and then `scrub` whatever the size. Gives the number of events deleted."""
    with closing(EventStore(path)) as store, task("Erasing"):
        deleted = store.erase(users, erased_at).events
        if not store.scrub():
            raise StorageError(
                f"a reader of {path} keeps bytes of the deleted events in it; run this again when it is done"
            )
    return deleted


@contextmanager
def reported(verb: str, path: Path) -> Iterator[None]:
    """Turn a failure inside the block into a `StorageError` that says what could not be done to `path`."""
    try:
        yield
    except (sqlite3.Error, OSError, LockedError) as error:
        raise _failure(verb, path, error) from error


def _none_after(now: float, events: Sequence[Event]) -> list[Event]:
    """`events`, with those stamped after `now` moved to just before it, a microsecond apart and in order."""
    ahead = sorted({event.time for event in events if event.time > now}, reverse=True)
    moved = {moment: now - steps * 1e-6 for steps, moment in enumerate(ahead)}
    return [event._replace(time=moved[event.time]) if event.time > now else event for event in events]


def _failure(verb: str, path: Path, error: Exception) -> StorageError:
    reason = getattr(error, "strerror", None) or error
    return StorageError(f"cannot {verb} the event database {path}: {reason}")


def _checked_format(connection: sqlite3.Connection, path: Path, *, may_be_empty: bool) -> int:
    version = schema.format_of(connection)
    if version is None or not (version or may_be_empty):
        raise StorageError(f"{path} is not one of alsoliked's event databases; name another file")
    if version > schema.FORMAT:
        raise StorageError(
            f"{path} has format {version}, which is newer than this release's {schema.FORMAT}; "
            "upgrade alsoliked"
        )
    return version
