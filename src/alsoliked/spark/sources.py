"""A Spark DataFrame, or CSV and Parquet files, as the raw batches that the ordinary readers convert."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql import types as sql

from alsoliked.data.reading.delimited import open_delimited
from alsoliked.data.reading.formats import opener_of
from alsoliked.data.reading.options import ReadOptions, flag
from alsoliked.data.reading.sources import File
from alsoliked.data.reading.table import (
    SAMPLE_ROWS,
    Batch,
    Request,
    Table,
    Types,
    frame_table,
    labels,
    listed,
)
from alsoliked.errors import AlsoLikedError
from alsoliked.spark.cells import Cells
from alsoliked.spark.cluster import Cluster
from alsoliked.spark.places import Place
from alsoliked.spark.starting import session
from alsoliked.spark.tasks import task_number

_RUN = 250_000  # rows converted at once
_HEAD = 1 << 20  # bytes of the first file, from which its format is told


class Order(NamedTuple):
    """Where a run of rows stands in the input, whichever task reads it."""

    named: int
    """Which of the paths that were given holds its file."""
    file: str
    offset: int
    task: int
    run: int


class Run(NamedTuple):
    order: Order
    length: int
    """In lines, or rows."""
    batches: list[Batch]
    """With lines that count from 1 within the run."""


@dataclass(frozen=True)
class Source:
    table: Table
    """Its name, its columns and a sample."""
    runs: Callable[[Sequence[str], Types], Cells[Run]]
    """Given the columns wanted, and the types that some of them may be given on the way."""
    places: Sequence[Place] = ()


def session_for(data: object) -> SparkSession:
    if not isinstance(data, DataFrame):
        return session()
    if not isinstance(data.sparkSession, SparkSession):
        raise AlsoLikedError("Spark Connect has no broadcasts; run the job with spark-submit")
    return data.sparkSession


def is_spark_source(data: object) -> bool:
    paths = data if isinstance(data, list | tuple) and data else [data]
    return isinstance(data, DataFrame) or all(isinstance(each, str | os.PathLike) for each in paths)


def open_source(cluster: Cluster, data: Any, options: ReadOptions) -> Source:
    if options.layout == "wide" or options.sheet is not None:
        refused = "--layout wide" if options.layout == "wide" else flag("sheet")
        raise AlsoLikedError(
            f"{refused} is not for Spark, which reads CSV or Parquet with a row per interaction"
        )
    if not is_spark_source(data):
        raise AlsoLikedError(
            f"give a Spark DataFrame or paths of CSV or Parquet files, not {type(data).__name__}"
        )
    if isinstance(data, DataFrame):
        return _of_frame("the DataFrame", data, options, [], [])
    places = places_of(cluster.spark, data)
    name = places[0].name + (f" and {len(places) - 1:,} more" if len(places) > 1 else "")
    first, patterns = _first_file(places), [place.pattern for place in places]
    if first is None:
        raise AlsoLikedError(f"{name} is empty: it has no rows of data; check the export")
    head = first.head(_HEAD)
    if head.startswith(b"PAR1"):
        return _of_frame(name, cluster.spark.read.parquet(*patterns), options, _origin(), places)
    table, options = _first_table(first.name, head, options)
    lines = cluster.spark.read.text(patterns, recursiveFileLookup=True)
    lines = lines.select(functions.col("value").cast("binary").alias("line"), *_origin())
    text, roots = _Text(table.columns, options), [place.uri for place in places]

    def runs(columns: Sequence[str], types: Types) -> Cells[Run]:
        return _in_runs(lines, roots, _ends_outside_quotes).map(partial(text.run, columns, types))

    return Source(replace(table, name=name), runs, places)


def places_of(spark: SparkSession, paths: Any) -> list[Place]:
    """What the paths and globs stand for, each once."""
    found: dict[str, Place] = {}
    for path in paths if isinstance(paths, list | tuple) else [paths]:
        if not (matches := Place.of(spark, path).matches()):
            raise AlsoLikedError(f"cannot read {path}: there is no such file or folder")
        for place in matches:
            found.setdefault(place.uri, place)
    return list(found.values())


def _first_file(places: Sequence[Place]) -> Place | None:
    for place in places:
        if not place.is_folder():
            if place.head(1):
                return place
        elif found := _first_file([place / name for name in sorted(place.entries()) if name[0] not in "._"]):
            return found
    return None


def _origin() -> list[Column]:
    """Spark packs files into tasks by size, so only these tell the order of the rows."""
    named = {"file": "file_path", "offset": "file_block_start"}
    return [functions.col(f"_metadata.{field}").alias(name) for name, field in named.items()]


def _of_frame(
    name: str, frame: DataFrame, options: ReadOptions, origin: list[Column], places: Sequence[Place]
) -> Source:
    for option in ("sep", "encoding", "header"):
        if getattr(options, option) is not None:
            raise AlsoLikedError(f"{flag(option)} is for text files, and {name} is not one; leave it out")
    fields = dict(zip(labels(frame.columns), frame.schema.fields, strict=True))
    if len({field.name.lower() for field in fields.values()}) < len(fields):
        raise AlsoLikedError(f"{name} has two columns of one name; drop or rename one")

    def selected(columns: Sequence[str], *more: Column) -> DataFrame:
        return frame.select(*(_plain(fields[each]).alias(f"c{at}") for at, each in enumerate(columns)), *more)

    sample = _named(selected(list(fields)).limit(SAMPLE_ROWS).toArrow(), list(fields))
    is_unnamed = all(each in (f"_c{at}", f"_{at + 1}") for at, each in enumerate(fields))
    roots = [place.uri for place in places]

    def runs(columns: Sequence[str], _types: Types) -> Cells[Run]:
        return runs_of_rows(selected(columns, *origin), columns, roots)

    return Source(frame_table(name, sample, has_header=not is_unnamed), runs, places)


def runs_of_rows(frame: DataFrame, columns: Sequence[str], roots: list[str]) -> Cells[Run]:
    """From a frame whose first columns are these."""
    return _in_runs(frame, roots, lambda _: True).map(
        lambda run: Run(run[0], len(run[1]), [Batch(_named(run[1], columns), 1, 1.0)])
    )


def _plain(field: sql.StructField) -> Column:
    """A column in a type that Arrow and Polars both have."""
    column = functions.col("`" + field.name.replace("`", "``") + "`")
    simple = sql.NumericType | sql.BinaryType | sql.DateType | sql.TimestampType | sql.TimestampNTZType
    is_simple = isinstance(field.dataType, simple | sql.BooleanType)
    is_nested = isinstance(field.dataType, sql.ArrayType | sql.MapType | sql.StructType)
    text = column.cast("string")
    return column if is_simple else functions.array(text) if is_nested else text


def _named(rows: Any, columns: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(name, rows.column(at)) for at, name in enumerate(columns)])


def _in_runs(frame: DataFrame, roots: list[str], may_end: Callable[[Any], bool]) -> Cells[tuple[Order, Any]]:
    """Arrow tables of neighbouring rows from one file."""

    def runs(batches: Iterator[Any]) -> Iterator[tuple[Order, Any]]:
        for (file, offset), pieces in groupby(_pieces(batches), lambda piece: piece[0]):
            holders = (at for at, root in enumerate(roots) if _bare(file).startswith(_bare(root)))
            order, held, size = Order(next(holders, 0), file, offset, task_number(), 0), [], 0
            for _, piece in pieces:
                held.append(piece)
                size += len(piece)
                if size >= _RUN and (may_end(rows := pa.Table.from_batches(held)) or size >= 2 * _RUN):
                    yield order, rows
                    order, held, size = order._replace(run=order.run + 1), [], 0
            if held:
                yield order, pa.Table.from_batches(held)

    return Cells(frame, 1, runs)  # the number of tasks is Spark's to choose, and nothing here needs it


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


def _ends_outside_quotes(lines: Any) -> bool:
    return _joined(lines).count(b'"') % 2 == 0


def _joined(lines: Any) -> bytes:
    column = lines["line"].combine_chunks().cast(pa.large_binary())
    whole = pa.LargeListArray.from_arrays([0, len(column)], column)
    return pc.binary_join(whole, pa.scalar(b"\n", pa.large_binary()))[0].as_py() + b"\n"  # type: ignore[no-any-return]


@contextmanager
def _as_file(name: str, content: bytes) -> Iterator[File]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "rows")).write_bytes(content)
        yield File(name, path)


def _first_table(name: str, head: bytes, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """How the first file is written, and the options that hold every task to the same reading."""
    whole_lines = head if len(head) < _HEAD else head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
    with _as_file(name, whole_lines) as file:
        with file.open() as stream:
            is_text = not stream.packed and b"\0" not in head[:4] and opener_of(file) is open_delimited
        if not is_text:
            raise AlsoLikedError(f"{name} is not CSV or Parquet that Spark can split; save it as UTF-8 CSV")
        if (table := open_delimited(file, Request(options))) is None:
            raise AlsoLikedError(f"{name} is empty: it has no rows of data; check the export")
        for _ in table.batches(table.columns[:1], {}):  # the encoding is known once the text has been read
            pass
    encoding = options.encoding or table.how.get("encoding", "utf-8")
    return table, replace(options, sep=table.sep, encoding=encoding, items=None)


@dataclass(frozen=True)
class _Text:
    """Spark finds the lines, and the ordinary reader splits them, so that quotes and blanks mean the same."""

    columns: list[str]
    options: ReadOptions

    def run(self, wanted: Sequence[str], types: Types, lines: tuple[Order, Any]) -> Run:
        order, rows = lines
        content, options, added = _joined(rows), self.options, 0
        if order.offset or order.run:
            # In the middle of a file, no row may be taken for a title or a header.
            names = ["user", "item", *(f"c{at}" for at in range(2, len(self.columns)))]
            content = str(options.sep).join(names).encode() + b"\n" + content
            options, added = replace(options, header=True), 1
        name = shown_file(order.file)
        with _as_file(name, content) as file:
            try:
                table = open_delimited(file, Request(options))
                if table is None:
                    return Run(order, len(rows), [])
                is_named = table.has_header and not added
                if len(table.columns) != len(self.columns) or (is_named and table.columns != self.columns):
                    raise AlsoLikedError(
                        f"{name} has the columns {listed(table.columns)}, and the first file "
                        f"{listed(self.columns)}; give only files of one kind"
                    )
                own = dict(zip(self.columns, table.columns, strict=True))
                found = list(
                    table.batches([own[each] for each in wanted], {own[each]: types[each] for each in types})
                )
            except AlsoLikedError as error:
                later = f"{name}, after byte {order.offset:,} and {order.run * _RUN:,} lines,"
                raise AlsoLikedError(str(error).replace(f"{name},", later) if added else str(error)) from None
        for batch in found:
            batch.frame.columns = list(wanted)
        moved = [
            replace(each, lines=each.lines - added, faults=[(line - added, why) for line, why in each.faults])
            for each in found
        ]
        return Run(order, len(rows), moved)


def shown_file(uri: str) -> str:
    return "/" + uri.removeprefix("file:").lstrip("/") if uri.startswith("file:") else uri
