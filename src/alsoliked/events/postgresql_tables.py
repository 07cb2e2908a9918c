"""The tables of an event log in PostgreSQL. In the database, each name has `PREFIX` before it."""

import uuid

from alsoliked.events import served

FORMAT = 3
PREFIX = "alsoliked_"
DEFINITIONS = {
    "about": """TABLE about (
        id TEXT NOT NULL,
        format BIGINT NOT NULL,
        head BIGINT NOT NULL,
        low DOUBLE PRECISION,
        high DOUBLE PRECISION
    )""",
    "events": """TABLE events (
        number BIGINT PRIMARY KEY,
        key BIGINT NOT NULL,
        id TEXT,
        "user" TEXT NOT NULL,
        item TEXT NOT NULL,
        value DOUBLE PRECISION,
        time DOUBLE PRECISION NOT NULL,
        kind TEXT,
        basket TEXT,
        feedback TEXT NOT NULL CHECK (feedback IN ('ratings', 'implicit')),
        received DOUBLE PRECISION NOT NULL,
        old_number BIGINT,
        list_id TEXT,
        revenue DOUBLE PRECISION
    )""",
    "events_of_user": 'INDEX events_of_user ON events ("user")',
    "events_by_id": """UNIQUE INDEX events_by_id
        ON events (id, "user", item, coalesce(kind, ''), coalesce(value < 0, FALSE)) WHERE id IS NOT NULL""",
    "changes": """TABLE changes (
        number BIGINT PRIMARY KEY,
        key BIGINT NOT NULL UNIQUE,
        kind TEXT NOT NULL,
        subject TEXT NOT NULL,
        body TEXT NOT NULL,
        received DOUBLE PRECISION NOT NULL
    )""",
    "changes_of_subject": "INDEX changes_of_subject ON changes (subject)",
    "merges_into": "INDEX merges_into ON changes (body) WHERE kind = 'merge'",
    "erasures": """TABLE erasures (
        user_digest BIGINT PRIMARY KEY,
        time DOUBLE PRECISION NOT NULL,
        is_scrubbed BOOLEAN NOT NULL
    )""",
    "deleted_events": "TABLE deleted_events (key BIGINT PRIMARY KEY)",
    **served.tables("BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"),
}
TABLES = frozenset(PREFIX + name for name, each in DEFINITIONS.items() if each.startswith("TABLE"))
"""Their names in the database, where a shop's own tables may lie beside them."""
EVENTS_TABLE = f"{PREFIX}events"


def first_rows() -> str:
    """The statement that gives a new log its identity."""
    return f"INSERT INTO about (id, format, head) VALUES ('{uuid.uuid4().hex}', {FORMAT}, 0)"
