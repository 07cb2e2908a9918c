"""The tables of an event database, what identifies an event, and the migrations from earlier formats.

Every event has a 64-bit key that stays the same in each copy of the database. A model records the keys that
it has learnt (`EventLedger`), so an event counts once however databases are copied, merged and restored.
"""

import secrets
import sqlite3
import uuid

from alsoliked.data.origin.ledger import digest

FORMAT = 3
APPLICATION_ID = int.from_bytes(b"ALSO")

COLUMNS = "key, id, user, item, value, time, kind, basket, feedback, received, old_number"
"""All that describes an event. Its `number` only says where it stands in one file."""

_TABLES = (
    """CREATE TABLE events (
        number INTEGER PRIMARY KEY AUTOINCREMENT, -- the order of arrival
        key INTEGER NOT NULL,
        id TEXT, -- the sender's own
        user TEXT NOT NULL,
        item TEXT NOT NULL,
        value REAL,
        time REAL NOT NULL,
        kind TEXT,
        basket TEXT,
        feedback TEXT NOT NULL CHECK (feedback IN ('ratings', 'implicit')),
        received REAL NOT NULL, -- when it was stored; 0 if that was in format 1
        old_number INTEGER -- its number in format 1, by which a model of format 1 knows it
    )""",
    "CREATE TABLE erasures (user_digest INTEGER PRIMARY KEY, time REAL NOT NULL, is_scrubbed NOT NULL)",
)
_INDEX_OF_USERS = "CREATE INDEX events_of_user ON events (user)"
_SINCE_FORMAT_2 = (
    "DROP INDEX IF EXISTS events_by_id",
    # Shops give the lines of an order, and their returns, the order's id.
    """CREATE UNIQUE INDEX events_by_id ON events (id, user, item, coalesce(kind, ''), coalesce(value < 0, 0))
        WHERE id IS NOT NULL""",
    # The events that were erased or discarded on purpose, which tells them from any that are lost.
    "CREATE TABLE deleted_events (key INTEGER PRIMARY KEY)",
)
_FORMAT_1_EVENTS = """
    SELECT number, old_key((SELECT id FROM about), number, id, user, item, value, time) AS key,
        id, user, item, value, time, NULL AS kind, NULL AS basket, feedback,
        0.0 AS received, number AS old_number
    FROM {table}"""


def event_keys(
    event_id: str | None, user: str, item: str, kind: str | None, value: float | None
) -> tuple[int, int]:
    """The key of a new event, and the one that it gets if a stored event has its id, user and item.

    An event with an id gets the same key wherever and whenever it is sent again.
    """
    if event_id is None:
        return secrets.randbits(64) - 2**63, 0
    return digest(event_id, user, item), digest(event_id, user, item, kind, (value or 0) < 0)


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
            *_TABLES,
            _INDEX_OF_USERS,
        ],
        1: [
            "ALTER TABLE events RENAME TO old_events",
            *_TABLES,
            f"INSERT INTO events {_FORMAT_1_EVENTS.format(table='old_events')}",
            "DROP TABLE old_events",
            _INDEX_OF_USERS,
        ],
    }
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for statement in (*to_format_2.get(format_of(connection) or 0, ()), *_SINCE_FORMAT_2):
            connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {FORMAT}")


def show_as_upgraded(connection: sqlite3.Connection, version: int) -> None:
    """Make a database of the format `version` look upgraded to this connection, without writing to it."""
    statements = ["CREATE TEMP TABLE deleted_events (key)"]
    if version == 1:
        connection.create_function("old_key", 7, _old_key, deterministic=True)
        statements += [
            f"CREATE TEMP VIEW events AS {_FORMAT_1_EVENTS.format(table='main.events')}",
            "CREATE TEMP TABLE erasures (user_digest, time, is_scrubbed)",
        ]
    for statement in ("PRAGMA query_only = OFF", *statements, "PRAGMA query_only = ON"):
        connection.execute(statement)


def _old_key(database: str, number: int, event_id: str | None, user: str, item: str, *rest: object) -> int:
    """Copies of a format-1 database gave the same number to different events, so the content counts too."""
    return digest(database, number, user, item, *rest) if event_id is None else digest(event_id, user, item)
