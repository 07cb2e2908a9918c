"""A model whose users stay on the cluster."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, overload

import numpy as np
import polars as pl
from pyspark import Broadcast
from pyspark.sql import DataFrame, SparkSession

from alsoliked.algorithms.item_knn import ItemKNN
from alsoliked.algorithms.rp3beta import RP3Beta
from alsoliked.algorithms.scorers.factors import Factors
from alsoliked.errors import AlsoLikedError, whole_number
from alsoliked.io import ReadOptions, read_pairs
from alsoliked.model.model import Model
from alsoliked.model.predicting import require_predictor
from alsoliked.progress import task
from alsoliked.spark import lists as listing
from alsoliked.spark.cluster import Cluster, written_parts
from alsoliked.spark.dataframes import frame_of_rows
from alsoliked.spark.dataset import Dataset
from alsoliked.spark.failures import one_line_errors
from alsoliked.spark.folders import read_folder, write_folder
from alsoliked.spark.hadoop_fs import HadoopPath, Location, replacing
from alsoliked.spark.ingesting import ingest
from alsoliked.spark.lists import BroadcastModel, Request
from alsoliked.spark.predicting import predictions
from alsoliked.spark.sessions import running_session, session
from alsoliked.spark.sources import is_spark_source, open_source


class SparkModel:
    """Made by `fit` and `load`. Its answers are lazy DataFrames, which can be used until it is closed.

    `**filters` are those of `Model`, on top of the ones that this model was fitted with.
    """

    def __init__(self, items: Model, dataset: Dataset, inputs: Sequence[HadoopPath] = ()) -> None:
        self.items, self.dataset, self._inputs = items, dataset, inputs
        self.algorithm = items.algorithm

    @overload
    def recommend_all(self, n: int = ..., *, output: None = ..., **filters: Any) -> DataFrame: ...
    @overload
    def recommend_all(self, n: int = ..., *, output: Location, **filters: Any) -> None: ...
    def recommend_all(
        self, n: int = 10, *, output: Location | None = None, **filters: Any
    ) -> DataFrame | None:
        """user, rank, item, score, source and title for everyone: returned, or written to `output`."""
        with one_line_errors():
            lists = listing.recommendations(self.items, self.dataset, self._request(n, filters))
            frame = frame_of_rows(
                self.dataset.cluster.spark, lists, listing.list_columns(self.dataset.user_type, self.items)
            )
            return returned_or_written(frame, output, self._inputs)

    def similar_items(self, item: object = None, n: int = 10, **filters: Any) -> DataFrame:
        """item, rank, neighbor, score and title: for every item, or for the one with this id or title."""
        with one_line_errors():
            model, request = self.items, self._request(n, filters)
            items = (
                np.arange(model.data.n_items)
                if item is None
                else np.array([model.engine.names.require(item)])
            )
            if self._state_has_neighbours(request):
                lists = listing.similar_from_state(self.dataset, request, items)
            else:
                comparison, counts = model.engine.scorer.comparison, model.engine.stats.counts
                lists = listing.similar_from_data(self.dataset, comparison, counts, request, items)
            return frame_of_rows(self.dataset.cluster.spark, lists, listing.neighbour_columns(model))

    def predict(self, pairs: Any, **options: Any) -> DataFrame:
        """user, item, prediction and source for each pair of a table or list, in the order asked."""
        require_predictor(self.algorithm, self.items.data)
        cluster = self.dataset.cluster
        with one_line_errors():
            if not is_spark_source(pairs):
                pairs, options = cluster.spark.createDataFrame(_as_arrow(pairs, options)), {}
            given = ReadOptions.of(options)
            read = ingest(cluster, open_source(cluster, pairs, given), given, ids_only=True)
            read.warn_of(read.left_out)
            return frame_of_rows(
                cluster.spark, *predictions(self.items, self._predicting_side, self.dataset, read)
            )

    predict_many = predict

    def save(self, path: Location) -> None:
        """Write a model folder, with the histories. It replaces an earlier one only once it is whole."""
        with one_line_errors():
            write_folder(self._with_baseline, self.dataset, self.dataset.cluster.path(path), self._inputs)

    def to_local(self) -> Model:
        """The item side, as an ordinary model that answers for histories. It knows no user by id."""
        require_item_side(self.items, "cannot be exported")
        with one_line_errors():
            return self._with_baseline

    def export(self, path: Location) -> None:
        """Write `to_local()` as an ordinary model file, on the driver."""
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
    def _side(self) -> Broadcast[BroadcastModel]:
        return self.dataset.cluster.broadcast(BroadcastModel(self.items.contents))

    @cached_property
    def _predicting_side(self) -> Broadcast[BroadcastModel]:
        return self.dataset.cluster.broadcast(BroadcastModel(self._with_baseline.contents))

    def _request(self, n: int, filters: dict[str, Any]) -> Request:
        selection = self.items.engine.selection(**filters)
        return Request(self._side, whole_number("n", n, 1), selection)

    def _state_has_neighbours(self, request: Request) -> bool:
        algorithm = self.algorithm
        if isinstance(algorithm, ItemKNN) and algorithm.rank_by == "sum":
            # k must not cut a long or a filtered list short, and the state has no similarities below 0.
            k = algorithm.neighbours_for("sum")
            is_whole = k is None or (request.n <= k and bool(request.allowed.all()))
            return is_whole and algorithm.positive_only
        return isinstance(algorithm, RP3Beta) or isinstance(self.items.engine.scorer, Factors)


def load(path: Location, spark: SparkSession | None = None, *, scratch: Location | None = None) -> SparkModel:
    """Open a model folder. Its users are read when they are needed, so it must stay in place."""
    with one_line_errors():
        cluster = Cluster(spark or session(), scratch)
        folder = cluster.path(path)
        return SparkModel(*read_folder(cluster, folder), [folder])


def require_item_side(model: Model, outcome: str) -> None:
    if listing.needs_everyone(model.algorithm):
        name = model.algorithm.name + (
            "" if model.algorithm.name == "user-knn" else " with rank_by=prediction"
        )
        raise AlsoLikedError(
            f"{name} works from all users' histories, so it {outcome}; use item-knn, rp3beta, als or ials"
        )


def returned_or_written(
    frame: DataFrame, output: Location | None, inputs: Iterable[HadoopPath]
) -> DataFrame | None:
    if output is None:
        return frame
    with (
        replacing(HadoopPath.of(frame.sparkSession, output), "lists", inputs) as folder,
        task("Recommending"),
    ):
        frame.write.parquet(folder.uri)
        written_parts(folder)
    return None


def _as_arrow(pairs: Any, options: dict[str, Any]) -> Any:
    return read_pairs(pairs, **options).cast(pl.String).to_arrow()
