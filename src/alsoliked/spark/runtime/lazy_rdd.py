"""Values spread over a cluster. Each is large, such as a block of users, so there are few of them.

Rows come in and go out as Arrow batches. In between, the values are an RDD's: a fit is many short stages,
and planning a query for each would take longer than the arithmetic.
"""

import functools
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import Any, Generic, TypeVar

from pyspark import RDD, StorageLevel

from alsoliked.spark.runtime.tasks import run_task, task_number

Value = TypeVar("Value")
Result = TypeVar("Result")

_FAN_IN = 16  # the most partial results that one task, or the driver, takes at once
_LARGE_FAN_IN = 4  # the same for results that may be large, such as a matrix of items by items
_BYTES_AT_ONCE = 1 << 25  # the size of each part in `collect_in_parts`


@dataclass(frozen=True)
class LazyRDD(Generic[Value]):
    """An RDD, and the lazy steps by which a task turns its elements into values."""

    source: RDD[Any]
    values: Callable[[Iterator[Any]], Iterator[Value]] = iter

    def per_task(self, step: Callable[[Iterator[Value]], Iterable[Result]]) -> "LazyRDD[Result]":
        """Apply `step` to the iterator of each task's values."""
        values = self.values
        return LazyRDD(self.source, lambda elements: iter(step(values(elements))))

    def map(self, step: Callable[[Value], Result]) -> "LazyRDD[Result]":
        """Apply `step` to each value."""
        return self.per_task(lambda values: map(step, values))

    def flat_map(self, step: Callable[[Value], Iterable[Result]]) -> "LazyRDD[Result]":
        """Apply `step` to each value, and keep everything that it yields."""
        return self.per_task(lambda values: chain.from_iterable(map(step, values)))

    def rdd(self) -> RDD[Value]:
        """The values as an ordinary RDD."""
        return self.source.mapPartitions(functools.partial(run_task, self.values))

    def cached(self) -> "LazyRDD[Value]":
        """Keep the values from their first use until `release`. Spark recomputes any that are lost."""
        return LazyRDD(self.rdd().persist(StorageLevel.MEMORY_AND_DISK))

    def release(self) -> None:
        """Free what `cached` keeps."""
        self.source.unpersist()

    def delete_shuffled(self) -> None:
        """Free the executors' disks now. Spark would wait for the driver's next full garbage collection."""
        self.source.cleanShuffleDependencies()

    def collect(self) -> list[Value]:
        """All the values, on the driver."""
        return self.rdd().collect()

    def collect_in_parts(self) -> list[Value]:
        """All the values, in no fixed order. They may be more than the driver's JVM could take at once."""
        kept: LazyRDD[bytes] = LazyRDD(self.map(pickle.dumps).rdd().persist(StorageLevel.DISK_ONLY))
        try:
            n_parts = 1 + sum(kept.per_task(lambda own: [sum(map(len, own))]).collect()) // _BYTES_AT_ONCE
            if n_parts == 1:
                return [pickle.loads(each) for each in kept.collect()]
            sent = kept.per_task(lambda own: ((n % n_parts, v) for n, v in enumerate(own, task_number())))
            parts = shuffle(n_parts, sent).flat_map(lambda got: got[1])
            values = [pickle.loads(each) for each in parts.rdd().toLocalIterator()]
            parts.delete_shuffled()
            return values
        finally:
            kept.release()

    def reduce(self, merge: Callable[[Value, Value], Value], *start: Value) -> Value:
        """`merge` all values, and `start`, in a tree, so that the driver's memory does not grow with them."""

        def merged(values: Iterator[Value]) -> Iterator[Value]:
            for first in values:
                yield functools.reduce(merge, values, first)

        partial = self.per_task(merged)
        while (tasks := partial.source.getNumPartitions()) > _FAN_IN:
            sent = partial.map(lambda value: (task_number() // _FAN_IN, value))
            partial = shuffle(-(-tasks // _FAN_IN), sent).flat_map(lambda got: got[1]).per_task(merged)
        return functools.reduce(merge, partial.collect(), *start)


def reduce_in_order(
    numbered: LazyRDD[tuple[int, Value]], count: int, merge: Callable[[Value, Value], Value]
) -> Value:
    """`merge` values in the order of their numbers, 0 to `count` - 1. No process holds more than a few."""

    def merged(values: list[tuple[int, Value]]) -> Value:
        return functools.reduce(merge, (value for _, value in sorted(values, key=itemgetter(0))))

    while count > _LARGE_FAN_IN:
        count = -(-count // _LARGE_FAN_IN)
        received = shuffle(count, numbered.map(lambda each: (each[0] // _LARGE_FAN_IN, each)))
        numbered = received.map(lambda got: (got[0], merged(got[1])))
    return merged(numbered.collect())


def shuffle(count: int, *senders: LazyRDD[tuple[int, Any]]) -> LazyRDD[tuple[Any, ...]]:
    """Deliver each (address, value) of the `senders` to the task of that address, from 0 to `count` - 1.

    That task gets its address and, for each sender, a list of the values in no fixed order.
    """
    n_senders = len(senders)

    def tagged(sender: int) -> RDD[Any]:
        return senders[sender].map(lambda sent: (sent[0], (sender, sent[1]))).rdd()

    def gathered(messages: Iterator[Any]) -> Iterator[tuple[Any, ...]]:
        inboxes: dict[int, list[list[Any]]] = defaultdict(lambda: [[] for _ in range(n_senders)])
        for address, (sender, value) in messages:
            inboxes[address][sender].append(value)
        for address in list(inboxes):
            yield address, *inboxes.pop(address)

    messages = functools.reduce(lambda a, b: a.union(b), map(tagged, range(n_senders)))
    return LazyRDD(messages.partitionBy(count, int), gathered)
