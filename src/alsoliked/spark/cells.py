"""Values spread over a cluster. Each is large, such as a block of users, and travels as one binary cell."""

import functools
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Generic, TypeVar

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame

from alsoliked.spark.tasks import run_task, task_number

Value = TypeVar("Value")
Result = TypeVar("Result")
Columns = dict[str, Any]
"""Names and Polars types."""

CELLS = "to int, cell binary"
_FAN_IN = 16  # the most partial results that one task, or the driver, takes at once
_TYPES: dict[Any, tuple[str, Any]] = {
    pl.Int64: ("bigint", pa.int64()),
    pl.UInt64: ("decimal(20,0)", pa.decimal128(20, 0)),
    pl.Float64: ("double", pa.float64()),
    pl.String: ("string", pa.string()),
}


def cell_batch(to: int, content: bytes) -> Any:
    return pa.record_batch({"to": pa.array([to], pa.int32()), "cell": pa.array([content], pa.binary())})


def contents(batches: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    """The address and the bytes of each cell."""
    for batch in batches:
        for to, cell in zip(batch["to"], batch["cell"], strict=True):
            yield to.as_py(), cell.as_buffer()


def unpickled(batches: Iterator[Any]) -> Iterator[Any]:
    return (pickle.loads(content) for _, content in contents(batches))


@dataclass(frozen=True)
class Cells(Generic[Value]):
    """A frame, and how a task turns its Arrow batches into values.

    Steps are lazy, and are joined into one call of Python for each stage: that call is what Spark makes dear.
    """

    frame: DataFrame
    tasks: int
    values: Callable[[Iterator[Any]], Iterator[Value]] = unpickled

    def per_task(self, step: Callable[[Iterator[Value]], Iterable[Result]]) -> "Cells[Result]":
        values = self.values
        return Cells(self.frame, self.tasks, lambda batches: iter(step(values(batches))))

    def map(self, step: Callable[[Value], Result]) -> "Cells[Result]":
        return self.per_task(lambda values: map(step, values))

    def flat_map(self, step: Callable[[Value], Iterable[Result]]) -> "Cells[Result]":
        return self.per_task(lambda values: chain.from_iterable(map(step, values)))

    def arrow(self, batches_of: Callable[[Value], Iterable[Any]], schema: str = CELLS) -> DataFrame:
        return self.frame.mapInArrow(functools.partial(run_task, self.flat_map(batches_of).values), schema)

    def pickled(self) -> DataFrame:
        if self.values is unpickled:
            return self.frame
        return self.arrow(lambda value: [cell_batch(0, pickle.dumps(value, 5))])

    def kept(self) -> "Cells[Value]":
        """Cached from their first use until `release`. What an executor loses is worked out again."""
        return Cells(self.pickled().persist(), self.tasks)

    def release(self) -> None:
        self.frame.unpersist()

    def collect(self) -> list[Value]:
        return [pickle.loads(row["cell"]) for row in self.pickled().collect()]

    def reduce(self, merge: Callable[[Value, Value], Value], *start: Value) -> Value:
        """One value from all, merged in a tree so that the driver's memory does not grow with the data."""

        def merged(values: Iterator[Value]) -> Iterator[Value]:
            for first in values:
                yield functools.reduce(merge, values, first)

        partial = self if self.values is unpickled and self.tasks <= _FAN_IN else self.per_task(merged)
        while partial.tasks > _FAN_IN:
            sent = partial.map(lambda value: (task_number() // _FAN_IN, value))
            partial = (
                exchange(-(-partial.tasks // _FAN_IN), sent).flat_map(lambda got: got[1]).per_task(merged)
            )
        return functools.reduce(merge, partial.collect(), *start)


def exchange(count: int, *senders: Cells[tuple[int, Any]]) -> Cells[tuple[Any, ...]]:
    """Deliver each (address, value) to the task of that address, from 0 to `count` - 1.

    That task gets its address and, for each sender, a list of the values in no fixed order.
    """

    def addressed(sender: int) -> DataFrame:
        return senders[sender].arrow(lambda sent: [cell_batch(sent[0], pickle.dumps((sender, sent[1]), 5))])

    n_senders = len(senders)

    def delivered(batches: Iterator[Any]) -> Iterator[tuple[Any, ...]]:
        boxes: dict[int, list[list[Any]]] = defaultdict(lambda: [[] for _ in range(n_senders)])
        for to, content in contents(batches):
            sender, value = pickle.loads(content)
            boxes[to][sender].append(value)
        for to in sorted(boxes):
            yield to, *boxes.pop(to)

    frames = [addressed(sender) for sender in range(n_senders)]
    frame = functools.reduce(lambda a, b: a.union(b), frames)
    # Spark 4.0 can only hash the address, which is as right but shares the work less evenly.
    shuffle = getattr(frame, "repartitionById", None) or frame.repartition
    return replace(Cells(shuffle(count, "to"), count), values=delivered)


def to_frame(frames: Cells[pl.DataFrame], columns: Columns) -> DataFrame:
    """Polars frames as the rows of one Spark DataFrame."""
    schema = pa.schema([(name, _TYPES[kind][1]) for name, kind in columns.items()])

    def batches(frame: pl.DataFrame) -> Any:
        return frame.select(list(columns)).cast(columns).to_arrow().cast(schema).to_batches(1 << 16)  # type: ignore[arg-type]

    return frames.arrow(batches, ", ".join(f"`{name}` {_TYPES[kind][0]}" for name, kind in columns.items()))
