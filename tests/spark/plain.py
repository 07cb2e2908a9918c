"""A stand-in for the few things that the block code asks of Spark, so that it can be tried without a JVM.

Functions are pickled as Spark pickles them, and shuffled values arrive in an order of their own.
"""

import pickle
import random
from types import SimpleNamespace

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext, cloudpickle

from alsoliked.io.table import frame_table
from alsoliked.model.fitting import with_default_filters
from alsoliked.ranking.filters import Filters
from alsoliked.spark import scoring
from alsoliked.spark.input.chunks import chunks_of_rows
from alsoliked.spark.input.exports import Exports, ListedFile
from alsoliked.spark.input.sources import Source
from alsoliked.spark.runtime.cluster import Checkpoint, Cluster
from alsoliked.spark.runtime.hadoop_fs import file_uri
from alsoliked.spark.training.fitting import fit_source, split_options, supported


class Parts:
    """An RDD, worked out at once: a list of elements for each task."""

    watch = None
    """Called with the elements that each task is given."""

    def __init__(self, parts):
        self.parts = parts

    def __reduce__(self):
        raise TypeError("an RDD cannot be sent to the executors")

    def mapPartitions(self, function):
        parts, sent = [], cloudpickle.dumps(function)
        for number, elements in enumerate(self.parts):
            if Parts.watch:
                Parts.watch(elements)
            TaskContext._setTaskContext(SimpleNamespace(cpus=lambda: 1, partitionId=lambda n=number: n))
            try:
                work, own = pickle.loads(sent), pickle.loads(pickle.dumps(elements))
                parts.append(list(work(iter(own))))
            finally:
                TaskContext._setTaskContext(None)
        return type(self)(parts)

    def partitionBy(self, count, address):
        parts, messages = [[] for _ in range(count)], self.collect()
        random.Random(len(messages)).shuffle(messages)
        for message in messages:
            parts[address(message[0])].append(message)
        return Parts(parts)

    def union(self, other):
        return Parts(self.parts + other.parts)

    def getNumPartitions(self):
        return len(self.parts)

    def persist(self, *_):
        return self

    unpersist = cleanShuffleDependencies = persist

    def collect(self):
        return [element for part in self.parts for element in part]

    toLocalIterator = collect


class Frame(Parts):
    """A DataFrame, whose elements are Arrow batches."""

    def mapInArrow(self, function, _schema):
        return self.mapPartitions(function)

    def where(self, condition):
        wanted = int(condition.rpartition("=")[2])
        return Frame(
            [[cells.filter(pc.equal(cells["kind"], wanted)) for cells in part] for part in self.parts]
        )

    @property
    def rdd(self):
        return Parts(
            [[tuple(row.values()) for batch in part for row in batch.to_pylist()] for part in self.parts]
        )

    def toArrow(self):
        return pa.Table.from_batches(self.collect())


class Session:
    sparkContext = SimpleNamespace(parallelize=lambda values, _count: Parts([[value] for value in values]))

    def createDataFrame(self, rdd, _schema, verifySchema):
        return Frame(
            [[pa.record_batch({"kind": [k], "cell": [blob]}) for k, blob in part] for part in rdd.parts]
        )


class PlainCluster(Cluster):
    def __init__(self, limit=1e9):
        super().__init__(Session())
        self.cores, self.broadcast_limit, self.shared = 2, limit, []

    def broadcast(self, value):
        self.shared.append(len(pickle.dumps(value)))
        return SimpleNamespace(value=value)

    def checkpoint(self, cells):
        return Checkpoint(cells, lambda: None)


def source_of(rows, parts=3):
    def runs(columns, _numbers):
        table = rows[list(columns)].to_arrow()
        pieces = [table.take(own).to_batches() for own in np.array_split(np.arange(len(rows)), parts)]
        return chunks_of_rows(Frame(pieces), columns, [])

    return Source(frame_table("the data", rows), runs)


def source_of_files(paths):
    """Parquet files, each read by a task of its own, in an order that is not theirs."""
    files = [ListedFile(file_uri(path), path.stat().st_size, path.stat().st_mtime) for path in paths]
    frames = [pl.read_parquet(path) for path in paths]

    def runs(columns, _numbers):
        tables = [
            rows.select(*columns, file=pl.lit(each.uri), offset=0).to_arrow()
            for rows, each in zip(frames, files, strict=True)
        ]
        tasks = Frame([table.to_batches() for table in reversed(tables)])
        return chunks_of_rows(tasks, columns, [each.uri for each in files])

    return Source(frame_table("the data", frames[0]), runs, exports=lambda: Exports.of(files))


def fit(rows, spec, *, blocks=3, parts=3, cluster=None, **options):
    reading, filters = split_options(options)
    source = source_of_files(rows) if isinstance(rows, list) else source_of(rows, parts)
    defaults = Filters().changed(with_default_filters(supported(spec), filters))
    return fit_source(cluster or PlainCluster(), source, supported(spec), reading, defaults, blocks)


def predict(model, pairs):
    return pl.DataFrame(model.predict_source(source_of(pairs), split_options({})[0]).toArrow())


def recommend(model, histories, n, **options):
    reading, filters = split_options(options)
    return scoring.score_source(PlainCluster(), model, source_of(histories), n, reading, filters, 3)
