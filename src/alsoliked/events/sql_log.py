"""The event log's queries, in standard SQL. A subclass connects them to one kind of database."""

import json
import math
import time
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import chain, count

import numpy as np
import polars as pl
from numpy.typing import NDArray

from alsoliked.data.ids import spell
from alsoliked.data.interactions import Feedback
from alsoliked.data.origin.ledger import EventLedger, user_digest
from alsoliked.data.scale import Scale
from alsoliked.events import merges
from alsoliked.events.database import Database, Transaction, frame_of
from alsoliked.events.log import (
    EVENT_TABLE,
    Change,
    ChangeKind,
    Erased,
    Event,
    EventLog,
    event_of,
    keys_for,
    merges_erased_user,
    none_after,
    random_key,
    replaced,
)
from alsoliked.events.served import SERVED_COLUMNS, ServedLog

_COLUMNS = ", ".join(f'"{name}"' for name in Event._fields)
_INSERT = (
    f"INSERT INTO events ({_COLUMNS}) VALUES ({', '.join('?' * len(Event._fields))}) ON CONFLICT DO NOTHING"
)
# With EXISTS, PostgreSQL might read every event in place of the index.
_IS_TAKEN = '(SELECT 1 FROM events WHERE id = column1 AND "user" = column2 AND item = column3 LIMIT 1) = 1'
_LOOKED_UP_AT_ONCE = 300  # events
_COPIED = {
    "events": _COLUMNS,
    "changes": ", ".join(Change._fields),
    "deleted_events": "key",
    **SERVED_COLUMNS,
}


