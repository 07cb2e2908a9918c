"""A model whose users stay on the cluster."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, Unpack, overload

import numpy as np
import polars as pl
from pyspark import Broadcast
from pyspark.sql import DataFrame, SparkSession

from alsoliked.errors import AlsoLikedError, NotReplacedError, whole_number
from alsoliked.io import ReadOptions, read_pairs
from alsoliked.io.reading.notices import warn_of_dropped
from alsoliked.model.model import Model
from alsoliked.model.predicting import require_predictor
from alsoliked.progress import task
from alsoliked.ranking.filter_options import FilterKeywords
from alsoliked.spark import lists
from alsoliked.spark.folders import read_folder, write_folder
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.input.ingesting import ingest
from alsoliked.spark.input.sources import is_spark_source, open_source
from alsoliked.spark.lists import BroadcastModel, Request
from alsoliked.spark.predicting import predictions
from alsoliked.spark.runtime.cluster import Cluster, written_parts
from alsoliked.spark.runtime.dataframes import frame_of_rows
from alsoliked.spark.runtime.failures import one_line_errors
from alsoliked.spark.runtime.hadoop_fs import HadoopPath, Location, replacing
from alsoliked.spark.runtime.sessions import classic, running_session, session


class SparkModel:
    """Made by `fit` and `load`. Its answers are lazy DataFrames, which can be used until it is closed."""

    def __init__(self, items: Model, dataset: Dataset, inputs: Sequence[HadoopPath] = ()) -> None:
        self.items, self.dataset, self._inputs = items, dataset, inputs
        self.algorithm = items.algorithm

    @overload
    def recommend_all(
        self, n: int = ..., *, output: None = ..., **filters: Unpack[FilterKeywords]
    ) -> DataFrame: ...
    @overload
    def recommend_all(self, n: int = ..., *, output: Location, **filters: Unpack[FilterKeywords]) -> None: ...
    def recommend_all(
        self, n: int = 10, *, output: Location | None = None, **filters: Unpack[FilterKeywords]
    ) -> DataFrame | None:
        """A list for every user, with the columns of `Model.recommend_all`.

        Args:
            n: The length of each list.
            output: A folder to write the lists to, as Parquet. Without it, they are returned.
            **filters: As on `Model`, on top of those that this model was fitted with.
        """
        with one_line_errors():
            found = lists.recommendations(self.items, self.dataset, self._request(n, filters))
            columns = lists.list_columns(self.dataset.user_type, self.items, filters)
            return returned_or_written(
                frame_of_rows(self.dataset.cluster.spark, found, columns), output, self._inputs
            )

    def similar_items(self, item: object = None, n: int = 10, **filters: Unpack[FilterKeywords]) -> DataFrame:
        """The most similar items: item, rank, neighbor, score and, with a catalogue, title.

        Args:
            item: An id or a title. By default, every item.
            n: The number of neighbours of each.
            **filters: As on `Model`, on top of those that this model was fitted with.
        """
        with one_line_errors():
            model, request = self.items, self._request(n, filters)
            items = np.arange(model.data.n_items) if item is None else [model.engine.names.require(item)]
            if max(items) >= model.data.n_items:
                raise AlsoLikedError(f"nobody has had {item!r}; export the model to ask for its neighbours")
            found = lists.neighbours(model, self.dataset, request, np.asarray(items))
            return frame_of_rows(
                self.dataset.cluster.spark, found, lists.neighbour_columns(model, request.filters)
            )

    def predict(self, pairs: Any, **options: Any) -> DataFrame:
        """Predicted ratings: user, item, prediction and source, in the order asked.

        Args:
            pairs: Users and items, as a Spark DataFrame, paths, or anything that `Model.predict_many` takes.
            **options: Input options for `pairs`.
        """
        require_predictor(self.algorithm, self.items.data)
        cluster = self.dataset.cluster
        with one_line_errors():
            if not is_spark_source(pairs):
                pairs, options = cluster.spark.createDataFrame(_as_arrow(pairs, options)), {}
            given = ReadOptions.of(options)
            read = ingest(cluster, open_source(cluster, pairs, given), given, ids_only=True)
            warn_of_dropped(read.stats.rows, read.left_out, read.bad_rows)
            return frame_of_rows(
                cluster.spark, *predictions(self.items, self._broadcast_with_baseline, self.dataset, read)
            )

    predict_many = predict

    def save(self, path: Location) -> None:
        """Write a model folder, with the histories, to `path`. An earlier one stays until it is whole."""
        with one_line_errors():
            write_folder(self._with_baseline, self.dataset, self.dataset.cluster.path(path), self._inputs)

    def to_local(self) -> Model:
        """The item side, as an ordinary model that answers for histories. It knows no user by id."""
        if self.algorithm.needs_all_histories:
            raise AlsoLikedError(
                f"{self.spec} works from all users' histories, so it cannot be exported; "
                "use a method that does not, such as ials"
            )
        with one_line_errors():
            return self._with_baseline

    def export(self, path: Location) -> None:
        """Write `to_local()` as an ordinary model file, to `path` on the driver."""
        self.to_local().save(path)

    def close(self) -> None:
        """Free the executors' memory and the scratch folder."""
        if running_session() is not None:
            self.dataset.blocks.release()
        self.dataset.cluster.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def spec(self) -> str:
        return self.items.spec

    @property
    def losses(self) -> list[float]:
        return self.items.losses

    def __repr__(self) -> str:
        sizes = f"{self.dataset.n_users:,} users, {self.items.data.n_items:,} items"
        return f"<SparkModel {self.spec}: {sizes}, {self.dataset.n_pairs:,} interactions>"

    @cached_property
    def _with_baseline(self) -> Model:
        if not (self.algorithm.predicts_ratings and self.items.data.scale):
            return self.items
        return Model(replace(self.items.contents, baseline=self.dataset.baseline))

    @cached_property
    def _broadcast(self) -> Broadcast[BroadcastModel]:
        return self.dataset.cluster.broadcast(BroadcastModel(self.items.contents))

    @cached_property
    def _broadcast_with_baseline(self) -> Broadcast[BroadcastModel]:
        return self.dataset.cluster.broadcast(BroadcastModel(self._with_baseline.contents))

    def _request(self, n: int, filters: FilterKeywords) -> Request:
        n, chosen = whole_number("n", n, 1), self.items.filters.changed(filters)
        return Request.of(self.dataset.cluster, self._broadcast, n, chosen, self.items.engine)


