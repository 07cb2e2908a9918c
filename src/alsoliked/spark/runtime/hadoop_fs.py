"""Files and folders on any file system that Spark can reach, through Hadoop's API."""

import os
import re
import secrets
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

from pyspark.sql import SparkSession

from alsoliked.errors import AlsoLikedError
from alsoliked.permissions import PRIVATE, UNRESTRICTED, Permissions
from alsoliked.spark.runtime.failures import SPARK_ERRORS

Location = str | os.PathLike[str]

_ENTRIES = {
    "model": re.compile(r"model\.json|items\.model|users"),
    "lists": re.compile(r"part-\d+-.*[0-9a-f-]{36}.*\.parquet|_SUCCESS|_(started|committed)_\w+"),
}
"""What each kind of output folder holds, besides the empty file that marks it.

A part's name has its job's UUID. Databricks puts `tid-` and a number before that, and adds commit files.
"""


@dataclass(frozen=True)
class HadoopPath:
    """A path and its file system, as objects in the JVM."""

    name: str
    """As the user wrote it."""
    path: Any
    system: Any
    jvm: Any
    conf: Any

    @classmethod
    def of(cls, spark: SparkSession, location: Location) -> "HadoopPath":
        """The absolute path of `location`, under the Hadoop settings of `spark`."""
        name, jvm = os.fspath(location), spark._jvm
        if not name.strip():
            raise AlsoLikedError("a path is empty; name a file or folder")
        conf = spark._jsparkSession.sessionState().newHadoopConf()
        make = getattr(jvm, "org.apache.hadoop.fs.Path")
        path = make(name)
        system = path.getFileSystem(conf)
        if system.getUri().getScheme() == "file":
            # Python's working folder may not be the JVM's; and a link is written through, not over.
            path = make(os.path.realpath(os.path.expanduser(_native(path))))  # noqa: PTH111
            with suppress(*SPARK_ERRORS):
                system = system.getRawFileSystem()  # which leaves no checksum files about
        return cls(name, system.makeQualified(path), system, jvm, conf)

    def _at(self, name: str, path: Any) -> "HadoopPath":
        return replace(self, name=name, path=path)

    def _child(self, parent: Any, name: str) -> Any:
        return getattr(self.jvm, "org.apache.hadoop.fs.Path")(parent, name)

    def __truediv__(self, name: str) -> "HadoopPath":
        return self._at(f"{self.name.rstrip('/')}/{name}", self._child(self.path, name))

    def beside(self, ending: str) -> "HadoopPath":
        """A new hidden name with this `ending`, in the same folder, to which this one can be renamed."""
        name = f".{self.path.getName()[:100]}.{secrets.token_hex(4)}.{ending}"
        path = self._child(self.path.getParent(), name)
        return self._at(path.toString(), path)

    @property
    def uri(self) -> str:
        return str(self.path.toString())

    @property
    def pattern(self) -> str:
        """The URI with its wildcards escaped, since Spark's readers take every path for a glob."""
        return re.sub(r"([*?\[\]{}\\])", r"\\\1", self.uri)

    @property
    def is_local(self) -> bool:
        return self.uri.startswith("file:")

    def exists(self) -> bool:
        return bool(self.system.exists(self.path))

    def is_folder(self) -> bool:
        return bool(self.system.isDirectory(self.path))

    def contains(self, other: "HadoopPath") -> bool:
        """Whether `other` is this path, or lies inside it."""
        return f"{other.uri}/".startswith(f"{self.uri.rstrip('/')}/")

    def entries(self) -> dict[str, int]:
        """A folder's names and sizes."""
        return {each.getPath().getName(): each.getLen() for each in self.system.listStatus(self.path)}

    def matches(self) -> list["HadoopPath"]:
        """This path if it exists, else the paths that it matches as a glob."""
        if self.exists():
            return [self]
        found = [each.getPath() for each in self.system.globStatus(self.path) or ()]
        return [self._at(path.toString(), path) for path in found]

    def permissions(self) -> Permissions:
        """Who may read this path and, if it is a folder, the entries in it."""
        if not self.exists():
            return UNRESTRICTED
        if self.is_local:
            path = Path(_native(self.path))
            return Permissions.of(path, *(path.iterdir() if path.is_dir() else ()))
        is_public = self.system.getFileStatus(self.path).getPermission().toShort() & stat.S_IROTH
        return UNRESTRICTED if is_public else PRIVATE

    def restrict(self, allowed: Permissions) -> None:
        """Make this a folder, unless it is one, whose contents are no more readable than is `allowed`."""
        if allowed.for_others:
            return
        self.make_folder()
        if self.is_local:
            folder = Path(_native(self.path))
            for path in (folder, *folder.rglob("*")):
                allowed.restrict(path)
        else:
            self.make_private()

    def make_folder(self) -> None:
        """Create this folder and its parents, unless they exist."""
        self.system.mkdirs(self.path)

    def make_private(self) -> None:
        """Let only its owner open this folder."""
        owner_only = getattr(self.jvm, "org.apache.hadoop.fs.permission.FsPermission")("700")
        self.system.setPermission(self.path, owner_only)

    def delete_on_exit(self) -> None:
        """Have Spark's JVM delete this path when it exits."""
        self.path.getFileSystem(self.conf).deleteOnExit(self.path)

    def head(self, size: int) -> bytes:
        """The file's first `size` bytes, decompressed as Spark would decompress them."""
        codecs = getattr(self.jvm, "org.apache.hadoop.io.compress.CompressionCodecFactory")(self.conf)
        stream = self.system.open(self.path)
        try:
            if codec := codecs.getCodec(self.path):
                stream = codec.createInputStream(stream)
            return bytes(stream.readNBytes(size))
        finally:
            stream.close()

    def write(self, content: bytes) -> None:
        """Make this a file with this `content`."""
        stream = self.system.create(self.path)
        try:
            stream.write(content)
        finally:
            stream.close()

    def delete(self) -> None:
        self.system.delete(self.path, True)

    def rename(self, to: "HadoopPath") -> None:
        """Move this file or folder `to` a path that does not exist."""
        # Hadoop would move it into a folder that exists, and reports a failure only by its result.
        if to.exists() or not self.system.rename(self.path, to.path):
            raise AlsoLikedError(f"cannot rename {self.name} to {to.name}; check the permissions")

    @contextmanager
    def downloaded(self) -> Iterator[Path]:
        """Yield the local path of this file, or of a temporary copy of it."""
        if self.is_local:
            yield Path(_native(self.path))
            return
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "copy")
            self.system.copyToLocalFile(False, self.path, self._child("file:/", file_uri(copy)), True)
            yield copy

    @contextmanager
    def uploaded(self) -> Iterator[Path]:
        """A local path to write, which becomes this file."""
        if self.is_local:
            yield Path(_native(self.path))
            return
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "copy")
            yield copy
            self.system.copyFromLocalFile(self._child("file:/", file_uri(copy)), self.path)


