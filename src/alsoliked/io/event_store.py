"""The SQLite database in which a server keeps its events, and from which `train` and `update` read them.

Events are numbered as they arrive, and a database has a random id. A model remembers, for each id, the
last number that it has learnt, so no event counts twice, and a database made anew starts afresh.
"""

import math
import os
import sqlite3
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from alsoliked.data.interactions import Feedback
from alsoliked.data.scale import Scale
from alsoliked.errors import AlsoLikedError
from alsoliked.progress import log

VERSION = 1
_APPLICATION = int.from_bytes(b"ALSO")
_SCHEMA = (
    "CREATE TABLE about (id TEXT NOT NULL, low REAL, high REAL)",
    """CREATE TABLE events (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT UNIQUE,
        user TEXT NOT NULL,
        item TEXT NOT NULL,
        value REAL,
        time REAL NOT NULL,
        feedback TEXT NOT NULL CHECK (feedback IN ('ratings', 'implicit'))
    )""",
    "CREATE INDEX events_of_user ON events (user)",
    "INSERT INTO sqlite_sequence VALUES ('events', 0)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
)
# A value that was given to another kind of model, or on another scale, means nothing to this one.
_FITS = "(feedback = :feedback AND value BETWEEN :low AND :high)"
_VALUE = f"CASE WHEN {_FITS} THEN value WHEN :feedback = 'implicit' THEN 1.0 END"


class StorageError(AlsoLikedError):
    """The database cannot be read or written."""


class Event(NamedTuple):
    user: str
    item: str
    value: float | None
    time: float
    """Seconds since 1970."""
    id: str | None = None


class PendingEvents(NamedTuple):
    """The events that one model has yet to learn, and the values that it can take.

    An event without such a value is one interaction or, among ratings, seen but not rated (None).
    """

    feedback: Feedback
    scale: Scale | None = None
    after: int = 0

    def parameters(self, **more: object) -> dict[str, object]:
        low, high = self.scale or (-math.inf, math.inf)
        return {"feedback": self.feedback, "low": low, "high": high, "after": self.after, **more}


class EventDatabase:
    """Any thread may use it; each gets a connection of its own."""

    def __init__(self, path: Path, *, create_with_mode: int | None = None) -> None:
        """Open a database. Given permissions for it, make one where there is none."""
        self.path = path
        self._local = threading.local()
        self._connections: list[sqlite3.Connection] = []
        try:
            with self._reported("open"):
                if create_with_mode is not None:
                    self._create(create_with_mode)
                self._check_format()
                self._file = path.stat()
                self.id: str = self._one("SELECT id FROM about")
                if create_with_mode is not None:  # so that reading for `train` never holds up a write
                    self._connection.execute("PRAGMA journal_mode = WAL")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        while self._connections:
            self._connections.pop().close()

    def add(self, events: Sequence[Event], feedback: Feedback) -> int:
        """Store all or none, on disk before this returns. Gives how many had an id not seen before."""
        with self._writing() as connection:
            stored = connection.executemany(
                "INSERT INTO events (user, item, value, time, id, feedback) VALUES (?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (id) DO NOTHING",
                [(*event, feedback) for event in events],
            ).rowcount
        return max(stored, 0)

    def prepare_for(self, view: PendingEvents) -> None:
        """Note the scale of the model that is about to be served, and number new events past its own.

        Without that, a database restored from a backup would hand out numbers that count as learnt.
        """
        with self._writing() as connection:
            connection.execute("UPDATE sqlite_sequence SET seq = max(seq, ?)", [view.after])
            if view.scale:
                connection.execute("UPDATE about SET low = ?, high = ?", view.scale)

    def checkpoint(self) -> None:
        """Move recent events from SQLite's log into the file itself, so that a copy of it has them."""
        with self._reported("write"):
            self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def of_user(self, user: str, view: PendingEvents, most: int) -> list[tuple[str, float | None, float]]:
        """Item, value and time of a user's last `most` events, oldest first."""
        try:  # spelt out, as every list comes through here
            return self._connection.execute(
                f"SELECT item, {_VALUE}, time FROM events WHERE user = :user AND number > :after "
                "ORDER BY number DESC LIMIT :most",
                view.parameters(user=user, most=most),
            ).fetchall()[::-1]
        except sqlite3.Error as error:
            raise self._failure("read", error) from error

    def batches(self, view: PendingEvents, last: int) -> Iterator[list[tuple[str, str, float | None, float]]]:
        """User, item, value and time of each event up to the number `last`."""
        with self._reported("read"):
            rows = self._connection.execute(
                f"SELECT user, item, {_VALUE}, time FROM events "
                "WHERE number > :after AND number <= :last ORDER BY number",
                view.parameters(last=last),
            )
            while batch := rows.fetchmany(50_000):
                yield batch

    def last_number(self) -> int:
        return int(self._one("SELECT max(number) FROM events") or 0)

    def warn_of_misfits(self, view: PendingEvents) -> None:
        query = f"SELECT count(*) FROM events WHERE number > :after AND value IS NOT NULL AND NOT {_FITS}"
        if count := self._one(query, view.parameters()):
            log.warning(
                f"The value of {count:,} of the events in {self.path} was meant for another scale or kind "
                "of feedback, so they count as events without one."
            )

    def own_view(self) -> PendingEvents:
        """How to read the events where no model or file says: as the latest one with a value was meant."""
        latest = self._one("SELECT feedback FROM events WHERE value IS NOT NULL ORDER BY number DESC LIMIT 1")
        if latest != "ratings":
            return PendingEvents("implicit")
        return PendingEvents(
            "ratings", Scale(self._one("SELECT low FROM about"), self._one("SELECT high FROM about"))
        )

    @property
    def _connection(self) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._local, "connection", None)
        if connection is None:
            address = f"{self.path.absolute().as_uri()}?mode=rw"
            connection = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
            self._connections.append(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # macOS does not reach the disk without it
            self._local.connection = connection
        return connection

    def _one(self, query: str, parameters: Any = ()) -> Any:
        with self._reported("read"):
            rows = self._connection.execute(query, parameters).fetchall()
        return rows[0][0] if rows else None

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._reported("write"):
            # SQLite would go on writing to the deleted file, and all of it would be lost.
            if not (self.path.exists() and os.path.samestat(self.path.stat(), self._file)):
                raise StorageError(f"{self.path} was deleted or replaced while in use; restart the server")
            with self._connection as connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection

    def _create(self, mode: int) -> None:
        if not self.path.exists():
            self.path.touch(mode)
        with self._connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            if self._one("SELECT count(*) FROM sqlite_master") or self._one("PRAGMA user_version"):
                return
            for statement in _SCHEMA:
                connection.execute(statement)
            connection.execute("INSERT INTO about (id) VALUES (?)", [uuid.uuid4().hex])

    def _check_format(self) -> None:
        if self._one("PRAGMA application_id") != _APPLICATION:
            raise StorageError(
                f"{self.path} is a SQLite database, but not one of alsoliked's events; "
                "name another file, or export its table as CSV"
            )
        if (version := self._one("PRAGMA user_version")) > VERSION:
            raise StorageError(
                f"{self.path} has format {version}, which is newer than this release's {VERSION}; "
                "upgrade alsoliked"
            )

    @contextmanager
    def _reported(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._failure(verb, error) from error

    def _failure(self, verb: str, error: Exception) -> StorageError:
        reason = getattr(error, "strerror", None) or error
        return StorageError(f"cannot {verb} the event database {self.path}: {reason}")
