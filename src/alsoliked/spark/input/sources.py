"""A Spark DataFrame, or CSV and Parquet files, as the raw batches that the ordinary readers convert."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import unquote

import polars as pl
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql import types as sql

from alsoliked.errors import AlsoLikedError
from alsoliked.files import MODEL_MARK
from alsoliked.io.options import ReadOptions, flag
from alsoliked.io.reading.notices import nothing_left
from alsoliked.io.table import SAMPLE_ROWS, Table, Types, frame_table, labels, series
from alsoliked.spark.input.chunks import ChunkedInput, chunks_of_rows, in_chunks
from alsoliked.spark.input.csv_chunks import HEAD, CsvFormat, ends_outside_quotes, first_table
from alsoliked.spark.input.exports import Exports, exports_behind
from alsoliked.spark.runtime.cluster import Cluster
from alsoliked.spark.runtime.hadoop_fs import HadoopPath
from alsoliked.spark.runtime.sessions import classic, session

_NOT_FOR_SPARK = ("sheet", "table", "query", "users", "users_table", "users_query", "segment_col", "item_sep")


@dataclass(frozen=True)
class Source:
    """An input that has been opened, and of which only a sample has been read so far."""

    table: Table
    """Its name, its columns and a sample."""
    chunks: Callable[[Sequence[str], Types], ChunkedInput]
    """Reads the columns that are named, and may parse some of them as the types that are given."""
    paths: Sequence[HadoopPath] = ()
    exports: Callable[[], Exports] = Exports
    """Finds out which of its files are separate exports. A DataFrame is one."""


def session_for(data: object) -> SparkSession:
    """The session of `data` if it is a DataFrame, else the one in force or a local one."""
    return classic(data.sparkSession) if isinstance(data, DataFrame) else session()


def is_spark_source(data: object) -> bool:
    """Whether `data` is a Spark DataFrame, a path, or several paths."""
    paths = data if isinstance(data, list | tuple) and data else [data]
    return isinstance(data, DataFrame) or all(isinstance(each, str | os.PathLike) for each in paths)


def open_source(cluster: Cluster, data: Any, options: ReadOptions) -> Source:
    """`data`, a DataFrame or paths on `cluster`, ready to be read under `options`."""
    if options.product_col is not None:
        raise AlsoLikedError(
            "--product-col is not for Spark; give each row's product as its item, with --item-col"
        )
    refused = [flag(name) for name in _NOT_FOR_SPARK if getattr(options, name) is not None]
    if refused := refused or ([] if options.layout in (None, "long") else [f"--layout={options.layout}"]):
        raise AlsoLikedError(
            f"{refused[0]} is not for Spark, which reads CSV or Parquet with a row per interaction"
        )
    if not is_spark_source(data):
        raise AlsoLikedError(
            f"give a Spark DataFrame or paths of CSV or Parquet files, not {type(data).__name__}"
        )
    if isinstance(data, DataFrame):
        return replace(_of_frame("the DataFrame", data, options, [], []), paths=_files_behind(data))
    paths = input_paths(cluster.spark, data)
    name = paths[0].name + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
    first, patterns = _first_file(paths), [each.pattern for each in paths]
    if first is None:
        raise nothing_left(name, {})
    head = first.head(HEAD)
    if head.startswith(MODEL_MARK):
        raise AlsoLikedError(
            f"{first.name} is a model file, not data; give CSV or Parquet, or use one machine"
        )
    if head.startswith(b"PAR1"):
        frame = cluster.spark.read.parquet(*patterns)
        source = _of_frame(name, frame, options, _origin(), paths)
        return replace(source, exports=partial(exports_behind, frame, paths, recursive=False))
    table, options = first_table(first.name, head, options)
    lines = cluster.spark.read.text(patterns, recursiveFileLookup=True)
    lines = lines.select(functions.col("value").cast("binary").alias("line"), *_origin())
    text, roots = CsvFormat(table.columns, options), [each.uri for each in paths]

    def chunks(columns: Sequence[str], types: Types) -> ChunkedInput:
        split = partial(text.chunk, columns, types)
        return ChunkedInput(lines, lambda batches: map(split, in_chunks(batches, roots, ends_outside_quotes)))

    return Source(
        replace(table, name=name), chunks, paths, partial(exports_behind, lines, paths, recursive=True)
    )


def input_paths(spark: SparkSession, paths: Any) -> list[HadoopPath]:
    """The files and folders that `paths`, which may be globs, stand for in `spark`, each once."""
    found: dict[str, HadoopPath] = {}
    for path in paths if isinstance(paths, list | tuple) else [paths]:
        if not (matches := HadoopPath.of(spark, path).matches()):
            raise AlsoLikedError(f"cannot read {path}: there is no such file or folder")
        for each in matches:
            found.setdefault(each.uri, each)
    return list(found.values())


def _files_behind(frame: DataFrame) -> list[HadoopPath]:
    """A file from each of the first folders that a frame is read from, so that no output replaces them."""
    by_folder = {file.rpartition("/")[0]: file for file in frame.inputFiles()}
    return [HadoopPath.of(frame.sparkSession, unquote(file)) for file in list(by_folder.values())[:20]]


def _first_file(paths: Sequence[HadoopPath]) -> HadoopPath | None:
    for each in paths:
        if not each.is_folder():
            if each.head(1):
                return each
        elif found := _first_file([each / name for name in sorted(each.entries()) if name[0] not in "._"]):
            return found
    return None


def _origin() -> list[Column]:
    """Each row's file and offset. Spark packs files into tasks by size, so nothing else gives the order."""
    named = {"file": "file_path", "offset": "file_block_start"}
    return [functions.col(f"_metadata.{field}").alias(name) for name, field in named.items()]


def _of_frame(
    name: str, frame: DataFrame, options: ReadOptions, origin: list[Column], paths: Sequence[HadoopPath]
) -> Source:
    for option in ("sep", "encoding", "header"):
        if getattr(options, option) is not None:
            raise AlsoLikedError(f"{flag(option)} is for text files, and {name} is not one; leave it out")
    fields = dict(zip(labels(frame.columns), frame.schema.fields, strict=True))
    if len({field.name.lower() for field in fields.values()}) < len(fields):
        raise AlsoLikedError(f"{name} has two columns of one name; drop or rename one")

    def selected(columns: Sequence[str], *more: Column) -> DataFrame:
        return frame.select(*(_plain(fields[each]).alias(f"c{at}") for at, each in enumerate(columns)), *more)

    # Unlike toArrow, take reads only as many partitions as it needs.
    rows = selected(list(fields)).take(SAMPLE_ROWS)
    sample = pl.DataFrame([series(column, [row[at] for row in rows]) for at, column in enumerate(fields)])
    is_unnamed = all(each in (f"_c{at}", f"_{at + 1}") for at, each in enumerate(fields))
    roots = [each.uri for each in paths]

    def chunks(columns: Sequence[str], _types: Types) -> ChunkedInput:
        return chunks_of_rows(selected(columns, *origin), columns, roots)

    return Source(frame_table(name, sample, has_header=not is_unnamed), chunks, paths)


def _plain(field: sql.StructField) -> Column:
    """A column in a type that Arrow and Polars both have."""
    column = functions.col("`" + field.name.replace("`", "``") + "`")
    simple = sql.NumericType | sql.BinaryType | sql.DateType | sql.TimestampType | sql.TimestampNTZType
    is_simple = isinstance(field.dataType, simple | sql.BooleanType)
    is_nested = isinstance(field.dataType, sql.ArrayType | sql.MapType | sql.StructType)
    text = column.cast("string")
    return column if is_simple else functions.array(text) if is_nested else text
