"""Telling what a file holds, and writing one so that it is either whole or untouched."""

import glob
import os
import re
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from alsoliked.errors import AlsoLikedError
from alsoliked.locks import release_and_delete, try_lock
from alsoliked.permissions import UNRESTRICTED, Permissions

MODEL_MARK = b"\x89alsoliked\r\n"
DATABASE_MARK = b"SQLite format 3\0"
_DATA_SUFFIXES = ".csv .tsv .txt .dat .data .json .jsonl .parquet .xlsx .gz .zip .db .sqlite"
_RENAME_ATTEMPTS = 50

_unfinished: set[Path] = set()


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Whether the file starts as a model does."""
    return _head(path).startswith(MODEL_MARK)


def previous_model(path: str | os.PathLike[str]) -> Path:
    """Where `retrain` keeps the model that it has replaced."""
    return Path(f"{Path(path).expanduser().resolve()}.previous")


def default_events(model: str | os.PathLike[str]) -> Path:
    """Where a server keeps the events of a model file, unless it is told another place."""
    return Path(f"{Path(model).expanduser()}.events.db")


def is_url(text: str) -> bool:
    """Whether this is an address such as s3://models/shop.model, and not a path."""
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+]+://", text))


def is_database(path: str | os.PathLike[str]) -> bool:
    """Whether this is a SQLite file. Ask first, since opening and closing one drops this process's locks."""
    return _head(path) == DATABASE_MARK


def beside_database(path: Path, suffix: str) -> Path:
    """Where SQLite keeps a database's `-wal`, `-shm` or `-journal` file."""
    return Path(os.path.realpath(path) + suffix)


def is_spark_model(path: str | os.PathLike[str]) -> bool:
    """Whether this is the folder of a model that was trained on Spark."""
    return is_model_file(Path(path, "items.model")) and bool(_head(Path(path, "model.json")))


def require_replaceable(path: str | os.PathLike[str], *, by_model: bool) -> None:
    """Refuse three easy slips: writing a model over data, lists over a model, or anything over a database."""
    head = _head(path)
    is_model = head.startswith(MODEL_MARK)
    if is_model and not by_model:
        raise AlsoLikedError(f"{path} holds a model, and would be lost; write to another file")
    is_named_as_data = Path(path).suffix.lower() in _DATA_SUFFIXES.split()
    if by_model and not is_model and head and (is_named_as_data or head == DATABASE_MARK):
        raise AlsoLikedError(
            f"{path} holds data, not a model, and would be lost; write to a file like my.model"
        )
    if head == DATABASE_MARK:
        raise AlsoLikedError(f"{path} holds a database, and would be lost; write to another file")


def _head(path: str | os.PathLike[str]) -> bytes:
    """The first bytes of a file, which show its type. Empty if it is not a regular file that can be read."""
    file = Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises for an unknown ~name
    with suppress(OSError):
        if file.is_file():  # reading from a pipe would use it up
            # Closing any descriptor of a file drops all of this process's SQLite locks on it.
            if beside_database(file, "-shm").exists():
                return DATABASE_MARK
            with file.open("rb") as stream:
                return stream.read(len(DATABASE_MARK))
    return b""


@contextmanager
def atomic_write(
    path: str | os.PathLike[str], permissions: Permissions = UNRESTRICTED, *, is_model: bool = False
) -> Iterator[BinaryIO]:
    """Yield a new file that replaces `path` only once the block has finished and the bytes are on disk.

    Args:
        path: The file to write. It may be a device or a pipe, which is written to directly.
        permissions: Those of the data that the file is made from.
        is_model: Whether a model is being written. See `require_replaceable`.
    """
    require_replaceable(path, by_model=is_model)
    named = Path(path).expanduser()
    try:
        # A folder fails here, before any work is done.
        is_special = named.exists() and not named.is_file()
        with named.open("wb") if is_special else replacement(named, permissions) as stream:
            yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise AlsoLikedError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def replacement(path: Path, permissions: Permissions, like: Path | None = None) -> Iterator[BinaryIO]:
    """As `atomic_write`, but it replaces any kind of file without a check, and lets `OSError` through.

    The bytes go to a hidden `.partial` file, whose path is the stream's `name`. The new file takes
    the owner and permissions of the one that it replaces, or else of `like`.
    """
    target = path.resolve()  # write through a link, not over it
    _delete_abandoned_files(target)
    partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")
    replaced = next((file.stat() for file in (target, like) if file and file.exists()), None)
    _unfinished.add(partial)
    try:
        with open(partial, "wb", opener=lambda *_: permissions.create(partial, replaced)) as stream:
            if sys.platform != "win32":  # where an open file cannot be deleted anyway
                with suppress(OSError):  # a file system without locks
                    try_lock(stream.fileno())
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if sys.platform == "win32":
                stream.close()
            _rename(partial, target)
    finally:
        partial.unlink(missing_ok=True)
        _unfinished.discard(partial)


def delete_unfinished_files() -> None:
    """Delete the `.partial` files that this process is writing. Call it before exiting abruptly."""
    for partial in list(_unfinished):
        with suppress(OSError):
            partial.unlink()


def _delete_abandoned_files(target: Path) -> None:
    """Delete the `.partial` files of `target` that killed processes left. A live writer locks its own."""
    for partial in target.parent.glob(f".{glob.escape(target.name[:100])}.{'[0-9a-f]' * 8}.partial"):
        with suppress(OSError):
            if partial.stat().st_size:  # an empty one may be about to be locked
                descriptor = os.open(partial, os.O_RDONLY)
                if try_lock(descriptor):
                    release_and_delete(descriptor, partial)
                else:
                    os.close(descriptor)


def _rename(source: Path, target: Path) -> None:
    """Replace `target` so that the change outlasts a power cut."""
    if sys.platform == "win32":
        # Windows refuses while anyone has the file open, as a server or a virus scanner does for a moment.
        for _ in range(_RENAME_ATTEMPTS):
            with suppress(PermissionError):
                source.replace(target)
                return
            time.sleep(0.1)
    source.replace(target)
    with suppress(OSError):  # not every system can sync a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
