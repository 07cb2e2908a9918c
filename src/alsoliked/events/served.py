"""The served log: which lists were shown to whom, and the clicks on them. It shares the events' database.

Raw lists expire. What results need of them is copied out as they are stored: a count for each day, each
user's entry into an experiment, and the place of each click.
"""

import json
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from alsoliked.data.origin.ledger import user_digest
from alsoliked.events.database import Database, Transaction, frame_of

DAY = 86_400
KEPT_DAYS = 30
MOST_KEPT = 2_000_000
"""Raw lists are deleted after `KEPT_DAYS`, or once this many later ones have been served."""
MODEL_NOTE, MADE_UP_NOTE = "model", "made_up"
"""The names of the notes that say which model file was last served, and that the traffic is made up."""
MADE_UP_USERS = " made-up visitor of "
"""How the ids of the demo's made-up visitors begin. No real id can, since spaces around one are trimmed."""

_EXPIRED_AT_ONCE = 1000  # lists; deleting these holds up other writes for a few milliseconds


class ServedList(NamedTuple):
    """One showing of a placement."""

    id: str
    time: float
    """When it was made, by the machine's clock."""
    user: str | None
    placement: str
    items: Sequence[str]
    first_rank: int = 1
    model: str = ""
    """The label of the model that made it."""
    experiment: str = ""
    """The id of the experiment that it was part of, if any."""
    arm: str = ""
    """Empty outside an experiment, and for an interleaved list."""
    teams: Sequence[str] | None = None
    """For an interleaved list, the arm that picked each item. It is empty where neither did."""
    number: int = 0
    """Its place in the served log, which the log fills in. Lists have a sequence of their own."""


class Entrant(NamedTuple):
    """A user's first list of an experiment. The earlier of two is the lesser."""

    time: float
    arm: str
    experiment: str
    user: str


def new_list_id(time: float) -> str:
    """An id that cannot be guessed. It begins with the time, so that its index grows at one end."""
    return f"{int(time * 1000):011x}{secrets.token_hex(7)}"


class _Table(NamedTuple):
    """`columns` are declared in the SQL that SQLite and PostgreSQL share."""

    name: str
    columns: Mapping[str, str]
    key: str
    on_conflict: str = "NOTHING"

    def insert(self, on_conflict: str | None = None) -> str:
        places = ", ".join("?" * len(self.columns))
        return (
            f"INSERT INTO {self.name} ({', '.join(self.columns)}) VALUES ({places}) "
            f"ON CONFLICT ({self.key}) DO {on_conflict or self.on_conflict}"
        )

    def select(self, condition: str = "TRUE") -> str:
        return f"SELECT {', '.join(self.columns)} FROM {self.name} WHERE {condition}"


_TEXT, _WHOLE, _REAL = "TEXT", "BIGINT", "DOUBLE PRECISION"
_SOURCE = {"placement": _TEXT, "day": _WHOLE, "experiment": _TEXT, "arm": _TEXT}
_LISTS = _Table(
    "lists",
    {"id": _TEXT, "time": _REAL, "user_id": _TEXT, "placement": _TEXT, "items": _TEXT, "first_rank": _WHOLE}
    | {"model": _TEXT, "experiment": _TEXT, "arm": _TEXT, "teams": _TEXT},
    key="id",
)
_COUNTS = _Table(
    "list_counts",
    _SOURCE | {"first_rank": _WHOLE, "length": _WHOLE, "lists": _WHOLE},
    key="placement, day, experiment, arm, first_rank, length",
    on_conflict="UPDATE SET lists = excluded.lists WHERE excluded.lists > list_counts.lists",
)
_ENTRANTS = _Table(
    "entrants",
    {"experiment": _TEXT, "user_id": _TEXT, "arm": _TEXT, "time": _REAL},
    key="experiment, user_id",
    on_conflict="UPDATE SET arm = excluded.arm, time = excluded.time WHERE excluded.time < entrants.time",
)
_CLICKS = _Table(
    "clicks",
    {"list_id": _TEXT, "item": _TEXT, "user_id": _TEXT, "time": _REAL}
    | _SOURCE
    | {"position": _WHOLE, "orders": _WHOLE, "revenue": _REAL},
    key="list_id, item",
    on_conflict="UPDATE SET user_id = NULL, orders = excluded.orders, revenue = excluded.revenue "
    "WHERE excluded.user_id IS NULL",  # the other copy has erased the user, and kept what they earned
)
_NOTES = _Table("notes", {"name": _TEXT, "value": _TEXT}, "name", "UPDATE SET value = excluded.value")
_TABLES = (_LISTS, _COUNTS, _ENTRANTS, _CLICKS, _NOTES)
SERVED_COLUMNS = {table.name: ", ".join(table.columns) for table in _TABLES}
"""What a copy takes of each table. Lists get new numbers there."""
_TYPES = {_TEXT: pl.String, _WHOLE: pl.Int64, _REAL: pl.Float64}


