"""Where a served model comes from. The server watches and reads a model's file only through this."""

import os
import re
import shutil
import tempfile
from collections.abc import Hashable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from alsoliked.errors import AlsoLikedError
from alsoliked.files import default_events, is_url
from alsoliked.model.model import Model, load_with_checksum
from alsoliked.ranking.filters import one_or_many
from alsoliked.server.models.remote_file import RemoteFile

MAIN = "default"
"""The name of the main model, which answers every request that names no other."""

ModelLocation = Path | RemoteFile
"""Where a model's file is."""

NamedPaths = Mapping[str, str | os.PathLike[str]] | str | Iterable[str]
"""Further models, as a mapping from their names to their paths or URLs, or as texts of the form NAME=PATH."""

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
"""What a model or a placement may be called."""
NAME_RULE = "a name has up to 64 of A-Z, a-z, 0-9, _, . and -, and starts with a letter or digit"


@dataclass(frozen=True)
class ModelSource:
    """The file of one served model, which may be replaced at any time, and the name that it is served by.

    No method but `watched` waits for an object store.
    """

    name: str
    location: ModelLocation

    @property
    def path(self) -> Path | None:
        """The file, unless it is at a URL."""
        return self.location if isinstance(self.location, Path) else None

    @property
    def outage(self) -> str | None:
        """Why a file at a URL cannot be checked for a new version at present. None if it can."""
        return self.location.outage if isinstance(self.location, RemoteFile) else None

    def watched(self) -> AbstractContextManager[None]:
        """A block in which the file can be read. One that is at a URL is downloaded, and kept up to date."""
        return self.location.watched() if isinstance(self.location, RemoteFile) else nullcontext()

    def signature(self) -> Hashable:
        """A value that changes whenever the file is replaced or written to, or a local one is removed."""
        if isinstance(self.location, RemoteFile):
            return self.location.version
        try:
            status = self.location.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def saved_at(self) -> float | None:
        """When the file was last changed, or None if it has been moved. The file itself holds no date."""
        if isinstance(self.location, RemoteFile):
            return self.location.modified_at
        try:
            return self.location.stat().st_mtime
        except OSError:
            return None

    def load(self) -> "ModelVersion":
        """Read the model that the file now holds into memory."""
        if isinstance(self.location, Path):
            return self._load(self.location)
        with self.location.open() as download, tempfile.TemporaryDirectory() as folder:
            with Path(folder, "model").open("wb") as named:  # Windows cannot open a file that has no name
                shutil.copyfileobj(download, named, 1 << 20)
            return self._load(Path(named.name))

    def copy(self) -> IO[bytes]:
        """A nameless copy of the file, in the temporary folder, for workers to share."""
        if isinstance(self.location, RemoteFile):
            return self.location.open()
        try:
            with self.location.open("rb") as original, ExitStack() as unless_copied:
                copy = unless_copied.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(original, copy, 1 << 20)
                copy.flush()
                unless_copied.pop_all()
        except OSError as error:
            self.load()  # which has the better message for a missing file or a folder
            raise AlsoLikedError(
                f"cannot copy {self.location} to {tempfile.gettempdir()} for the workers: {error.strerror}; "
                "make room there, or set TMPDIR to another folder"
            ) from error
        return copy

    def load_copy(self, descriptor: int) -> "ModelVersion":
        """Map the model into memory from a `copy`, given the `descriptor` under which that is open."""
        os.lseek(descriptor, 0, os.SEEK_SET)
        return self._load(Path(f"/dev/fd/{descriptor}"), mmap=True)

    def _load(self, file: Path, mmap: bool = False) -> "ModelVersion":
        """Load `file`, which may be a copy. An error names the original."""
        try:
            return ModelVersion(self, *load_with_checksum(file, mmap=mmap, lenient=True))
        except AlsoLikedError as error:
            error.args = (error.template.replace(str(file), str(self.location)),)
            raise


class ModelVersion(NamedTuple):
    """The model that a source held at one moment, and the checksum of its file then."""

    source: ModelSource
    model: Model
    checksum: str


def model_location(model: str | os.PathLike[str]) -> ModelLocation:
    """Where the model is that the user has given as a path or a URL."""
    return RemoteFile(model) if isinstance(model, str) and is_url(model) else Path(model).expanduser()


def usual_events(location: ModelLocation) -> Path:
    """The default event database. That of a URL is in the current folder, and is named after the URL."""
    if isinstance(location, Path):
        return default_events(location)
    return default_events(re.sub(r"[^\w.]+", "-", str(location).partition("://")[2]))


def checked_paths(models: NamedPaths) -> dict[str, ModelLocation]:
    """The file of each further model, by its name. Raises an error for a bad name or a missing local file."""
    pairs = models.items() if isinstance(models, Mapping) else map(_name_and_path, one_or_many(models))
    locations: dict[str, ModelLocation] = {}
    for name, path in pairs:
        location = model_location(path)
        if not (isinstance(name, str) and NAME.fullmatch(name)):
            raise AlsoLikedError(f"{name!r} cannot be the name of a model: {NAME_RULE}")
        if name.lower() == MAIN:
            raise AlsoLikedError(f"the name {name!r} is kept for the main model; give {location} another")
        if name in locations:
            raise AlsoLikedError(f"two models are named {name!r}; give each a name of its own")
        locations[name] = location
        try:
            if isinstance(location, Path):
                location.open("rb").close()
        except OSError as error:
            raise AlsoLikedError(
                f"cannot read {path}, the file of the model {name!r}: {error.strerror}; check its path"
            ) from error
    return locations


def _name_and_path(text: object) -> tuple[str, str]:
    name, _, path = str(text).partition("=")
    if not (name and path) or is_url(name):
        shown = str(text).partition("?")[0]  # the query of a URL may be a secret
        raise AlsoLikedError(f"--model takes NAME=PATH, such as new=new.model, not {shown!r}")
    return name, path
