"""Backing up an event database while it is in use, and putting a backup back.

A backup is a SQLite file wherever the events are kept, so the two also move a log from one store to another.
"""

import os
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

import numpy as np

from alsoliked import progress, sqlite_files
from alsoliked.addresses import Address
from alsoliked.data.origin.ledger import user_digest
from alsoliked.errors import AlsoLikedError
from alsoliked.events import sqlite
from alsoliked.events.log import EventLog, StorageError, merges_erased_user
from alsoliked.events.sql_log import SqlLog
from alsoliked.events.sqlite import SQLiteLog, reported
from alsoliked.events.sqlite_formats import format_of, upgrade
from alsoliked.events.stores import (
    Location,
    is_among,
    is_event_database,
    location_of,
    open_for_reading,
    open_log,
)
from alsoliked.files import beside_database, is_database, replacement
from alsoliked.locks import locked
from alsoliked.permissions import PRIVATE, Permissions

_COMPANIONS = ("-wal", "-shm", "-journal")


def backup(database: str | os.PathLike[str], output: str | os.PathLike[str]) -> int:
    """Copy an event database into one file that needs no other. A server may go on using the database.

    Args:
        database: The event database, by its path or its `postgresql://` address.
        output: The file to write. It may be an earlier backup of the same events, which is replaced once the
            new one is whole.

    Returns:
        The number of events in the backup.
    """
    source, target = location_of(database), location_of(output)
    if not isinstance(target, Path):
        raise AlsoLikedError(f"a backup is a file; to put events into {target.name}, use `alsoliked restore`")
    _require_distinct(source, target)
    if target.exists() and target.stat().st_size:
        _require_replaceable(target, source)
    with progress.task("Backing up"), _copy_of(source, target) as copy:
        return copy.count()


def put_back(
    source: Location, target: Location, erasures: Mapping[int, float], *, discard_newer: bool
) -> int:
    """The core of `lifecycle.restoring.restore`. `erasures` hold besides the database's own."""
    _require_distinct(source, target)
    if isinstance(target, Path):
        return _replace_file(source, target, erasures, discard_newer)
    return _replace_tables(source, target, erasures, discard_newer)


def _replace_tables(
    source: Location, target: Address, erasures: Mapping[int, float], discard_newer: bool
) -> int:
    """Work out the restored log in a temporary file, and put it in place in one transaction."""
    with (
        progress.task("Restoring"),
        tempfile.TemporaryDirectory(prefix="alsoliked-") as folder,
        _copy_of(source, Path(folder, "events.db")) as copy,
        closing(open_log(target, private_like=Path(folder))) as present,
    ):
        upgrade(copy.connection())
        with present.writing_alone() as transaction:
            _merge(present, copy, with_events=not discard_newer)
            copy.adopt(erasures)
            present.overwrite_with(copy, transaction)
        present.scrub()
        return copy.count()


def _replace_file(source: Location, target: Path, erasures: Mapping[int, float], discard_newer: bool) -> int:
    with reported("restore", target), locked(target), progress.task("Restoring"):
        is_sound = target.exists() and _is_sound_and_unused(target)
        with _copy_of(source, target) as copy:
            upgrade(copy.connection())
            if is_sound:
                with open_for_reading(target) as present:
                    _merge(present, copy, with_events=not discard_newer)
            elif target.exists() and target.stat().st_size:
                _set_aside(target)
            copy.adopt(erasures)
            copy.scrub()
            count = copy.count()
            for suffix in _COMPANIONS:  # SQLite would apply the old log to the new file, and ruin it
                beside_database(target, suffix).unlink(missing_ok=True)
    open_log(target).close()  # which makes it a database for use, and no longer a backup
    return count


def _require_distinct(source: Location, target: Location) -> None:
    files = [each for each in (source, target) if isinstance(each, Path) and each.exists()]
    if is_among(source, [target]) or (len(files) == 2 and files[0].samefile(files[1])):
        kind = "file" if isinstance(source, Path) else "database"
        raise AlsoLikedError(f"{source} and {target} are the same {kind}; name another to write to")