def tables(serial: str, keyed: str = "") -> dict[str, str]:
    """The definition of each table and index, by its name.

    Args:
        serial: How the database declares a primary key that rises with each row, and is never used again.
        keyed: What follows the definition of a table that is best stored in the order of its key.
    """
    found = {}
    for table in _TABLES:
        columns = ", ".join(f"{name} {kind}" for name, kind in table.columns.items())
        found[table.name] = (
            f"TABLE lists (number {serial}, {columns}, UNIQUE (id))"
            if table is _LISTS
            else f"TABLE {table.name} ({columns}, PRIMARY KEY ({table.key})) {keyed}"
        )
    return found | {
        "lists_of_user": "INDEX lists_of_user ON lists (user_id) WHERE user_id IS NOT NULL",
        "clicks_of_user": "INDEX clicks_of_user ON clicks (user_id)",
        "events_of_list": "INDEX events_of_list ON events (list_id) WHERE list_id IS NOT NULL",
    }


class ServedLog:
    """The served lists of one event log, which gives it as `EventLog.served`.

    Args:
        database: Where the events are.
        ids_of: As `EventLog.ids_of`.
        erasures: As `EventLog.erasures`.
    """

    def __init__(
        self,
        database: Database,
        ids_of: Callable[[Iterable[str]], list[str]],
        erasures: Callable[[Sequence[int] | None], dict[int, float]],
    ) -> None:
        self._database, self._ids_of, self._erasures = database, ids_of, erasures

    def add(self, lists: Sequence[ServedList]) -> None:
        """Store lists, without waiting for the disk. One whose user has since been erased is only counted.

        One that is stored already is left out, so a call whose outcome is unknown can be repeated.
        """
        is_given, ids = self._database.one_of("id", [each.id for each in lists])
        digests = {each.user: user_digest(each.user) for each in lists if each.user is not None}
        with self._database.writing(is_durable=False) as transaction:
            stored = {id for (id,) in self._database.rows(f"SELECT id FROM lists WHERE {is_given}", ids)}
            lists = [each for each in lists if each.id not in stored]
            counts = Counter((*_source(each), each.first_rank, len(each.items)) for each in lists)
            erased = self._erasures(list(digests.values()))
            kept = [
                each for each in lists if each.user is None or each.time > erased.get(digests[each.user], 0)
            ]
            before = self.head()
            transaction.executemany(_LISTS.insert(), list(map(_as_row, kept)))
            transaction.executemany(
                _COUNTS.insert("UPDATE SET lists = list_counts.lists + excluded.lists"),
                [(*source, count) for source, count in counts.items()],
            )
            transaction.executemany(
                _ENTRANTS.insert(),
                [(each.experiment, each.user, each.arm, each.time) for each in kept if each.experiment],
            )
            self.match_clicks(transaction, "lists", before)

    def match_clicks(self, transaction: Transaction, new: str, after: int) -> None:
        """Record the clicks that the rows of the table `new` complete, from those numbered above `after`.

        A click may be stored before its list, so both new "events" and new "lists" call for this. It counts
        once, if the list has its item and was made for its user or for a stranger.
        """
        columns = ", ".join(f"lists.{name}" for name in _LISTS.columns)
        other = "lists" if new == "events" else "events"
        query = (  # CROSS JOIN makes SQLite start from the new rows, and not from every click ever made
            f'SELECT events."user", events.item, events.time, {columns} '
            f"FROM {new} CROSS JOIN {other} WHERE lists.id = events.list_id AND {new}.number > ?"
        )
        clicks = []
        for user, item, time, *row in sorted(self._database.rows(query, [after]), key=lambda row: row[2]):
            shown = _as_list(row)
            if item in shown.items and (shown.user in (None, user) or shown.user in self._ids_of([user])):
                place = shown.items.index(item)
                source = _source(shown._replace(arm=shown.teams[place]) if shown.teams else shown)
                clicks.append((shown.id, item, user, time, *source, shown.first_rank + place, 0, 0.0))
        transaction.executemany(_CLICKS.insert(), clicks)

    def head(self) -> int:
        """The number of the latest list that is still kept, or 0."""
        return int(self._database.rows("SELECT coalesce(max(number), 0) FROM lists")[0][0])

    def read(
        self, after: int = 0, users: Sequence[str] | None = None, through: int = 2**62
    ) -> Iterator[list[ServedList]]:
        """The raw lists numbered above `after` and up to `through`, of all or of `users`, in order."""
        of_users, chosen = self._database.one_of("user_id", users)
        query = f"SELECT {', '.join(_LISTS.columns)}, number FROM lists WHERE {of_users} AND number > ?"
        for rows in self._database.batches(
            f"{query} AND number <= ? ORDER BY number", [*chosen, after, through]
        ):
            yield list(map(_as_list, rows))

    def latest_for(self, user: str, after: int, through: int, n_items: int) -> list[ServedList]:
        """The latest lists of `user` in a range of numbers, in order, and only enough to hold `n_items`."""
        query = _LISTS.select("user_id = ? AND number > ? AND number <= ?") + " ORDER BY number DESC LIMIT ?"
        lists = []
        for row in self._database.rows(query, [user, after, through, n_items]):
            lists.append(_as_list(row))
            if (n_items := n_items - len(lists[-1].items)) <= 0:
                break
        return lists[::-1]

    def latest_beginning(self, users: Sequence[str], placements: Sequence[str]) -> float | None:
        """When any of `users` last had one of `placements` from its first rank on."""
        of_users, chosen = self._database.one_of("user_id", users)
        of_placements, names = self._database.one_of("placement", placements)
        query = f"SELECT max(time) FROM lists WHERE {of_users} AND {of_placements} AND first_rank = 1"
        return self._database.rows(query, [*chosen, *names])[0][0]  # type: ignore[no-any-return]

    def expire(self, now: float) -> bool:
        """Delete a few of the lists that have expired, and tell whether there were any."""
        if not (oldest := self._database.rows("SELECT number, time FROM lists ORDER BY number LIMIT 1")):
            return False
        (first, time), too_old, too_early = oldest[0], now - KEPT_DAYS * DAY, self.head() - MOST_KEPT
        if time >= too_old and first > too_early:
            return False
        with self._database.writing(is_durable=False) as transaction:
            transaction.execute(
                "DELETE FROM lists WHERE number < ? AND (time < ? OR number <= ?)",
                [first + _EXPIRED_AT_ONCE, too_old, too_early],
            )
        return True

    def placements(self) -> list[str]:
        """The names of those that have ever been served."""
        return [name for (name,) in self._database.rows("SELECT DISTINCT placement FROM list_counts")]

    def counts(self, placement: str) -> pl.DataFrame:
        """How many `lists` were served on each day, by experiment, arm, `first_rank` and `length`."""
        return self._frame(_COUNTS, "placement = ?", [placement])

    def clicks(self, users: Sequence[str] | None = None) -> pl.DataFrame:
        """The clicks of everyone or of `users`, with the day, placement, experiment and arm of each list.

        Those of an erased user have no `user_id`, and have the `orders` and `revenue` of `keep_earnings`.
        """
        return self._frame(_CLICKS, *self._database.one_of("user_id", users))

    def entrants(self, experiment: str) -> pl.DataFrame:
        """Each `user_id` that has had a list of the experiment, with the `arm` and `time` of their first."""
        query = "SELECT user_id, arm, time FROM entrants WHERE experiment = ?"
        schema = {"user_id": pl.String, "arm": pl.String, "time": pl.Float64}
        return frame_of(self._database.batches(query, [experiment]), schema)

    def entrants_among(self, experiments: Sequence[str], users: Sequence[str]) -> list[Entrant]:
        """The entries of some users into some experiments."""
        of_experiments, ids = self._database.one_of("experiment", experiments)
        of_users, chosen = self._database.one_of("user_id", users)
        query = f"SELECT time, arm, experiment, user_id FROM entrants WHERE {of_experiments} AND {of_users}"
        return list(map(Entrant._make, self._database.rows(query, [*ids, *chosen])))

    def keep_earnings(self, earnings: Iterable[tuple[int, float, str, str]]) -> None:
        """Note the orders and revenue of some clicks, each named by its list and item, before an erasure."""
        with self._database.writing() as transaction:
            query = "UPDATE clicks SET orders = ?, revenue = ? WHERE list_id = ? AND item = ?"
            transaction.executemany(query, list(earnings))

    def note(self, facts: Mapping[str, str]) -> None:
        """Keep some facts about the lists, by name."""
        if facts:
            with self._database.writing(is_durable=False) as transaction:
                transaction.executemany(_NOTES.insert(), list(facts.items()))

    def notes(self) -> dict[str, str]:
        """The facts that `note` has kept, by name."""
        return dict(self._database.rows(_NOTES.select()))

    def forget(self, transaction: Transaction, erased_at: Mapping[str, float]) -> None:
        """Delete the lists and entries that these ids had before their erasure. The counts and clicks stay.

        Delete their events first. A click loses its name with its event, whatever time the sender gave it.
        """
        of_any_experiment = "experiment IN (SELECT experiment FROM list_counts)"  # so that the key is used
        for rows in ("lists WHERE", f"entrants WHERE {of_any_experiment} AND"):
            transaction.executemany(f"DELETE FROM {rows} user_id = ? AND time < ?", list(erased_at.items()))
        its_event = 'SELECT 1 FROM events WHERE list_id = clicks.list_id AND "user" = clicks.user_id'
        transaction.executemany(
            f"UPDATE clicks SET user_id = NULL WHERE user_id = ? AND NOT EXISTS ({its_event})",
            list(zip(erased_at)),
        )

    def ids_among(self, erasures: Mapping[int, float]) -> dict[str, float]:
        """The time of erasure of each id, here or among the events, whose digest `erasures` has."""
        named = [f"SELECT user_id FROM {each.name}" for each in (_LISTS, _ENTRANTS, _CLICKS)]
        query = " UNION ".join([*named, 'SELECT "user" FROM events'])
        ids = (id for rows in self._database.batches(query) for (id,) in rows if id is not None)
        return {id: erasures[digest] for id in ids if (digest := user_digest(id)) in erasures}

    def take_in(self, other: "ServedLog") -> None:
        """Add what a copy of this log has and this one lacks, without the users who are erased here."""
        for table in _TABLES:
            order = " ORDER BY number" if table is _LISTS else ""
            for rows in other._database.batches(table.select() + order):
                with self._database.writing(is_durable=False) as transaction:
                    transaction.executemany(table.insert(), rows)
        with self._database.writing() as transaction:
            self.forget(transaction, self.ids_among(self._erasures(None)))

    def _frame(self, table: _Table, condition: str, parameters: Sequence[Any]) -> pl.DataFrame:
        schema = {name: _TYPES[kind] for name, kind in table.columns.items()}
        return frame_of(self._database.batches(table.select(condition), parameters), schema)


def _source(served: ServedList) -> tuple[str, int, str, str]:
    """The placement, day, experiment and arm, by which lists and their clicks are added up."""
    return served.placement, int(served.time // DAY), served.experiment, served.arm


def _as_row(served: ServedList) -> tuple[Any, ...]:
    teams = None if served.teams is None else _as_json(served.teams)
    return (*served[:4], _as_json(served.items), *served[5:9], teams)


def _as_list(row: Sequence[Any]) -> ServedList:
    teams = None if row[9] is None else json.loads(row[9])
    return ServedList._make((*row[:4], json.loads(row[4]), *row[5:9], teams, *(row[10:] or [0])))


_as_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode
