"""Where a served model comes from. The server watches and reads a model's file only through this."""

import os
import re
import shutil
import tempfile
from collections.abc import Hashable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from alsoliked.errors import AlsoLikedError
from alsoliked.model.model import Model, load_with_checksum
from alsoliked.ranking.filters import one_or_many

MAIN = "default"
"""The name of the main model, which answers every request that names no other."""

NamedPaths = Mapping[str, str | os.PathLike[str]] | str | Iterable[str]
"""Further models, as a mapping from their names to their files, or as texts of the form NAME=PATH."""

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
"""What a model or a placement may be called."""
NAME_RULE = "a name has up to 64 of A-Z, a-z, 0-9, _, . and -, and starts with a letter or digit"


@dataclass(frozen=True)
class ModelSource:
    """The file of one served model, which may be replaced at any time, and the name that it is served by."""

    name: str
    path: Path

    def signature(self) -> Hashable:
        """A value that changes whenever the file is replaced, written to or removed."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def saved_at(self) -> float | None:
        """When the file was last changed, or None if it has been moved. The file itself holds no date."""
        try:
            return self.path.stat().st_mtime
        except OSError:
            return None

    def load(self) -> "ModelVersion":
        """Read the model that the file now holds into memory."""
        return ModelVersion(self, *load_with_checksum(self.path, lenient=True))

    def copy(self) -> IO[bytes]:
        """A nameless copy of the file, in the temporary folder, for workers to share."""
        try:
            with self.path.open("rb") as original, ExitStack() as unless_copied:
                copy = unless_copied.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(original, copy, 1 << 20)
                copy.flush()
                unless_copied.pop_all()
        except OSError as error:
            self.load()  # which has the better message for a missing file or a folder
            raise AlsoLikedError(
                f"cannot copy {self.path} to {tempfile.gettempdir()} for the workers: {error.strerror}; "
                "make room there, or set TMPDIR to another folder"
            ) from error
        return copy

    def load_copy(self, descriptor: int) -> "ModelVersion":
        """Map the model into memory from a `copy`, given the `descriptor` under which that is open."""
        name = f"/dev/fd/{descriptor}"
        try:
            os.lseek(descriptor, 0, os.SEEK_SET)
            return ModelVersion(self, *load_with_checksum(name, mmap=True, lenient=True))
        except AlsoLikedError as error:
            raise AlsoLikedError(str(error).replace(name, str(self.path))) from None


class ModelVersion(NamedTuple):
    """The model that a source held at one moment, and the checksum of its file then."""

    source: ModelSource
    model: Model
    checksum: str


def checked_paths(models: NamedPaths) -> dict[str, Path]:
    """The file of each further model, by its name. Raises an error for a bad name or a missing file."""
    pairs = models.items() if isinstance(models, Mapping) else map(_name_and_path, one_or_many(models))
    paths: dict[str, Path] = {}
    for name, path in pairs:
        if not (isinstance(name, str) and NAME.fullmatch(name)):
            raise AlsoLikedError(f"{name!r} cannot be the name of a model: {NAME_RULE}")
        if name.lower() == MAIN:
            raise AlsoLikedError(f"the name {name!r} is kept for the main model; give {path} another")
        if name in paths:
            raise AlsoLikedError(f"two models are named {name!r}; give each a name of its own")
        paths[name] = Path(path).expanduser()
        try:
            paths[name].open("rb").close()
        except OSError as error:
            raise AlsoLikedError(
                f"cannot read {path}, the file of the model {name!r}: {error.strerror}; check its path"
            ) from error
    return paths


def _name_and_path(text: object) -> tuple[str, str]:
    name, _, path = str(text).partition("=")
    if not (name and path):
        raise AlsoLikedError(f"--model takes NAME=PATH, such as new=new.model, not {str(text)!r}")
    return name, path