def file_uri(path: PurePath) -> str:
    """A local `path` as Hadoop writes it. Unlike a real URI, nothing in it is percent-encoded."""
    text = path.as_posix()
    return f"file:{text}" if text.startswith("/") else f"file:/{text}"


def local_path(uri: str, windows: bool = os.name == "nt") -> str:
    """The reverse of `file_uri`. Hadoop writes `C:/data` as `/C:/data`, which `windows` does not take."""
    path = re.sub(r"^(file:)?(//(?=/))?", "", uri)
    return re.sub(r"^/(?=[A-Za-z]:)", "", path) if windows else path


def _native(hadoop_path: Any) -> str:
    uri = hadoop_path.toUri()
    server = uri.getAuthority() if os.name == "nt" else None  # of a network share
    return local_path(f"file:{f'//{server}' if server else ''}{uri.getPath()}")


def _mark(kind: str) -> str:
    """The name of the empty file that marks a folder as output of this `kind`, which may be replaced."""
    return f"_ALSOLIKED_{kind.upper()}"


def check_replaceable(target: HadoopPath, kind: str, inputs: Iterable[HadoopPath]) -> None:
    """Refuse a `target` that overlaps the `inputs`, or holds anything but earlier output of this `kind`."""
    for source in inputs:
        if target.contains(source):
            raise AlsoLikedError(f"{target.name} holds an input of this job; write to another folder")
        if source.contains(target):
            raise AlsoLikedError(f"{target.name} is inside the input {source.name}; write to another folder")
    if not target.exists():
        return
    if not target.is_folder():
        raise AlsoLikedError(f"{target.name} is a file, and Spark writes a folder; choose another name")
    names = [name for name in target.entries() if not re.fullmatch(r"\..*\.crc|\.DS_Store", name)]
    if names and _mark(kind) not in names:
        raise AlsoLikedError(
            f"{target.name} is not a {kind} folder of alsoliked, and would be lost; choose another name"
        )
    if others := [name for name in names if name != _mark(kind) and not _ENTRIES[kind].fullmatch(name)]:
        raise AlsoLikedError(
            f"{target.name} also holds {others[0]!r}, which would be lost; move it, or choose another name"
        )


@contextmanager
def replacing(target: HadoopPath, kind: str, inputs: Iterable[HadoopPath]) -> Iterator[HadoopPath]:
    """Yield a new folder that replaces `target` once the block has finished. See `check_replaceable`.

    It is no more readable than the `inputs`, or than the folder that it replaces.
    """
    inputs, allowed = list(inputs), target.permissions()
    check_replaceable(target, kind, inputs)
    for source in inputs:
        allowed &= source.permissions()
    partial, earlier = target.beside("partial"), target.beside("earlier")
    try:
        partial.restrict(allowed)
        yield partial
        if partial.is_local:  # other tools take a folder's checksum files for data
            for name in partial.entries():
                if name.endswith(".crc"):
                    (partial / name).delete()
        (partial / _mark(kind)).write(b"")
        partial.restrict(allowed)
        check_replaceable(target, kind, ())  # the job may have taken hours
        try:
            if target.exists():
                target.rename(earlier)
            partial.rename(target)
        except BaseException:
            if earlier.exists() and not target.exists():
                earlier.rename(target)
            raise
        earlier.delete()
    finally:
        with suppress(*SPARK_ERRORS):
            partial.delete()
