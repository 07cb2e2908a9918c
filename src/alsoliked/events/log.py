"""The event log: what every store of posted events offers. tests/events/test_log.py holds a store to it."""

import secrets
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from alsoliked.data.interactions import Feedback
from alsoliked.data.origin.ledger import digest, user_digest
from alsoliked.data.scale import Scale
from alsoliked.errors import AlsoLikedError
from alsoliked.events.served import ServedLog


class StorageError(AlsoLikedError):
    """The event log cannot be read or written."""


class MergeError(AlsoLikedError):
    """A merge contradicts those that the log has."""


class Event(NamedTuple):
    """Something that a user did, as it is posted, stored and read back.

    The sender gives the fields up to `revenue`. The log fills in the others when it stores the event.
    """

    user: str
    item: str
    value: float | None
    time: float
    """When it happened, in seconds since 1970."""
    id: str | None = None
    """The sender's own. An event is a repeat if a stored one has its id, user, item, kind and sign."""
    kind: str | None = None
    """Such as view or buy, in lower case."""
    basket: str | None = None
    list_id: str | None = None
    """The served list in which the user chose the item, which makes the event a click on that list."""
    revenue: float | None = None
    """What the line cost in all or, for a return, what was paid back."""
    feedback: Feedback = "implicit"
    """What `value` meant to the model that was being served."""
    received: float = 0.0
    """When it was stored; 0 if that was in format 1."""
    key: int = 0
    """Identifies the event in every copy of the log. A model records the keys of the events it has learnt."""
    old_number: int | None = None
    """Its number in format 1, by which a model of that format knows it."""
    number: int = 0
    """Its place in this log. It rises with each event that is stored, and is never used again."""


event_of = partial(tuple.__new__, Event)
"""Makes an `Event` of all its fields, several times as fast as a named tuple's own constructor."""

EVENT_TABLE = pl.Schema(
    {"user": pl.String, "item": pl.String, "kind": pl.String, "basket": pl.String}
    | {"value": pl.Float64, "time": pl.Float64, "revenue": pl.Float64}
)

ChangeKind = Literal["item", "merge", "placement"]


class Change(NamedTuple):
    """A write that is no event: to the catalogue, to who a user is, or to a placement."""

    kind: ChangeKind
    subject: str
    """The id of the item or the user, or the placement's name."""
    body: Any
    """Plain JSON. None deletes the subject. A merge has the id that its subject was merged into."""
    received: float = 0.0
    """When it was first stored. The log fills in this field and those after it."""
    key: int = 0
    """Identifies the change in every copy of the log."""
    number: int = 0
    """Its place in this log. Events and changes take their numbers from one sequence."""


class Erased(NamedTuple):
    """What `EventLog.erase` did."""

    events: int
    """How many were deleted."""
    is_scrubbed: bool
    """Whether the ids are gone from the store's unused space too. If not, `scrub` has yet to do that."""


