"""Erasing users from an event database, down to its last bytes."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from alsoliked.events.log import StorageError
from alsoliked.events.sqlite import open_for_reading, open_log
from alsoliked.progress import task


def with_merged_ids(users: list[str], databases: Iterable[Path]) -> list[str]:
    """These ids, and those that the databases have merged with them. An erasure is of them all."""
    for database in databases:
        with open_for_reading(database) as log:
            users = log.ids_of(users)
    return users


def erase_completely(path: Path, users: Iterable[object], erased_at: float) -> int:
    """`EventLog.erase`, and then `scrub` whatever the size. Gives the number of events deleted."""
    with closing(open_log(path)) as log, task("Erasing"):
        deleted = log.erase(users, erased_at).events
        if not log.scrub():
            raise StorageError(
                f"a reader of {path} keeps bytes of the deleted events in it; run this again when it is done"
            )
    return deleted
