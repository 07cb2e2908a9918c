"""The posted events that a model has yet to learn, with their values as that model takes them.

The server folds these into each list, and `update` and `train` read the same ones, so all three agree.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from alsoliked.data.interactions import Feedback, Interactions
from alsoliked.data.origin.ledger import EventLedger, user_digest
from alsoliked.data.scale import Scale
from alsoliked.io.events.store import Event, EventReader
from alsoliked.progress import log

# A value that was given to another kind of model, or on another scale, means nothing to this one.
_VALUE_FITS = "(feedback = :feedback AND value BETWEEN :low AND :high)"
_VALUE = f"CASE WHEN {_VALUE_FITS} THEN value WHEN :feedback = 'implicit' THEN 1.0 END"
# A model of format 1 knows its events by number, and not by key.
_PAST_OFFSET = "(old_number IS NULL OR old_number > :offset)"
_N_EVENT_FIELDS = len(Event._fields)


class Learner(NamedTuple):
    """What decides which events are pending, and what they count."""

    feedback: Feedback
    scale: Scale | None
    event_weights: Mapping[str, float] | None
    ledger: EventLedger

    @classmethod
    def of(cls, data: Interactions) -> "Learner":
        """That of a model's data."""
        return cls(data.feedback, data.scale, data.event_weights, data.provenance.ledger)