class EventLog(Protocol):
    """Posted events and other changes in the order of their arrival, and a record of who has been erased.

    Any number of threads and processes may use one log at once. What a write has stored is durable, and is
    seen by every later read. Each method raises `StorageError` if the store fails. The log knows no model:
    `PendingEvents` works out what its events mean to one.

    An erased user is recorded by the `user_digest` of their id, since the id itself must not be kept.
    """

    name: str
    """What messages call it."""
    served: ServedLog
    """The lists that were served. An erasure covers them too."""

    def identity(self) -> str:
        """A random id that the log got when it was made, and that its copies share."""

    def append(self, events: Sequence[Event], feedback: Feedback, scale: Scale | None = None) -> int:
        """Store all of the events or none, and give the number stored: all but repeats of stored ones.

        Args:
            events: In the order of their arrival.
            feedback: What their values mean to the model that is being served.
            scale: That model's rating scale, for whoever reads the log without the model.
        """

    def append_copies(self, events: Iterable[Event]) -> None:
        """Store events of another log as they are, but for their numbers. Repeats are left out."""

    def read(self, after: int = 0, users: Sequence[str] | None = None) -> Generator[list[Event]]:
        """The events with a number above `after`, of everyone or of `users`, in order and in batches."""

    def table(self, is_wanted: Callable[[str], bool], users: Sequence[str] | None = None) -> pl.DataFrame:
        """The `EVENT_TABLE` of the events with no kind or one that `is_wanted`, of all or of `users`."""

    def record(self, changes: Sequence[Change]) -> None:
        """Store all of the changes or none. One from another log keeps its key and time, and counts once.

        Changes of an item that are now `replaced` are dropped.
        """

    def changes(self, kind: ChangeKind | None = None, after: int = 0, through: int = 2**62) -> list[Change]:
        """The changes of one kind, or of all, with a number above `after` and up to `through`, in order."""

    def merge(self, alias: str, user: str) -> bool:
        """Record that the id `alias` is `user`'s, and tell whether that is news.

        Raises:
            MergeError: `alias` is somebody else's, or `user` is `alias` or has been merged into it.
        """

    def ids_of(self, users: Iterable[str]) -> list[str]:
        """These ids, and all the others that merges have joined to them."""

    def head(self) -> int:
        """The last number that has been used. An erasure uses one too, so this shows any change."""

    def keys(self, is_ignored: Callable[[str], bool] | None = None) -> NDArray[np.int64]:
        """A row of the number and the key of each event, in order. It is much quicker than `read`.

        The events of a kind that `is_ignored` are left out.
        """

    def count(self, after: int = 0, through: int = 2**62) -> int:
        """How many events have a number above `after` and up to `through`."""

    def last_posted_for(self) -> tuple[Feedback, Scale | None]:
        """The feedback for which the latest event with a value was posted, and the scale of a rating."""

    def erase(self, users: Iterable[object], at: float | None = None) -> Erased:
        """Delete all events of these users, and record that they were erased `at` a time; by default, now.

        That goes for all the `ids_of` them, and their merges are deleted too.
        """

    def adopt(self, erasures: Mapping[int, float]) -> None:
        """Record erasures that were made elsewhere, and delete the events and merges received before them."""

    def erasures(self, among: Sequence[int] | None = None) -> dict[int, float]:
        """When each erased user was last erased, by their digest. `among` asks about some digests only."""

    def note_deleted(self, keys: Iterable[int]) -> None:
        """Record that the events with these keys are absent on purpose."""

    def deleted_keys(self) -> list[int]:
        """The keys of the events that were erased or discarded on purpose, and so are not lost."""

    def needs_scrubbing(self) -> bool:
        """Whether the store's unused space may still hold the bytes of an erased user."""

    def scrub(self) -> bool:
        """Wipe those bytes, which may hold up writes. False if a reader was in the way: try again later."""

    def check(self) -> None:
        """Raise `StorageError` if the log is gone, or cannot be read or written."""

    def tidy(self) -> None:
        """Do the store's routine upkeep, without waiting for anyone. A server calls this often."""

    def interrupt(self) -> None:
        """Make the calls that are waiting for the store on other threads fail, since it seems to hang."""

    def close(self) -> None:
        """Release what all threads hold of the log."""


def merged_pairs(changes: Iterable[Change]) -> list[tuple[str, str]]:
    """The merges among `changes`, each as an id and the id that it was merged into."""
    return [(change.subject, change.body) for change in changes if change.kind == "merge"]


def merges_erased_user(change: Change, erasures: Mapping[int, float]) -> bool:
    """Whether `change` is a merge that was received before one of its ids was erased."""
    ids = (change.subject, change.body) if change.kind == "merge" else ()
    return any(change.received < erasures.get(user_digest(id), 0) for id in ids)


def replaced(changes: Sequence[Change]) -> list[int]:
    """The numbers of those among one item's `changes` that later ones have wholly replaced.

    A log drops them, so that an item has at most one change for each of its cells, and one more.
    """
    newest_first = sorted(changes, key=lambda each: (each.received, each.number), reverse=True)
    numbers, later_cells = [], set[str]()
    for change in newest_first:
        if change is not newest_first[0] and later_cells.issuperset(change.body or ()):
            numbers.append(change.number)
        later_cells.update(change.body or ())
    return numbers


def random_key() -> int:
    """A key for what has no id of its own."""
    return secrets.randbits(64) - 2**63


def keys_for(events: Iterable[Event], taken: Iterable[tuple[str, str, str]]) -> Iterator[int]:
    """The key of each new event. One with an id gets the same key wherever and whenever it is sent again.

    The first event with some id, user and item is keyed by those three, and any later one by its kind and
    sign too. `taken` has the three of the stored events.
    """
    taken = set(taken)
    for event in events:
        if event.id is None:
            yield random_key()
        elif (named := (event.id, event.user, event.item)) in taken:
            yield digest(*named, event.kind, (event.value or 0) < 0)
        else:
            taken.add(named)
            yield digest(*named)


def none_after(now: float, events: Sequence[Event]) -> list[Event]:
    """`events`, with those stamped after `now` moved to just before it, a microsecond apart and in order.

    A log does this to ratings, or one from a fast clock would outlast the user's later correction.
    """
    ahead = sorted({event.time for event in events if event.time > now}, reverse=True)
    moved = {moment: now - steps * 1e-6 for steps, moment in enumerate(ahead)}
    return [event._replace(time=moved[event.time]) if event.time > now else event for event in events]
