"""The tables of an event database, what identifies an event, and the migration from format 1.

Every event has a 64-bit key that stays the same in each copy of the database. A model records the keys that
it has learnt (`EventLedger`), so an event counts once however databases are copied, merged and restored.
"""

import secrets
import sqlite3
import uuid

from alsoliked.data.ledger import digest

FORMAT = 2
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
_INDEXES = (
    "CREATE INDEX events_of_user ON events (user)",
    "CREATE UNIQUE INDEX events_by_id ON events (id) WHERE id IS NOT NULL",
)
_FORMAT_1_EVENTS = """
    SELECT number, old_key((SELECT id FROM about), number, id, user, item, value, time) AS key,
        id, user, item, value, time, NULL AS kind, NULL AS basket, feedback,
        0.0 AS received, number AS old_number
    FROM {table}"""


def event_key(event_id: str | None, user: str, item: str) -> int:
    """The key of a new event. One with an id gets the same key wherever and whenever it is sent again.

    The user and item count too, because two databases may each number their events from 1.
    """
    return secrets.randbits(64) - 2**63 if event_id is None else digest(event_id, user, item)


def format_of(connection: sqlite3.Connection) -> int | None:
    """The format of an event database: 0 for an empty file, and None for another program's database."""
    application, version, n_tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchall()[0]
    if application == APPLICATION_ID:
        return int(version)
    return None if application or version or n_tables else 0


def upgrade(connection: sqlite3.Connection) -> None:
    """Bring an empty file, or a database of format 1, to the present format in one transaction."""
    connection.create_function("old_key", 7, _old_key, deterministic=True)
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if format_of(connection) == 0:
            statements = [
                "CREATE TABLE about (id TEXT NOT NULL, low REAL, high REAL)",
                f"INSERT INTO about (id) VALUES ('{uuid.uuid4().hex}')",
                *_TABLES,
            ]
        else:
            statements = [
                "ALTER TABLE events RENAME TO old_events",
                *_TABLES,
                f"INSERT INTO events {_FORMAT_1_EVENTS.format(table='old_events')}",
                "DROP TABLE old_events",
            ]
        for statement in (*statements, *_INDEXES):
            connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {FORMAT}")


def show_as_upgraded(connection: sqlite3.Connection) -> None:
    """Make a database of format 1 look upgraded to this reading connection, without writing to it."""
    connection.create_function("old_key", 7, _old_key, deterministic=True)
    for statement in (
        "PRAGMA query_only = OFF",
        f"CREATE TEMP VIEW events AS {_FORMAT_1_EVENTS.format(table='main.events')}",
        "CREATE TEMP TABLE erasures (user_digest, time, is_scrubbed)",
        "PRAGMA query_only = ON",
    ):
        connection.execute(statement)


def _old_key(database: str, number: int, event_id: str | None, user: str, item: str, *rest: object) -> int:
    """Copies of a format-1 database gave the same number to different events, so the content counts too."""
    return (
        digest(database, number, user, item, *rest) if event_id is None else event_key(event_id, user, item)
    )
