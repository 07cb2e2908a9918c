"""Files and folders on any file system that Spark can reach, through Hadoop's API."""

import os
import re
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from alsoliked.errors import AlsoLikedError
from alsoliked.spark.failures import SPARK_ERRORS

Location = str | os.PathLike[str]

_ENTRIES = {
    "model": re.compile(r"model\.json|items\.model|users"),
    "lists": re.compile(r"part-\d+-[0-9a-f-]{36}.*\.parquet|_SUCCESS|_(started|committed)_\d+"),
}
"""What each kind of folder that we write holds, besides the empty file that marks it."""


@dataclass(frozen=True)
class HadoopPath:
    name: str
    """As the user wrote it."""
    path: Any
    system: Any
    jvm: Any
    conf: Any

    @classmethod
    def of(cls, spark: SparkSession, location: Location) -> "HadoopPath":
        name, jvm = os.fspath(location), spark._jvm
        if not name.strip():
            raise AlsoLikedError("a path is empty; name a file or folder")
        conf = spark._jsparkSession.sessionState().newHadoopConf()
        make = getattr(jvm, "org.apache.hadoop.fs.Path")
        path = make(name)
        system = path.getFileSystem(conf)
        if system.getUri().getScheme() == "file":
            # Python's working folder may not be the JVM's; and a link is written through, not over.
            path = make(os.path.realpath(os.path.expanduser(path.toUri().getPath())))  # noqa: PTH111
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
        """A new hidden name in the same folder, to which this one can be renamed."""
        name = f".{self.path.getName()[:100]}.{secrets.token_hex(4)}.{ending}"
        path = self._child(self.path.getParent(), name)
        return self._at(path.toString(), path)

    @property
    def uri(self) -> str:
        return str(self.path.toString())

    @property
    def pattern(self) -> str:
        """For Spark's readers, which take every path for a glob."""
        return re.sub(r"([*?\[\]{}\\])", r"\\\1", self.uri)

    @property
    def is_local(self) -> bool:
        return self.uri.startswith("file:")

    def exists(self) -> bool:
        return bool(self.system.exists(self.path))

    def is_folder(self) -> bool:
        return bool(self.system.isDirectory(self.path))

    def holds(self, other: "HadoopPath") -> bool:
        return f"{other.uri}/".startswith(f"{self.uri.rstrip('/')}/")

    def entries(self) -> dict[str, int]:
        """A folder's names and sizes."""
        return {each.getPath().getName(): each.getLen() for each in self.system.listStatus(self.path)}

    def matches(self) -> list["HadoopPath"]:
        """This place if it exists, else what it stands for as a glob."""
        if self.exists():
            return [self]
        found = [each.getPath() for each in self.system.globStatus(self.path) or ()]
        return [self._at(path.toString(), path) for path in found]

    def head(self, size: int) -> bytes:
        """A file's first bytes, unpacked as Spark would unpack them."""
        codecs = getattr(self.jvm, "org.apache.hadoop.io.compress.CompressionCodecFactory")(self.conf)
        stream = self.system.open(self.path)
        try:
            if codec := codecs.getCodec(self.path):
                stream = codec.createInputStream(stream)
            return bytes(stream.readNBytes(size))
        finally:
            stream.close()

    def write(self, content: bytes) -> None:
        stream = self.system.create(self.path)
        try:
            stream.write(content)
        finally:
            stream.close()

    def delete(self) -> None:
        self.system.delete(self.path, True)

    def rename(self, to: "HadoopPath") -> None:
        # Hadoop would move it into a folder that exists, and reports a failure only by its result.
        if to.exists() or not self.system.rename(self.path, to.path):
            raise AlsoLikedError(f"cannot rename {self.name} to {to.name}; check the permissions")

    @contextmanager
    def downloaded(self) -> Iterator[Path]:
        if self.is_local:
            yield Path(self.path.toUri().getPath())
            return
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "copy")
            self.system.copyToLocalFile(False, self.path, self._child("file:/", str(copy)), True)
            yield copy

    @contextmanager
    def uploaded(self) -> Iterator[Path]:
        """A local path to write, which becomes this file."""
        if self.is_local:
            yield Path(self.path.toUri().getPath())
            return
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "copy")
            yield copy
            self.system.copyFromLocalFile(self._child("file:/", str(copy)), self.path)


def _mark(kind: str) -> str:
    return f"_ALSOLIKED_{kind.upper()}"


def check_replaceable(target: HadoopPath, kind: str, inputs: Iterable[HadoopPath]) -> None:
    """Refuse an output folder whose replacement would lose anything but our own earlier output."""
    for source in inputs:
        if target.holds(source):
            raise AlsoLikedError(f"{target.name} holds an input of this job; write to another folder")
        if source.holds(target):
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
    """Yield a new folder, which takes the place of `target` only once the block has finished."""
    check_replaceable(target, kind, inputs)
    partial, earlier = target.beside("partial"), target.beside("earlier")
    try:
        yield partial
        if partial.is_local:  # other tools take a folder's checksum files for data
            for name in partial.entries():
                if name.endswith(".crc"):
                    (partial / name).delete()
        (partial / _mark(kind)).write(b"")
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