class SqlLog(EventLog, Database):
    """An `EventLog` on a `Database`.

    Numbers are handed out inside `writing`, which admits one writer at a time. So they are committed in
    order, and whoever has read up to a number will never find a lower one later.
    """

    def __init__(self, name: str) -> None:
        self.name, self.served = name, ServedLog(self, self.ids_of, self.erasures)

    @abstractmethod
    def _set_head(self, transaction: Transaction, number: int) -> None:
        """Record that the numbers up to this one have been used."""

    @abstractmethod
    def _scrub_if_quick(self) -> bool:
        """`scrub`, unless that would take long or fails. Tells whether it was done."""

    def identity(self) -> str:
        return str(self.rows("SELECT id FROM about")[0][0])

    def append(self, events: Sequence[Event], feedback: Feedback, scale: Scale | None = None) -> int:
        with self.writing() as transaction:
            if scale:
                transaction.execute("UPDATE about SET low = ?, high = ?", scale)
            now, head = time.time(), self.head()
            events = none_after(now, events) if feedback == "ratings" else events
            rows = [
                (*event[:9], feedback, now, key, None, number)
                for number, event, key in zip(
                    count(head + 1), events, keys_for(events, self._taken_ids(events))
                )
            ]
            if (stored := max(transaction.executemany(_INSERT, rows).rowcount, 0)) > 0:
                self._set_head(transaction, head + len(rows))
            if any(event.list_id for event in events):
                self.served.match_clicks(transaction, "events", head)
        return stored

    def append_copies(self, events: Iterable[Event]) -> None:
        with self.writing() as transaction:
            numbers = count(self.head() + 1)
            rows = ((*event[:-1], next(numbers)) for event in events)
            transaction.executemany(_INSERT, rows)
            self._set_head(transaction, next(numbers) - 1)

    def read(self, after: int = 0, users: Sequence[str] | None = None) -> Generator[list[Event]]:
        of_users, chosen = self.one_of('"user"', users)
        query = f"SELECT {_COLUMNS} FROM events WHERE {of_users} AND number > ? ORDER BY number"
        for rows in self.batches(query, [*chosen, after]):
            yield list(map(event_of, rows))

    def table(self, is_wanted: Callable[[str], bool], users: Sequence[str] | None = None) -> pl.DataFrame:
        of_users, chosen = self.one_of('"user"', users)
        of_kinds, kinds = self._of_kinds(is_wanted, users)
        columns = ", ".join(f'"{name}"' for name in EVENT_TABLE)
        query = f"SELECT {columns} FROM events WHERE {of_users} AND {of_kinds} ORDER BY number"
        return frame_of(self.batches(query, [*chosen, *kinds]), EVENT_TABLE)

    def keys(self, is_ignored: Callable[[str], bool] | None = None) -> NDArray[np.int64]:
        of_kinds, kinds = self._of_kinds(lambda kind: not is_ignored(kind)) if is_ignored else ("TRUE", [])
        batches = self.batches(f"SELECT number, key FROM events WHERE {of_kinds} ORDER BY number", kinds)
        return np.fromiter(chain.from_iterable(chain.from_iterable(batches)), np.int64).reshape(-1, 2)

    def count(self, after: int = 0, through: int = 2**62) -> int:
        query = "SELECT count(*) FROM events WHERE number > ? AND number <= ?"
        return int(self.rows(query, (after, through))[0][0])

    def last_posted_for(self) -> tuple[Feedback, Scale | None]:
        query = "SELECT feedback, low, high FROM events, about WHERE value IS NOT NULL"
        feedback, low, high = (self.rows(f"{query} ORDER BY number DESC LIMIT 1") or [("implicit", 0, 0)])[0]
        return feedback, Scale(low, high) if feedback == "ratings" and low is not None else None

    def record(self, changes: Sequence[Change]) -> None:
        with self.writing() as transaction:
            self._record(transaction, changes)
            for item in {change.subject for change in changes if change.kind == "item"}:
                self._delete_changes(
                    transaction, replaced(self._changes("subject = ? AND kind = 'item'", [item]))
                )

    def changes(self, kind: ChangeKind | None = None, after: int = 0, through: int = 2**62) -> list[Change]:
        of_kind, kinds = self.one_of("kind", None if kind is None else [kind])
        return self._changes(f"number > ? AND number <= ? AND {of_kind}", [after, through, *kinds])

    def merge(self, alias: str, user: str) -> bool:
        with self.writing() as transaction:
            if is_new := merges.is_new(self, alias, user):
                self._record(transaction, [Change("merge", alias, user)])
        return is_new

    def ids_of(self, users: Iterable[str]) -> list[str]:
        return merges.ids_of(self, users)

    def erase(self, users: Iterable[object], at: float | None = None) -> Erased:
        with self.writing() as transaction:
            ids = self.ids_of(map(spell, users))
            transaction.executemany("DELETE FROM changes WHERE kind = 'merge' AND subject = ?", zip(ids))
            erasures = dict.fromkeys(map(user_digest, ids), at or time.time())
            deleted = self._erase(transaction, erasures, dict.fromkeys(ids, math.inf))
        return Erased(deleted, self._scrub_if_quick())

    def adopt(self, erasures: Mapping[int, float]) -> None:
        if lacking := EventLedger(erasures=self.erasures()).unrecorded(erasures):
            with self.writing() as transaction:
                self._erase(transaction, lacking, self.served.ids_among(lacking))
                gone = [each.number for each in self.changes("merge") if merges_erased_user(each, lacking)]
                self._delete_changes(transaction, gone)
            self._scrub_if_quick()

    def erasures(self, among: Sequence[int] | None = None) -> dict[int, float]:
        condition, chosen = self.one_of("user_digest", among)
        return dict(self.rows(f"SELECT user_digest, time FROM erasures WHERE {condition}", chosen))

    def note_deleted(self, keys: Iterable[int]) -> None:
        with self.writing() as transaction:
            transaction.executemany("INSERT INTO deleted_events VALUES (?) ON CONFLICT DO NOTHING", zip(keys))

    def deleted_keys(self) -> list[int]:
        return [key for (key,) in self.rows("SELECT key FROM deleted_events")]

    def needs_scrubbing(self) -> bool:
        return bool(self.rows("SELECT 1 FROM erasures WHERE NOT is_scrubbed LIMIT 1"))

    def _taken_ids(self, events: Sequence[Event]) -> set[tuple[str, str, str]]:
        """The id, user and item of those among `events` for which a stored event has the same three."""
        asked, taken = [(each.id, each.user, each.item) for each in events if each.id is not None], set()
        for start in range(0, len(asked), _LOOKED_UP_AT_ONCE):
            some = asked[start : start + _LOOKED_UP_AT_ONCE]
            places = ", ".join(["(?, ?, ?)"] * len(some))
            query = f"SELECT * FROM (VALUES {places}) AS asked WHERE {_IS_TAKEN}"
            taken.update(self.rows(query, list(chain.from_iterable(some))))
        return taken

    def writing_alone(self) -> AbstractContextManager[Transaction]:
        """As `writing`, for as long as it takes. A store that hosts share first sees that none uses it."""
        return self.writing()

    def overwrite_with(self, other: "SqlLog", transaction: Transaction) -> None:
        """Make this log a whole copy of `other`, which may be in another store. Nobody may follow it now."""
        for table, columns in _COPIED.items():
            transaction.execute(f"DELETE FROM {table}")
            places = ", ".join("?" for _ in columns.split(","))
            insert = f"INSERT INTO {table} ({columns}) VALUES ({places}) ON CONFLICT DO NOTHING"
            order = " ORDER BY number" if table in ("events", "changes", "lists") else ""
            for rows in other.batches(f"SELECT {columns} FROM {table}{order}"):
                transaction.executemany(insert, rows)
        transaction.execute("DELETE FROM erasures")
        transaction.executemany("INSERT INTO erasures VALUES (?, ?, FALSE)", other.erasures().items())
        (about,) = other.rows("SELECT id, low, high FROM about")
        transaction.execute("UPDATE about SET id = ?, low = ?, high = ?", about)
        self._set_head(transaction, max(self.head(), other.head()))

    def _of_kinds(
        self, is_wanted: Callable[[str], bool], users: Sequence[str] | None = None
    ) -> tuple[str, list[object]]:
        """The condition that an event of `users` has no kind or one that `is_wanted`, and its parameters."""
        of_users, chosen = self.one_of('"user"', users)
        kinds = self.rows(f"SELECT DISTINCT kind FROM events WHERE {of_users} AND kind IS NOT NULL", chosen)
        is_other, others = self.one_of("kind", [kind for (kind,) in kinds if not is_wanted(kind)])
        return f"(kind IS NULL OR NOT {is_other})", others

    def _changes(self, condition: str, parameters: Sequence[object]) -> list[Change]:
        query = f"SELECT {', '.join(Change._fields)} FROM changes WHERE {condition} ORDER BY number"
        rows = self.rows(query, parameters)
        return [Change(kind, subject, json.loads(body), *rest) for kind, subject, body, *rest in rows]

    def _record(self, transaction: Transaction, changes: Sequence[Change]) -> None:
        now, head = time.time(), self.head()
        transaction.executemany(
            "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [
                (number, key or random_key(), kind, subject, json.dumps(body), received or now)
                for number, (kind, subject, body, received, key, _) in enumerate(changes, head + 1)
            ],
        )
        self._set_head(transaction, head + len(changes))

    def _delete_changes(self, transaction: Transaction, numbers: Iterable[int]) -> None:
        transaction.executemany("DELETE FROM changes WHERE number = ?", zip(numbers))

    def _erase(
        self, transaction: Transaction, erasures: Mapping[int, float], until: Mapping[str, float]
    ) -> int:
        """Record `erasures`, and delete what each id had `until` some time. Gives the number of events."""
        later = "CASE WHEN excluded.time > erasures.time THEN excluded.time ELSE erasures.time END"
        transaction.executemany(
            "INSERT INTO erasures VALUES (?, ?, FALSE) "
            f"ON CONFLICT (user_digest) DO UPDATE SET time = {later}, is_scrubbed = FALSE",
            erasures.items(),
        )
        # Whoever follows the log sees that a number has been skipped, and looks for what has been erased.
        self._set_head(transaction, self.head() + 1)
        theirs = 'FROM events WHERE "user" = ? AND received < ?'
        transaction.executemany(
            f"INSERT INTO deleted_events SELECT key {theirs} ON CONFLICT DO NOTHING", until.items()
        )
        deleted = transaction.executemany(f"DELETE {theirs}", until.items()).rowcount
        self.served.forget(transaction, until)
        return max(int(deleted), 0)
