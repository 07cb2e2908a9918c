"""A stand-in for the few things that the block code asks of Spark, so that it can be tried without a JVM.

Functions are pickled as Spark pickles them, and shuffled cells arrive in an order of their own.
"""

import pickle
import random
from types import SimpleNamespace

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext, cloudpickle

from alsoliked.data.reading.table import frame_table
from alsoliked.model.filters import Filters
from alsoliked.spark import scoring
from alsoliked.spark.cells import Cells, to_frame
from alsoliked.spark.cluster import Cluster
from alsoliked.spark.fitting import fit_source, split_options, supported
from alsoliked.spark.ingesting import ingest
from alsoliked.spark.predicting import predictions
from alsoliked.spark.sources import Source, runs_of_rows


class Frame:
    """A list of Arrow batches for each task, worked out at once."""

    watch = None
    """Called with the batches that each task is given."""

    def __init__(self, parts):
        self.parts = parts

    def __reduce__(self):
        raise TypeError("a DataFrame cannot be sent to the executors")

    def mapInArrow(self, function, _schema):
        parts, sent = [], cloudpickle.dumps(function)
        for number, batches in enumerate(self.parts):
            if Frame.watch:
                Frame.watch(batches)
            TaskContext._setTaskContext(SimpleNamespace(cpus=lambda: 1, partitionId=lambda n=number: n))
            try:
                parts.append(list(pickle.loads(sent)(iter(batches))))
            finally:
                TaskContext._setTaskContext(None)
        return Frame(parts)

    def repartitionById(self, count, column):
        parts, cells = [[] for _ in range(count)], [cell for part in self.parts for cell in part]
        random.Random(len(cells)).shuffle(cells)
        for cell in cells:
            parts[cell[column][0].as_py()].append(cell)
        return Frame(parts)

    def union(self, other):
        return Frame(self.parts + other.parts)

    def where(self, condition):
        wanted = int(condition.rpartition("=")[2])
        return Frame([[cell.filter(pc.equal(cell["to"], wanted)) for cell in part] for part in self.parts])

    def persist(self):
        return self

    unpersist = persist

    def collect(self):
        return [row for part in self.parts for batch in part for row in batch.to_pylist()]

    def toArrow(self):
        return pa.Table.from_batches([batch for part in self.parts for batch in part])


class PlainCluster(Cluster):
    def __init__(self, limit=1e9):
        numbers = lambda start, stop, *_: Frame([[pa.record_batch({"id": [n]})] for n in range(start, stop)])  # noqa: E731
        super().__init__(SimpleNamespace(range=numbers))
        self.cores, self.limit, self.shared = 2, limit, []

    def share(self, value):
        self.shared.append(len(pickle.dumps(value)))
        return SimpleNamespace(value=value)

    def stored(self, frame):
        return Cells(frame, len(frame.parts))

    def discard(self, stored):
        pass


def source_of(rows, parts=3):
    size = -(-len(rows) // parts) or 1

    def runs(columns, _numbers):
        pieces = [rows[list(columns)].slice(at * size, size).to_arrow().to_batches() for at in range(parts)]
        return runs_of_rows(Frame(pieces), columns, [])

    return Source(frame_table("the data", rows), runs)


def fit(rows, spec, *, blocks=3, parts=3, cluster=None, **options):
    reading, filters = split_options(options)
    source, defaults = source_of(rows, parts), Filters().changed(filters)
    return fit_source(cluster or PlainCluster(), source, supported(spec), reading, defaults, blocks)


def predict(model, pairs):
    cluster, options = model.dataset.cluster, split_options({})[0]
    read = ingest(cluster, source_of(pairs), options, ids_only=True)
    return pl.DataFrame(
        to_frame(*predictions(model.items, model._predicting_side, model.dataset, read)).toArrow()
    )


def recommend(model, histories, n, **options):
    reading, filters = split_options(options)
    return scoring.score_source(PlainCluster(), model, source_of(histories), n, reading, filters, 3)
