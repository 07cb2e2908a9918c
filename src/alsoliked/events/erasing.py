"""Erasing users from an event database, and from its unused space as far as the store allows."""

from collections.abc import Iterable
from contextlib import closing

from alsoliked.events.log import StorageError
from alsoliked.events.stores import Location, open_for_reading, open_log
from alsoliked.progress import task


def with_merged_ids(users: list[str], databases: Iterable[Location]) -> list[str]:
    """These ids, and those that the databases have merged with them. An erasure is of them all."""
    for database in databases:
        with open_for_reading(database) as log:
            users = log.ids_of(users)
    return users


def erase_completely(database: Location, users: Iterable[object], erased_at: float) -> int:
    """`EventLog.erase`, and then `scrub` whatever the size. Gives the number of events deleted."""
    with closing(open_log(database)) as log, task("Erasing"):
        deleted = log.erase(users, erased_at).events
        if not log.scrub():
            raise StorageError(
                f"a reader of {database} keeps bytes of the deleted events in it; "
                "run this again when it is done"
            )
    return deleted