def load(path: Location, spark: SparkSession | None = None, *, scratch: Location | None = None) -> SparkModel:
    """Open a model folder. Its users are read when they are needed, so it must stay in place.

    Args:
        path: The folder.
        spark: The session. By default, the one in force or a local one.
        scratch: A folder that every machine can reach, for working copies.
    """
    with one_line_errors():
        cluster = Cluster(session() if spark is None else classic(spark), scratch)
        folder = cluster.path(path)
        return SparkModel(*read_folder(cluster, folder), [folder])


def returned_or_written(
    frame: DataFrame, output: Location | None, inputs: Iterable[HadoopPath]
) -> DataFrame | None:
    """`frame` itself or, with an `output`, None once it is written there. `inputs` are never replaced."""
    if output is None:
        return frame
    target, read = HadoopPath.of(frame.sparkSession, output), frame.sparkSession.read.schema(frame.schema)
    with replacing(target, "lists", inputs) as folder, task("Recommending"):
        frame.write.mode("append").parquet(folder.uri)  # the folder may have been made, and is empty
        written_parts(folder)
        if target.exists() and read.parquet(folder.uri).isEmpty() and not read.parquet(target.uri).isEmpty():
            raise NotReplacedError(
                f"the result has no rows, so {target.name} keeps those that it has; check the filters and "
                "the data, or delete that folder first"
            )
    return None


def _as_arrow(pairs: Any, options: dict[str, Any]) -> Any:
    return read_pairs(pairs, **options).cast(pl.String).to_arrow()
