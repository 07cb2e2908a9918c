"""Any SQLite file: opening it, reading it without changing it or its folder, copying it and checking it."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from alsoliked.files import beside_database

BUSY_TIMEOUT = 5.0
"""Seconds that a connection waits for another's lock."""


def connect(path: Path, options: str = "mode=rw") -> sqlite3.Connection:
    """A connection to a file that exists, in which transactions are begun by hand.

    Args:
        path: The database.
        options: The query of SQLite's `file:` address.
    """
    # The whole path is quoted, because SQLite would take the server of a Windows UNC path for a host.
    address = f"file:{quote(os.fsencode(path.absolute()), safe='')}?{options}"
    return sqlite3.connect(
        address, timeout=BUSY_TIMEOUT, uri=True, isolation_level=None, check_same_thread=False
    )


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection that sees every committed row, leaves no file behind, and works in a read-only folder.

    In WAL mode, SQLite needs a `-wal` and a `-shm` file beside the database even to read it.
    """
    log, index = beside_database(path, "-wal"), beside_database(path, "-shm")
    is_writable = os.access(path, os.W_OK) and os.access(log.parent, os.W_OK)
    with ExitStack() as stack:
        if not log.exists():
            # Only a connection that may write deletes the two files again when it closes.
            options = "mode=rw" if is_writable else "immutable=1"
        elif index.exists():
            options = "mode=ro"
        else:  # a copy of a database in use, whose index has to be made anew
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="alsoliked-")))
            shutil.copyfile(log, folder / "copy-wal")
            path, options = Path(shutil.copyfile(path, folder / "copy")), "mode=rw"
        written_at = path.stat().st_mtime_ns
        connection = stack.enter_context(closing(connect(path, options)))
        connection.execute("PRAGMA query_only = ON")
        yield connection
        if options == "immutable=1" and path.stat().st_mtime_ns != written_at:  # it was read without locks
            raise sqlite3.OperationalError("it changed while it was being read; try again")


def connect_alone(path: Path) -> sqlite3.Connection:
    """A connection that keeps everyone else out. It fails with SQLITE_BUSY while anyone has the file open."""
    with ExitStack() as on_failure:
        connection = on_failure.enter_context(closing(connect(path)))
        for statement in ("PRAGMA busy_timeout = 200", "PRAGMA locking_mode = EXCLUSIVE", "BEGIN EXCLUSIVE"):
            connection.execute(statement)
        on_failure.pop_all()
    return connection


@contextmanager
def copied(original: sqlite3.Connection, path: Path) -> Iterator[sqlite3.Connection]:
    """Copy a database into an empty file, which nobody else may know of, and which a failure leaves useless.

    The block may change the copy. Afterwards it is one compact file, with no remains of deleted rows.
    """
    with closing(connect(path, f"vfs={'win32-none' if os.name == 'nt' else 'unix-none'}")) as copy:
        copy.execute("PRAGMA locking_mode = EXCLUSIVE")
        copy.execute("PRAGMA journal_mode = OFF").fetchall()
        original.backup(copy)
        copy.execute("PRAGMA journal_mode = OFF").fetchall()  # the pages have brought WAL mode with them
        yield copy
        copy.execute("VACUUM")


def damage(connection: sqlite3.Connection) -> str | None:
    """What a quick check finds wrong with a database, or None."""
    finding = str(connection.execute("PRAGMA quick_check(1)").fetchall()[0][0])
    return None if finding == "ok" else finding.splitlines()[-1]