class PendingEvents:
    """The events of a database that one model lacks, including those that arrive later. It only reads.

    An event without a value that the model can take is one interaction or, among ratings, seen but not
    rated (None). An event of a kind that weighs 0 is left out, and a kind without a weight is dropped.
    """

    def __init__(self, database: EventReader, learner: Learner) -> None:
        self._database, self._ledger = database, learner.ledger
        low, high = learner.scale or (-math.inf, math.inf)
        self._parameters: dict[str, object] = {
            "feedback": learner.feedback,
            "low": low,
            "high": high,
            "offset": self._ledger.offsets.get(database.rows("SELECT id FROM about")[0][0], 0),
        }
        cases = []
        for at, (kind, weight) in enumerate((learner.event_weights or {}).items()):
            cases.append(f"WHEN :kind{at} THEN :weight{at}")
            self._parameters |= {f"kind{at}": kind, f"weight{at}": weight}
        known_weight = f"CASE kind {' '.join(cases)} END" if cases else "1.0"
        self._lacks_weight = f"(kind IS NOT NULL AND {known_weight} IS NULL)"
        self._weight = f"coalesce({known_weight}, 1.0)"
        self._parameters["after"] = self._after = self._last_of_learnt_prefix()
        # At the last `count`: the newest event's number, how many were stored, and how many were pending.
        self._counted = 0, 0, 0
        self._query_of_user = self._query("user = :user") + " DESC"

    def of_user(self, user: str, most: int) -> list[Event]:
        """The latest `most` pending events of a user, oldest first, not yet weighed by their kinds."""
        limit = most
        while True:
            rows = self._database.rows(
                f"{self._query_of_user} LIMIT :limit", {**self._parameters, "user": user, "limit": limit}
            )
            if len(pending := self._unlearnt(rows)) >= most or len(rows) < limit:
                return [Event(*row[:_N_EVENT_FIELDS]) for row in pending[:most][::-1]]
            limit *= 4

    def of_users(self, users: Iterable[str], most: int | None = None) -> dict[str, list[Event]]:
        """As `of_user`, in one query, for those of `users` who have pending events. `most` is per user."""
        query = self._query("user IN (SELECT value FROM json_each(:users))")
        found: dict[str, list[Event]] = {}
        for batch in self._database.batches(query, {**self._parameters, "users": json.dumps(list(users))}):
            for row in self._unlearnt(batch):
                found.setdefault(row[0], []).append(Event(*row[:_N_EVENT_FIELDS]))
        return {user: events[-most:] for user, events in found.items()} if most else found

    def batches(self) -> Iterator[list[tuple[Any, ...]]]:
        """All pending events in the order of arrival, as rows that start with the fields of `Event`.

        Each value is multiplied by the weight of its kind, as a file's is when it is read.
        """
        for batch in self._database.batches(self._query(is_weighed=True), self._parameters):
            if pending := self._unlearnt(batch):
                yield pending

    def count(self) -> int:
        """How many events are pending. Only those since the last call are read, unless some were erased."""
        last, n_stored, count = self._counted
        newest, n_stored_now, n_left = self._database.rows(
            "SELECT coalesce(max(number), 0), count(*), total(number <= ?) FROM events WHERE number > ?",
            [last, self._after],
        )[0]
        if n_left != n_stored:
            last = count = 0
        between = {**self._parameters, "after": max(last, self._after), "newest": newest}
        batches = self._database.batches(self._query("number <= :newest"), between)
        count += sum(len(self._unlearnt(batch)) for batch in batches)
        self._counted = newest, n_stored_now, count
        return count

    def is_erased(self, user: object) -> bool:
        """Whether the user has been erased since the model was made, so that its history of them is void."""
        digest = user_digest(user)
        erasures = self._database.rows("SELECT time FROM erasures WHERE user_digest = ?", [digest])
        return bool(erasures) and erasures[0][0] > self._ledger.erasures.get(digest, -math.inf)

    def erased_among(self, users: Iterable[str]) -> set[str]:
        """Those of `users` for whom `is_erased` holds, in one query."""
        if not self._database.rows("SELECT 1 FROM erasures LIMIT 1"):
            return set()
        by_digest = {user_digest(user): user for user in users}
        query = "SELECT user_digest FROM erasures WHERE user_digest IN (SELECT value FROM json_each(?))"
        found = self._database.rows(query, [json.dumps(list(by_digest))])
        return set(filter(self.is_erased, (by_digest[digest] for (digest,) in found)))

    def ledger(self) -> EventLedger:
        """What a model that learns the pending events has to record."""
        keys = chain.from_iterable(chain.from_iterable(self._database.batches("SELECT key FROM events")))
        return EventLedger(np.unique(np.fromiter(keys, np.int64)), erasures=self._database.erasures())

    def warn_of_misfits(self) -> None:
        """Say how many events were posted for a model with another scale, feedback or kinds."""
        values, kinds = self._database.rows(
            f"SELECT total(value IS NOT NULL AND NOT {_VALUE_FITS}), total({self._lacks_weight}) "
            "FROM events WHERE number > :after",
            self._parameters,
        )[0]
        path = self._database.path
        if values:
            log.warning(
                f"The value of {values:,.0f} of the events in {path} was meant for another scale or kind "
                "of feedback, so they count as events without one."
            )
        if kinds:
            log.warning(
                f"The kind of {kinds:,.0f} of the events in {path} has no weight, so they count as events "
                "without one."
            )

    def _query(self, condition: str = "TRUE", *, is_weighed: bool = False) -> str:
        value = f"{_VALUE} * {self._weight}" if is_weighed else _VALUE
        kind = f"CASE WHEN NOT {self._lacks_weight} THEN kind END"
        return (
            f"SELECT user, item, {value}, time, id, {kind}, basket, received, key "
            f"FROM events WHERE {condition} AND number > :after AND {_PAST_OFFSET} AND {self._weight} != 0 "
            "ORDER BY number"
        )

    def _unlearnt(self, rows: Sequence[Any]) -> list[Any]:
        """The rows that the model has not learnt, and that came after any erasure of their user."""
        if not rows:
            return []
        ledger = self._ledger
        is_learnt = ledger.holds(np.array([row[-1] for row in rows], np.int64)).tolist()
        rows = [row for row, skipped in zip(rows, is_learnt, strict=True) if not skipped]
        if ledger.erasures:
            erased_at = {user: ledger.erased_at(user) or 0 for user in {row[0] for row in rows}}
            return [row for row in rows if row[-2] >= erased_at[row[0]]]
        return rows

    def _last_of_learnt_prefix(self) -> int:
        """The number up to which every event has been learnt. Queries start there, which keeps them quick."""
        last = 0
        query = f"SELECT number, key, {_PAST_OFFSET} FROM events ORDER BY number"
        with closing(self._database.batches(query, self._parameters)) as batches:
            for batch in batches:
                numbers, keys, past_offset = np.array(batch, np.int64).T
                if len(pending := np.flatnonzero(past_offset & ~self._ledger.holds(keys))):
                    return int(numbers[pending[0]]) - 1
                last = int(numbers[-1])
        return last
