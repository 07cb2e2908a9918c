"""The queries on the merges among a log's changes."""

import json
from collections.abc import Iterable

from alsoliked.events.database import Database
from alsoliked.events.log import MergeError


def is_new(database: Database, alias: str, user: str) -> bool:
    """Whether it is news that the id `alias` is `user`'s. It raises as `EventLog.merge` does."""
    of_user, of_alias = _chain(database, user), _chain(database, alias)
    if alias in of_user:
        raise MergeError(f"{alias!r} cannot be merged into itself, or into an id that was merged into it")
    if of_alias[-1] != of_user[-1] and len(of_alias) > 1:
        raise MergeError(f"{alias!r} has been merged into another user; give each person a new visitor's id")
    return of_alias[-1] != of_user[-1]


def ids_of(database: Database, users: Iterable[str]) -> list[str]:
    """As `EventLog.ids_of`."""
    found = list(dict.fromkeys(users))
    seen = set(found)
    for id in found:  # which grows meanwhile
        query = "SELECT subject FROM changes WHERE kind = 'merge' AND body = ?"
        aliases = [alias for (alias,) in database.rows(query, [json.dumps(id)])]
        found += (new := {*aliases, *_merged_into(database, id)} - seen)
        seen |= new
    return found


def _merged_into(database: Database, id: str) -> list[str]:
    """The id that `id` was merged into, if any. A log that was restored from another may have several."""
    query = "SELECT body FROM changes WHERE kind = 'merge' AND subject = ? ORDER BY number"
    return [json.loads(body) for (body,) in database.rows(query, [id])]


def _chain(database: Database, id: str) -> list[str]:
    """`id`, the id that it was merged into, and so on up to the one that its person goes by."""
    chain = [id]
    while (into := _merged_into(database, chain[-1])) and into[0] not in chain:
        chain.append(into[0])
    return chain
