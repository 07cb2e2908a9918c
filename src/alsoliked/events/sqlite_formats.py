"""The tables of an event database in SQLite, and how those of earlier formats become them."""

import sqlite3
import uuid
from pathlib import Path

from alsoliked.data.origin.ledger import digest
from alsoliked.events import served
from alsoliked.events.log import StorageError

FORMAT = 3
APPLICATION_ID = int.from_bytes(b"ALSO")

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
_EVENTS_OF_FORMAT_1 = """
    SELECT number, old_key((SELECT id FROM about), number, id, user, item, value, time) AS key,
        id, user, item, value, time, NULL AS kind, NULL AS basket, feedback,
        0.0 AS received, number AS old_number
    FROM {table}"""

# What a database of format 3 may lack. It gains these when it is opened for writing.
_OPTIONAL_COLUMNS = {"list_id": "TEXT", "revenue": "REAL"}
_OPTIONAL = {
    "changes": """TABLE changes (
        number INTEGER PRIMARY KEY,
        key INTEGER NOT NULL UNIQUE,
        kind TEXT NOT NULL,
        subject TEXT NOT NULL,
        body TEXT NOT NULL,
        received REAL NOT NULL
    )""",
    "changes_of_subject": "INDEX changes_of_subject ON changes (subject)",
    "merges_into": "INDEX merges_into ON changes (body) WHERE kind = 'merge'",
    **served.tables("INTEGER PRIMARY KEY AUTOINCREMENT", keyed="WITHOUT ROWID"),
}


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
        for name in _lacking_columns(connection):
            connection.execute(f"ALTER TABLE events ADD COLUMN {name} {_OPTIONAL_COLUMNS[name]}")
        for definition in _lacking(connection):
            connection.execute(f"CREATE {definition}")


def needs_upgrade(connection: sqlite3.Connection) -> bool:
    """Whether `upgrade` has anything to do."""
    return format_of(connection) != FORMAT or bool(_lacking(connection))


def show_as_upgraded(connection: sqlite3.Connection, version: int) -> None:
    """Make a database of the format `version` look upgraded to this connection, without writing to it."""
    statements = [f"CREATE TEMP {each}" for each in _lacking(connection) if each.startswith("TABLE")]
    events = "main.events"
    if version < FORMAT:
        statements.append("CREATE TEMP TABLE deleted_events (key)")
    if version == 1:
        connection.create_function("old_key", 7, _old_key, deterministic=True)
        statements.append("CREATE TEMP TABLE erasures (user_digest, time, is_scrubbed)")
        events = f"({_EVENTS_OF_FORMAT_1.format(table=events)})"
    if nulls := ", ".join(f"NULL AS {name}" for name in _lacking_columns(connection)):
        statements.append(f"CREATE TEMP VIEW events AS SELECT *, {nulls} FROM {events}")
    for statement in ("PRAGMA query_only = OFF", *statements, "PRAGMA query_only = ON"):
        connection.execute(statement)


def _lacking(connection: sqlite3.Connection) -> list[str]:
    """The definitions of the optional tables and indexes that the database does not have."""
    present = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    return [definition for name, definition in _OPTIONAL.items() if name not in present]


def _lacking_columns(connection: sqlite3.Connection) -> list[str]:
    present = {name for (name,) in connection.execute("SELECT name FROM pragma_table_info('events')")}
    return [name for name in _OPTIONAL_COLUMNS if name not in present]


def _old_key(database: str, number: int, event_id: str | None, user: str, item: str, *rest: object) -> int:
    """Copies of a format-1 database gave the same number to different events, so the content counts too."""
    return digest(database, number, user, item, *rest) if event_id is None else digest(event_id, user, item)


def checked_format(connection: sqlite3.Connection, path: Path, *, may_be_empty: bool) -> int:
    """`format_of`, or an error if this release cannot use the file at `path`."""
    version = format_of(connection)
    if version is None or not (version or may_be_empty):
        raise StorageError(f"{path} is not one of alsoliked's event databases; name another file")
    if version > FORMAT:
        raise StorageError(
            f"{path} has format {version}, which is newer than this release's {FORMAT}; upgrade alsoliked"
        )
    return version
