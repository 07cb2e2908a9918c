"""Writing a file so that it is either whole or untouched."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from alsoliked.errors import AlsoLikedError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a new file that replaces `path` only once the block has finished and the bytes are on disk."""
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
