"""The queries on the merges among a SQLite log's changes. Those that write need a transaction."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable

from alsoliked.events.log import MergeError, random_key


def merge(connection: sqlite3.Connection, alias: str, user: str, take_number: Callable[[], int]) -> bool:
    """As `EventLog.merge`. `take_number` gives the next number of the log."""
    of_user, of_alias = _chain(connection, user), _chain(connection, alias)
    if alias in of_user:
        raise MergeError(f"{alias!r} cannot be merged into itself, or into an id that was merged into it")
    if of_alias[-1] == of_user[-1]:
        return False
    if len(of_alias) > 1:
        raise MergeError(f"{alias!r} has been merged into another user; give each person a new visitor's id")
    row = take_number(), random_key(), alias, json.dumps(user), time.time()
    connection.execute("INSERT INTO changes VALUES (?, ?, 'merge', ?, ?, ?)", row)
    return True


def ids_of(connection: sqlite3.Connection, users: Iterable[str]) -> list[str]:
    """As `EventLog.ids_of`."""
    found = list(dict.fromkeys(users))
    seen = set(found)
    for id in found:  # which grows meanwhile
        query = "SELECT subject FROM changes WHERE kind = 'merge' AND body = ?"
        aliases = [alias for (alias,) in connection.execute(query, [json.dumps(id)])]
        found += (new := {*aliases, *_merged_into(connection, id)} - seen)
        seen |= new
    return found


def delete(connection: sqlite3.Connection, aliases: Iterable[str]) -> None:
    """Delete the merges of these ids into others."""
    connection.executemany("DELETE FROM changes WHERE kind = 'merge' AND subject = ?", zip(aliases))


def _merged_into(connection: sqlite3.Connection, id: str) -> list[str]:
    """The id that `id` was merged into, if any. A log that was restored from another may have several."""
    query = "SELECT body FROM changes WHERE kind = 'merge' AND subject = ? ORDER BY number"
    return [json.loads(body) for (body,) in connection.execute(query, [id])]


def _chain(connection: sqlite3.Connection, id: str) -> list[str]:
    """`id`, the id that it was merged into, and so on up to the one that its person goes by."""
    chain = [id]
    while (into := _merged_into(connection, chain[-1])) and into[0] not in chain:
        chain.append(into[0])
    return chain
