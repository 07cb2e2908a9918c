"""Converting between DataFrames and LazyRDDs. A DataFrame holds each large value as a blob of bytes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from alsoliked.spark.runtime.lazy_rdd import LazyRDD
from alsoliked.spark.runtime.tasks import run_task

Value = TypeVar("Value")
Columns = dict[str, Any]
"""Names and Polars types."""

BLOB_SCHEMA = "kind int, cell binary"
"""A blob is in the column `cell`. The kind tells apart several collections that one job writes."""

_TYPES: dict[Any, tuple[str, Any]] = {
    pl.Int64: ("bigint", pa.int64()),
    pl.UInt64: ("decimal(20,0)", pa.decimal128(20, 0)),
    pl.Float64: ("double", pa.float64()),
    pl.Boolean: ("boolean", pa.bool_()),
    pl.String: ("string", pa.string()),
}


def frame_of_batches(
    frame: DataFrame, work: Callable[[Iterator[Any]], Iterator[tuple[int, bytes]]]
) -> DataFrame:
    """Run `work` on each task's Arrow batches of `frame`, and make a frame of its (kind, blob) pairs."""

    def batches(given: Iterator[Any]) -> Iterator[Any]:
        for kind, blob in work(given):
            yield pa.record_batch(
                {"kind": pa.array([kind], pa.int32()), "cell": pa.array([blob], pa.binary())}
            )

    return frame.mapInArrow(partial(run_task, batches), BLOB_SCHEMA)


def frame_of_blobs(spark: SparkSession, blobs: LazyRDD[bytes]) -> DataFrame:
    """`blobs` as a DataFrame of `spark`."""
    return spark.createDataFrame(blobs.map(lambda blob: (0, blob)).rdd(), BLOB_SCHEMA, verifySchema=False)


def values_of_frame(frame: DataFrame, decode: Callable[[bytes], Value], kind: int = 0) -> LazyRDD[Value]:
    """The blobs of this `kind` in `frame`, each turned into a value by `decode`."""
    return LazyRDD(frame.where(f"kind = {kind}").rdd).map(lambda row: decode(row[1]))


def columns_of(frame: pl.DataFrame) -> Columns:
    """The names and types of the columns of a Polars `frame`."""
    return {name: dtype.base_type() for name, dtype in frame.schema.items()}


def frame_of_rows(spark: SparkSession, frames: LazyRDD[pl.DataFrame], columns: Columns) -> DataFrame:
    """Polars `frames` as the rows of one DataFrame of `spark`, with these `columns`."""
    schema = pa.schema([(name, _TYPES[kind][1]) for name, kind in columns.items()])

    def encoded(frame: pl.DataFrame) -> Iterator[bytes]:
        table = frame.select(list(columns)).cast(columns).to_arrow().cast(schema)  # type: ignore[arg-type]
        return (batch.serialize().to_pybytes() for batch in table.to_batches(1 << 16))

    def decoded(batches: Iterator[Any]) -> Iterator[Any]:
        return (pa.ipc.read_record_batch(blob.as_py(), schema) for batch in batches for blob in batch["cell"])

    declared = ", ".join(f"`{name}` {_TYPES[kind][0]}" for name, kind in columns.items())
    return frame_of_blobs(spark, frames.flat_map(encoded)).mapInArrow(partial(run_task, decoded), declared)
