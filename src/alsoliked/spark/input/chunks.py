"""The input as chunks of consecutive rows, each of which knows its position in the whole input."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame

from alsoliked.io.table import Batch
from alsoliked.spark.runtime.dataframes import frame_of_batches
from alsoliked.spark.runtime.hadoop_fs import local_path
from alsoliked.spark.runtime.tasks import task_number

CHUNK_ROWS = 250_000  # rows converted at once


class ChunkOrder(NamedTuple):
    """Where a chunk stands in the input, whichever task reads it."""

    input_number: int
    """Which of the paths that were given holds its file."""
    file: str
    offset: int
    task: int
    number: int


class Chunk(NamedTuple):
    """Consecutive rows of one file, split into cells but not yet converted."""

    order: ChunkOrder
    length: int
    """Its number of lines in a text file, and of rows otherwise."""
    batches: list[Batch]
    """With lines that count from 1 within the chunk."""


class ChunkedInput(NamedTuple):
    """The input as Spark reads it, and the function that cuts each task's share into chunks."""

    frame: DataFrame
    of: Callable[[Iterator[Any]], Iterator[Chunk]]
    """Makes the chunks of a task's Arrow batches."""

    def blobs(self, work: Callable[[Iterator[Chunk]], Iterable[tuple[int, Any]]]) -> DataFrame:
        """Run `work` on each task's chunks, and pickle the (kind, value) pairs that it yields as blobs."""
        chunks_of = self.of
        return frame_of_batches(
            self.frame,
            lambda batches: ((kind, pickle.dumps(value, 5)) for kind, value in work(chunks_of(batches))),
        )


def chunks_of_rows(frame: DataFrame, columns: Sequence[str], roots: list[str]) -> ChunkedInput:
    """The chunks of a `frame` that begins with these `columns`, and was read from the paths `roots`."""

    def chunks(batches: Iterator[Any]) -> Iterator[Chunk]:
        for order, rows in in_chunks(batches, roots, lambda _: True):
            named = [pl.Series(name, _in_utc(rows.column(at))) for at, name in enumerate(columns)]
            yield Chunk(order, len(rows), [Batch(pl.DataFrame(named), 1, 1.0)])

    return ChunkedInput(frame, chunks)


def _in_utc(column: Any) -> Any:
    """Spark labels timestamps with the session's time zone, and Polars knows no zone like GMT+08:00."""
    has_zone = pa.types.is_timestamp(column.type) and column.type.tz is not None
    return column.cast(pa.timestamp(column.type.unit, "UTC")) if has_zone else column


def in_chunks(
    batches: Iterator[Any], roots: list[str], may_end: Callable[[Any], bool]
) -> Iterator[tuple[ChunkOrder, Any]]:
    """Arrow tables of consecutive rows, each from one file.

    Args:
        batches: A task's Arrow batches.
        roots: The paths that the user named, in order.
        may_end: Whether a chunk may end after these rows.
    """
    for (file, offset), pieces in groupby(_pieces(batches), lambda piece: piece[0]):
        order, held, size = ChunkOrder(input_number(file, roots), file, offset, task_number(), 0), [], 0
        for _, piece in pieces:
            held.append(piece)
            size += len(piece)
            if size >= CHUNK_ROWS and (
                may_end(rows := pa.Table.from_batches(held)) or size >= 2 * CHUNK_ROWS
            ):
                yield order, rows
                order, held, size = order._replace(number=order.number + 1), [], 0
        if held:
            yield order, pa.Table.from_batches(held)


def input_number(file: str, roots: list[str]) -> int:
    """Which of the `roots`, the paths that the user named, is the first to hold `file`."""
    return next((at for at, root in enumerate(roots) if _bare(file).startswith(_bare(root))), 0)


def _bare(uri: str) -> str:
    return uri.replace(":///", ":/").rstrip("/") + "/"


def _pieces(batches: Iterator[Any]) -> Iterator[tuple[tuple[str, int], Any]]:
    """Split `batches` where the file or the offset changes, and yield ((file, offset), rows)."""
    for batch in filter(len, batches):
        if "file" not in batch.schema.names:
            yield ("", 0), batch
            continue
        files, offsets, start = batch["file"], batch["offset"], 0
        rows, lengths = batch.drop_columns(["file", "offset"]), [len(batch)]
        if files[0] != files[-1] or offsets[0] != offsets[-1]:
            origins = pl.DataFrame({"file": files, "offset": offsets})
            lengths = origins.group_by("file", "offset", maintain_order=True).len()["len"].to_list()
        for length in lengths:
            yield (unquote(files[start].as_py()), offsets[start].as_py()), rows.slice(start, length)
            start += length


def shown_file(uri: str) -> str:
    """`uri` as a message shows it: a local file by its plain path."""
    return local_path(uri) if uri.startswith("file:") else uri
