"""Backing up an event database while it is in use, and putting a backup back."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

from alsoliked.data.origin.ledger import user_digest
from alsoliked.errors import AlsoLikedError
from alsoliked.files import beside_database, is_database, replacement
from alsoliked.io import sqlite_files
from alsoliked.io.events import schema
from alsoliked.io.events.store import (
    EventReader,
    EventStore,
    StorageError,
    apply_erasures,
    is_event_database,
    open_for_reading,
    reported,
)
from alsoliked.locks import locked
from alsoliked.permissions import Permissions
from alsoliked.progress import log, task

_COMPANIONS = ("-wal", "-shm", "-journal")
_WITHOUT_LOCKS = "win32-none" if os.name == "nt" else "unix-none"


def backup(database: str | os.PathLike[str], output: str | os.PathLike[str]) -> int:
    """Copy an event database into one file that needs no other. A server may go on using the database.

    Args:
        database: The event database.
        output: The file to write. It may be an earlier backup of the same events, which is replaced once the
            new one is whole.

    Returns:
        The number of events in the backup.
    """
    source, target = _distinct(database, output)
    if target.exists() and target.stat().st_size:
        _require_replaceable(target, source)
    with task("Backing up"), _copy_of(source, target) as copy:
        return _count(copy)


def put_back(backup: Path, output: Path, erasures: Mapping[int, float], *, discard_newer: bool) -> int:
    """The core of `lifecycle.restoring.restore`. `erasures` hold besides the database's own."""
    source, target = _distinct(backup, output)
    with reported("restore", target), locked(target), task("Restoring"):
        is_sound = target.exists() and _is_sound_and_unused(target)
        with _copy_of(source, target) as copy:
            if schema.format_of(copy) != schema.FORMAT:
                schema.upgrade(copy)
            if is_sound:
                with open_for_reading(target) as present:
                    _merge(present, copy, with_events=not discard_newer)
            elif target.exists() and target.stat().st_size:
                _set_aside(target)
            apply_erasures(copy, erasures)
            copy.execute("UPDATE erasures SET is_scrubbed = TRUE")  # by the VACUUM that ends the copying
            count = _count(copy)
            for suffix in _COMPANIONS:  # SQLite would apply the old log to the new file, and ruin it
                beside_database(target, suffix).unlink(missing_ok=True)
    EventStore(target).close()  # which makes it a database for use, and no longer a backup
    return count


def _distinct(source: str | os.PathLike[str], target: str | os.PathLike[str]) -> tuple[Path, Path]:
    paths = Path(source).expanduser(), Path(target).expanduser()
    if all(path.exists() for path in paths) and paths[0].samefile(paths[1]):
        raise AlsoLikedError(f"{source} and {target} are the same file; name another to write to")
    return paths


@contextmanager
def _copy_of(source: Path, target: Path) -> Iterator[sqlite3.Connection]:
    """A copy of `source` that replaces `target` when the block ends."""
    with (
        open_for_reading(source) as original,
        _reported_for_both(source, target),
        replacement(target, Permissions.of(source)) as stream,
        closing(sqlite_files.connect(Path(stream.name), f"vfs={_WITHOUT_LOCKS}")) as copy,
    ):
        # Nobody else knows of the file, and a failure deletes it, so it needs neither locks nor a log.
        copy.execute("PRAGMA locking_mode = EXCLUSIVE")
        copy.execute("PRAGMA journal_mode = OFF").fetchall()
        original.connection().backup(copy)
        copy.execute("PRAGMA journal_mode = OFF").fetchall()  # the pages have brought WAL mode with them
        if (finding := _damage(copy)) is not None:
            raise AlsoLikedError(f"{source} is damaged ({finding}); use an earlier backup")
        yield copy
        copy.execute("VACUUM")  # leaves out whatever remains of deleted events


@contextmanager
def _reported_for_both(source: Path, target: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        raise StorageError(f"cannot copy {source} to {target}: {reason}") from error


def _damage(connection: sqlite3.Connection) -> str | None:
    finding = str(connection.execute("PRAGMA quick_check(1)").fetchall()[0][0])
    return None if finding == "ok" else finding.splitlines()[-1]


def _count(connection: sqlite3.Connection) -> int:
    return int(connection.execute("SELECT count(*) FROM events").fetchall()[0][0])


def _require_replaceable(backup: Path, database: Path) -> None:
    """Refuse to write over anything but a backup whose events `database` goes on from."""
    refusal = AlsoLikedError(f"{backup} is not a backup of events, and would be lost; write to another file")
    if not is_event_database(backup):
        raise refusal
    with open_for_reading(backup) as old, open_for_reading(database) as present:
        if old.rows("PRAGMA journal_mode") == [("wal",)]:  # as only a database that a server has used is
            raise refusal
        # Old events may be deleted once an export has them, but not the newest.
        deleted, erased = set(present.deleted_keys()), present.erasures()
        with closing(old.batches("SELECT key, user FROM events ORDER BY number DESC", size=100)) as batches:
            events = chain.from_iterable(batches)
            newest = next(
                (key for key, user in events if key not in deleted and user_digest(user) not in erased), None
            )
        if newest is not None and not present.rows("SELECT 1 FROM events WHERE key = ? LIMIT 1", [newest]):
            raise AlsoLikedError(
                f"{backup} holds events that {database} lacks, and they would be lost; if the database was "
                "deleted or replaced, stop the server and put them back with `alsoliked restore`, or else "
                "write to another file"
            )


def _is_sound_and_unused(path: Path) -> bool:
    """False for a damaged or empty database. Raises for one in use, and for a file of another kind."""
    refusal = AlsoLikedError(f"{path} is not an event database, and would be lost; move it away first")
    if path.stat().st_size and not is_database(path):
        raise refusal
    try:
        with closing(sqlite_files.connect(path)) as connection:
            connection.execute("PRAGMA busy_timeout = 200")
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # fails while anyone has it open
            connection.execute("BEGIN EXCLUSIVE")
            if (version := schema.format_of(connection)) is None:
                raise refusal
            return bool(version) and _damage(connection) is None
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
    log.warning(f"{path} was damaged, so only the backup's events are restored. Its remains are in {kept}.")


def _merge(present: EventReader, copy: sqlite3.Connection, *, with_events: bool) -> None:
    """Add the erasures of the present database to the copy and, if asked, the events that the copy lacks."""
    copy.execute("BEGIN")
    copy.execute(f"CREATE TEMP TABLE present AS SELECT {schema.COLUMNS} FROM events LIMIT 0")
    for rows in present.batches(f"SELECT {schema.COLUMNS} FROM events ORDER BY number"):
        copy.executemany(f"INSERT INTO present VALUES ({', '.join('?' * len(rows[0]))})", rows)
    copy.execute("DELETE FROM present WHERE key IN (SELECT key FROM events)")
    if with_events:
        if present.rows("SELECT id FROM about") != copy.execute("SELECT id FROM about").fetchall():
            copy.execute("UPDATE present SET old_number = NULL")  # it means nothing in another database
        copy.execute(f"INSERT OR IGNORE INTO events ({schema.COLUMNS}) SELECT * FROM present ORDER BY rowid")
    else:
        copy.execute("INSERT OR IGNORE INTO deleted_events SELECT key FROM present")
    copy.executemany("INSERT OR IGNORE INTO deleted_events VALUES (?)", zip(present.deleted_keys()))
    apply_erasures(copy, present.erasures())
    copy.execute("COMMIT")
