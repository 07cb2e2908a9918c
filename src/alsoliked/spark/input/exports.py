"""Which export each file of the input belongs to, so that what several exports share can count once."""

import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession, functions

from alsoliked.io.options import ReadOptions
from alsoliked.io.reading.copies import without_copies
from alsoliked.io.sources.parts import Parts, export_of
from alsoliked.io.sources.paths import File
from alsoliked.io.table import Request
from alsoliked.spark.input.chunks import input_number, shown_file
from alsoliked.spark.runtime.hadoop_fs import HadoopPath


class ListedFile(NamedTuple):
    """A file of the input, as its file system lists it."""

    uri: str
    size: int
    written_at: float

    @property
    def file(self) -> File:
        """This file for the ordinary rules about file names. It cannot be opened, as it may be remote."""
        return _named(self.uri)


@dataclass(frozen=True)
class Exports:
    """How the files of the input group into exports, each of which a shop's system wrote at one time.

    `Exports()` describes an input that is a single export.
    """

    numbers: dict[str, int] = field(default_factory=dict)
    """By URI, each file's export, where a greater number is newer."""
    copies: frozenset[str] = frozenset()
    """The URIs of the files to pass over, since an earlier one has the same content."""

    @classmethod
    def of(cls, files: Sequence[ListedFile], copies: frozenset[str] = frozenset()) -> "Exports":
        """The exports of `files`, which are in the order of the input, less the `copies` among them."""
        files, now = [each for each in files if each.uri not in copies], time.time()
        times: dict[Hashable, float] = {}
        for each in files:
            export = export_of(each.file)
            times[export] = max(times.get(export, 0.0), min(each.written_at, now))
        places = {export: place for place, export in enumerate(sorted(times, key=times.__getitem__))}
        return cls({each.uri: places[export_of(each.file)] for each in files if len(places) > 1}, copies)

    @property
    def are_several(self) -> bool:
        return bool(self.numbers)


def exports_behind(frame: DataFrame, paths: Sequence[HadoopPath], *, recursive: bool) -> Exports:
    """The exports that `frame` was read from: the files at `paths` and, if `recursive`, in any subfolder."""
    if len({export_of(_named(uri)) for uri in frame.inputFiles()}) == 1:  # which spares a job
        return Exports()
    files = _listed(frame.sparkSession, paths, recursive)
    return Exports.of(files, _copies(frame.sparkSession, files))


def _named(uri: str) -> File:
    return File(uri, Path(uri))


def _listed(spark: SparkSession, paths: Sequence[HadoopPath], recursive: bool) -> list[ListedFile]:
    """The files at `paths`, in the order of the input. Spark opens none, since no content is asked for."""
    files = spark.read.load([each.pattern for each in paths], "binaryFile", recursiveFileLookup=recursive)
    rows = files.select("_metadata.file_path", "length", functions.unix_millis("modificationTime")).collect()
    listed = {ListedFile(unquote(uri), size, milliseconds / 1000) for uri, size, milliseconds in rows}
    roots = [each.uri for each in paths]
    return sorted(listed, key=lambda each: (input_number(each.uri, roots), each.uri))


def _copies(spark: SparkSession, files: Sequence[ListedFile]) -> frozenset[str]:
    """The URIs of the copies among `files`. The driver fetches only files that are of one size."""
    uris_of_size = defaultdict(list)
    for each in files:
        if not each.file.is_part:
            uris_of_size[each.size].append(each.uri)
    copies: set[str] = set()
    for uris in (uris for uris in uris_of_size.values() if len(uris) > 1):
        with ExitStack() as stack:
            fetched = {
                File(shown_file(uri), stack.enter_context(HadoopPath.of(spark, uri).downloaded())): uri
                for uri in uris
            }
            kept = without_copies(Parts("the data", Request(ReadOptions()), list(fetched))).files
        copies.update(fetched[file] for file in fetched.keys() - kept)
    return frozenset(copies)
