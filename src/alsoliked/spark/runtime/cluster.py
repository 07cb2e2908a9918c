"""What a job needs of Spark besides its frames: broadcasts, and a scratch folder that outlives executors."""

import secrets
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from pyspark import Broadcast
from pyspark.sql import DataFrame, SparkSession

from alsoliked.errors import AlsoLikedError
from alsoliked.spark.runtime.dataframes import BLOB_SCHEMA
from alsoliked.spark.runtime.hadoop_fs import HadoopPath, Location, file_uri
from alsoliked.spark.runtime.lazy_rdd import LazyRDD

Value = TypeVar("Value")

LIMIT_SETTING, USUAL_LIMIT_MB = "spark.alsoliked.maxBroadcastMB", 1000

# Parquet's defaults suit small values: it would index each blob, and hold a hundred at once.
_FOR_LARGE_VALUES = {
    "compression": "none",
    "parquet.block.size": str(4 << 20),
    "parquet.page.size.row.check.min": "1",
    "parquet.page.size.row.check.max": "1",
    "parquet.enable.dictionary": "false",
    "parquet.column.statistics.enabled#cell": "false",
    "mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
}


def write_blobs(frame: DataFrame, folder: HadoopPath) -> dict[str, int]:
    """Write a `frame` of blobs to `folder`. Returns the files that the executors wrote, with their sizes."""
    frame.write.options(**_FOR_LARGE_VALUES).parquet(folder.uri)
    return written_parts(folder)


def written_parts(folder: HadoopPath) -> dict[str, int]:
    """The part files in `folder`, with their sizes. Finding none is an error."""
    files = {name: size for name, size in folder.entries().items() if name.startswith("part-")}
    if not files:
        raise AlsoLikedError(
            f"the driver cannot see what the executors wrote to {folder.uri}; "
            "give --scratch and outputs on a file system that all machines share"
        )
    return files


class Checkpoint(NamedTuple):
    """A frame of blobs that has been written to the scratch folder, and the call that deletes it."""

    blobs: DataFrame
    """Read back from the scratch folder, so that Spark never works them out again."""
    delete: Callable[[], None]


class Cluster:
    """A Spark session, and the scratch folder of one job, which is made inside `scratch` if that is given."""

    def __init__(self, spark: SparkSession, scratch: Location | None = None) -> None:
        self.spark, self._scratch_in = spark, scratch
        self._scratch: HadoopPath | None = None  # made when it is first needed

    @cached_property
    def cores(self) -> int:
        """The number of tasks that run at once."""
        context = self.spark.sparkContext
        return max(1, int(context.defaultParallelism / float(self._setting("spark.task.cpus", 1))))

    def path(self, location: Location) -> HadoopPath:
        """`location` on its file system."""
        return HadoopPath.of(self.spark, location)

    def numbers(self, count: int) -> LazyRDD[int]:
        """The numbers from 0 to `count` - 1, each in a task of its own."""
        return LazyRDD(self.spark.sparkContext.parallelize(range(count), count))

    def broadcast(self, value: Value) -> Broadcast[Value]:
        """Send `value`, which is item-sized at most, to every executor."""
        return self.spark.sparkContext.broadcast(value)

    @cached_property
    def broadcast_limit(self) -> float:
        """The most bytes of item-sized state that may be broadcast."""
        try:
            return 1e6 * float(self._setting(LIMIT_SETTING, USUAL_LIMIT_MB))
        except ValueError:
            raise AlsoLikedError(f"{LIMIT_SETTING} must be a number, such as {USUAL_LIMIT_MB}") from None

    def read(self, folder: HadoopPath) -> DataFrame:
        """The blobs that `write_blobs` wrote to `folder`."""
        return self.spark.read.schema(BLOB_SCHEMA).parquet(folder.pattern)

    def checkpoint(self, blobs: DataFrame) -> Checkpoint:
        """Write a frame of `blobs` to the scratch folder now, so that it is never computed again."""
        self._scratch = self._scratch or self._new_scratch()
        folder = self._scratch / secrets.token_hex(6)
        self._require_shared(folder)
        write_blobs(blobs, folder)
        self._require_shared(folder)  # executors may have joined since
        return Checkpoint(self.read(folder), folder.delete)

    def _require_shared(self, folder: HadoopPath) -> None:
        """Refuse a local temporary `folder` on several machines, where Spark would silently lose files."""
        context = self.spark.sparkContext
        if self._scratch_in or context.getCheckpointDir() or not folder.is_local:
            return
        if len({each.host() for each in context._jsc.sc().statusTracker().getExecutorInfos()}) > 1:
            raise AlsoLikedError(
                "the executors are on other machines, so the fit needs a folder that they all can reach; "
                "give it as scratch=, or with SparkContext.setCheckpointDir"
            )

    def close(self) -> None:
        """Delete the scratch folder."""
        scratch, self._scratch = self._scratch, None
        if scratch is not None:
            scratch.delete()

    def _new_scratch(self) -> HadoopPath:
        parent = self._scratch_in or self.spark.sparkContext.getCheckpointDir()
        if parent is None:
            home = self.path(".")  # on HDFS, the user's own folder
            parent = file_uri(Path(tempfile.gettempdir())) if home.is_local else home.uri
        folder = self.path(parent) / f"alsoliked-scratch-{secrets.token_hex(8)}"
        folder.make_folder()
        if self._scratch_in is None:  # it holds users' histories, perhaps in a folder that anyone can read
            folder.make_private()
        folder.delete_on_exit()
        return folder

    def _setting(self, name: str, default: int) -> str:
        return self.spark.conf.get(name, str(default)) or str(default)


def require_broadcastable(size: float, limit: float, what: str, advice: str) -> None:
    """Refuse to broadcast `size` bytes past the `limit`. The message names `what`, and gives the `advice`."""
    if size > limit:
        raise AlsoLikedError(
            f"{what} would take about {size / 1e6:,.1f} MB on every executor, and the limit is "
            f"{limit / 1e6:,g} MB; {advice}, or raise {LIMIT_SETTING} and spark.driver.maxResultSize"
        )
