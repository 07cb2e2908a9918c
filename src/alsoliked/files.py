"""Writing a file so that it is either whole or untouched."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from alsoliked.errors import AlsoLikedError

MODEL_MARK = b"\x89alsoliked\r\n"
DATABASE_MARK = b"SQLite format 3\0"
_DATA_SUFFIXES = ".csv .tsv .txt .dat .data .json .jsonl .parquet .xlsx .gz .zip .db .sqlite"


def is_model_file(path: str | os.PathLike[str]) -> bool:
    return _head(path).startswith(MODEL_MARK)


def is_spark_model(path: str | os.PathLike[str]) -> bool:
    return is_model_file(Path(path, "items.model")) and bool(_head(Path(path, "model.json")))


def require_replaceable(path: str | os.PathLike[str], *, by_model: bool) -> None:
    """A model never replaces data, lists never a model, and nothing a database: each is an easy slip."""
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
    file = Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises for an unknown ~name
    with suppress(OSError):
        if file.is_file():  # reading from a pipe would use it up
            with file.open("rb") as stream:
                return stream.read(len(DATABASE_MARK))
    return b""


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, is_model: bool = False) -> Iterator[BinaryIO]:
    """Yield a new file that replaces `path` only once the block has finished and the bytes are on disk."""
    require_replaceable(path, by_model=is_model)
    named = Path(path).expanduser()
    target = named.resolve()  # write through a link, not over it
    partial = target.parent / f".{target.name[:100]}.{secrets.token_hex(4)}.partial"
    try:
        if named.exists() and not named.is_file():
            # A device or a pipe cannot be replaced; a folder fails here, before any work is done.
            with named.open("wb") as stream:
                yield stream
            return
        with partial.open("xb") as stream:
            try:
                if target.exists():
                    shutil.copymode(target, partial)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
                stream.close()
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise AlsoLikedError(f"cannot write {path}: {error.strerror or error}") from error