@contextmanager
def _copy_of(source: Location, target: Path) -> Iterator[SQLiteLog]:
    """A copy of `source`, as it is at one moment, that replaces `target` when the block ends."""
    permissions = Permissions.of(source) if isinstance(source, Path) else PRIVATE
    with open_for_reading(source) as original:
        try:
            with replacement(target, permissions) as stream, _copied(original, Path(stream.name)) as copy:
                if (finding := sqlite_files.damage(copy.connection())) is not None:
                    raise AlsoLikedError(f"{source} is damaged ({finding}); use an earlier backup")
                yield copy
        except (sqlite3.Error, OSError) as error:
            reason = getattr(error, "strerror", None) or error
            raise StorageError(f"cannot copy {source} to {target}: {reason}") from error


@contextmanager
def _copied(original: SqlLog, path: Path) -> Iterator[SQLiteLog]:
    """Fill an empty file with a log. A file is copied page by page, which is quicker and shows damage."""
    if isinstance(original, SQLiteLog):
        with sqlite_files.copied(original.connection(), path) as connection:
            yield SQLiteLog(path, connection)
        return
    with closing(sqlite3.connect(":memory:")) as nothing, sqlite_files.copied(nothing, path) as connection:
        upgrade(connection)
        with (copy := SQLiteLog(path, connection)).writing() as transaction:
            copy.overwrite_with(original, transaction)
        yield copy


def _require_replaceable(backup: Path, database: Location) -> None:
    """Refuse to write over anything but a backup whose events `database` goes on from."""
    refusal = AlsoLikedError(f"{backup} is not a backup of events, and would be lost; write to another file")
    if not is_event_database(backup):
        raise refusal
    with sqlite.open_for_reading(backup) as old, open_for_reading(database) as present:
        if not old.is_backup():
            raise refusal
        if _lacks_latest(present, old):
            raise AlsoLikedError(
                f"{backup} holds events that {database} lacks, and they would be lost; if the database was "
                "deleted or replaced, stop the server and put them back with `alsoliked restore`, or else "
                "write to another file"
            )


def _lacks_latest(present: EventLog, old: EventLog) -> bool:
    """Whether `present` has lost the latest events of `old`. Earlier ones may go once an export has them."""
    numbers, keys = old.keys().T
    is_kept = np.isin(keys, present.keys()[:, 1])
    deleted, erased = set(present.deleted_keys()), present.erasures()
    later = chain.from_iterable(old.read(after=int(numbers[is_kept].max(initial=0))))
    return any(event.key not in deleted and user_digest(event.user) not in erased for event in later)


def _is_sound_and_unused(path: Path) -> bool:
    """False for a damaged or empty database. Raises for one in use, and for a file of another kind."""
    refusal = AlsoLikedError(f"{path} is not an event database, and would be lost; move it away first")
    if path.stat().st_size and not is_database(path):
        raise refusal
    try:
        with closing(sqlite_files.connect_alone(path)) as connection:
            if (version := format_of(connection)) is None:
                raise refusal
            return bool(version) and sqlite_files.damage(connection) is None
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise AlsoLikedError(f"{path} is in use; stop the server, and restore again") from None
        if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return False
        raise


def _set_aside(path: Path) -> None:
    names = (f".damaged{number or ''}" for number in range(1000))
    kept = next(name for name in (beside_database(path, suffix) for suffix in names) if not name.exists())
    for suffix in ("-wal", ""):
        if beside_database(path, suffix).exists():
            beside_database(path, suffix).rename(f"{kept}{suffix}")
    progress.log.warning(
        f"{path} was damaged, so only the backup's events are restored. Its remains are in {kept}."
    )


def _merge(present: EventLog, copy: EventLog, *, with_events: bool) -> None:
    """Add the present log's erasures to the copy and, if asked, the events and changes that it lacks."""
    held, is_same_log = set(copy.keys()[:, 1].tolist()), present.identity() == copy.identity()
    newer = (event for event in chain.from_iterable(present.read()) if event.key not in held)
    if with_events:  # a number of format 1 means nothing in another log
        erasures = copy.erasures()
        newer = (event for event in newer if event.received >= erasures.get(user_digest(event.user), 0))
        copy.record([change for change in present.changes() if not merges_erased_user(change, erasures)])
        copy.append_copies(event if is_same_log else event._replace(old_number=None) for event in newer)
        copy.served.take_in(present.served)
    else:
        copy.note_deleted(event.key for event in newer)
    copy.note_deleted(present.deleted_keys())
    copy.adopt(present.erasures())
