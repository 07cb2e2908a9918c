"""The input in runs of neighbouring rows, each of which knows where it stands in the whole."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame

from alsoliked.io.table import (
    Batch,
)
from alsoliked.spark.dataframes import frame_of_batches
from alsoliked.spark.tasks import task_number

CHUNK_ROWS = 250_000  # rows converted at once


class ChunkOrder(NamedTuple):
    """Where a run of rows stands in the input, whichever task reads it."""

    input_number: int
    """Which of the paths that were given holds its file."""
    file: str
    offset: int
    task: int
    number: int


class Chunk(NamedTuple):
    order: ChunkOrder
    length: int
    """In lines, or rows."""
    batches: list[Batch]
    """With lines that count from 1 within the run."""


class ChunkedInput(NamedTuple):
    frame: DataFrame
    of: Callable[[Iterator[Any]], Iterator[Chunk]]
    """From a task's Arrow batches."""

    def blobs(self, work: Callable[[Iterator[Chunk]], Iterable[tuple[int, Any]]]) -> DataFrame:
        """The values, each with its kind, that `work` makes of a task's runs."""
        chunks_of = self.of
        return frame_of_batches(
            self.frame,
            lambda batches: ((kind, pickle.dumps(value, 5)) for kind, value in work(chunks_of(batches))),
        )


def chunks_of_rows(frame: DataFrame, columns: Sequence[str], roots: list[str]) -> ChunkedInput:
    """From a frame whose first columns are these."""

    def chunks(batches: Iterator[Any]) -> Iterator[Chunk]:
        for order, rows in in_chunks(batches, roots, lambda _: True):
            input_number = pl.DataFrame([pl.Series(name, rows.column(at)) for at, name in enumerate(columns)])
            yield Chunk(order, len(rows), [Batch(input_number, 1, 1.0)])

    return ChunkedInput(frame, chunks)


def in_chunks(
    batches: Iterator[Any], roots: list[str], may_end: Callable[[Any], bool]
) -> Iterator[tuple[ChunkOrder, Any]]:
    """Arrow tables of neighbouring rows from one file."""
    for (file, offset), pieces in groupby(_pieces(batches), lambda piece: piece[0]):
        holders = (at for at, root in enumerate(roots) if _bare(file).startswith(_bare(root)))
        order, held, size = ChunkOrder(next(holders, 0), file, offset, task_number(), 0), [], 0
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


def _bare(uri: str) -> str:
    return uri.replace(":///", ":/").rstrip("/") + "/"


def _pieces(batches: Iterator[Any]) -> Iterator[tuple[tuple[str, int], Any]]:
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
    return "/" + uri.removeprefix("file:").lstrip("/") if uri.startswith("file:") else uri
