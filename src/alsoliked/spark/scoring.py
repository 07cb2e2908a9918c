"""`recommend`: lists for a Spark table of histories, from a model that was fitted anywhere."""

import os
from dataclasses import replace
from typing import Any, overload

from pyspark.sql import DataFrame

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.combined import Blend, Paired
from alsoliked.algorithms.personal_rank import PersonalRank
from alsoliked.errors import AlsoLikedError, whole_number
from alsoliked.io import ReadOptions
from alsoliked.model.model import Model, load
from alsoliked.model.saving import Contents
from alsoliked.progress import log
from alsoliked.spark.cluster import Cluster, require_broadcastable
from alsoliked.spark.dataframes import frame_of_rows
from alsoliked.spark.dataset import assemble, without_users
from alsoliked.spark.failures import one_line_errors
from alsoliked.spark.fitting import checked_blocks, closed_on_failure, split_options
from alsoliked.spark.folders import read_folder
from alsoliked.spark.hadoop_fs import HadoopPath, Location, check_replaceable
from alsoliked.spark.ingesting import ingest
from alsoliked.spark.lists import BroadcastModel, Request, list_columns, needs_everyone
from alsoliked.spark.model import SparkModel, require_item_side, returned_or_written
from alsoliked.spark.sources import Source, open_source, session_for

AnyModel = Model | SparkModel | Location


@overload
def recommend(
    model: AnyModel, histories: Any, n: int = ..., *, output: None = ..., **options: Any
) -> DataFrame: ...
@overload
def recommend(model: AnyModel, histories: Any, n: int = ..., *, output: Location, **options: Any) -> None: ...
def recommend(
    model: AnyModel,
    histories: Any,
    n: int = 10,
    *,
    output: Location | None = None,
    blocks: int | None = None,
    scratch: Location | None = None,
    **options: Any,
) -> DataFrame | None:
    """A list for each user of `histories`, from their rows in it alone, as `recommend(history=...)` gives.

    `model` is a model or the path of its file or folder. `histories` and the options are as in `fit`.
    """
    reading, filters = split_options(options)
    with one_line_errors(), closed_on_failure(Cluster(session_for(histories), scratch)) as cluster:
        local, inputs = open_model(cluster, model)
        source = open_source(cluster, histories, reading)
        inputs += source.paths
        if output is not None:
            check_replaceable(cluster.path(output), "lists", inputs)
        frame = score_source(cluster, local, source, n, reading, filters, blocks)
        if (result := returned_or_written(frame, output, inputs)) is None:
            cluster.close()
        return result


def open_model(cluster: Cluster, model: AnyModel) -> tuple[Model, list[HadoopPath]]:
    if isinstance(model, Model):
        return model, []
    if isinstance(model, SparkModel):
        return model.items, []
    if not isinstance(model, str | os.PathLike):
        raise AlsoLikedError(f"give a model, or the path of one, not {type(model).__name__}")
    if (place := cluster.path(model)).is_folder() or not place.exists():
        return read_folder(cluster, place)[0], [place]
    with place.downloaded() as path:
        return load(path), [place]


def score_source(
    cluster: Cluster,
    model: Model,
    source: Source,
    n: int,
    reading: ReadOptions,
    filters: dict[str, Any],
    blocks: int | None,
) -> DataFrame:
    n, blocks, selection = whole_number("n", n, 1), checked_blocks(blocks), model.engine.selection(**filters)
    reading, contents = _as_the_model_reads(reading, model), _to_broadcast(model)
    size = sum(array.nbytes for array in contents.state.values()) + 16 * len(contents.data)
    require_broadcastable(size, cluster.limit, "the model", "use a smaller one")
    dataset, raw_blocks = assemble(cluster, ingest(cluster, source, reading), blocks, like=model.data)
    raw_blocks.release()  # nothing would free them later, and the lists take one more pass at most
    request = Request(cluster.broadcast(BroadcastModel(contents)), n, selection)
    return frame_of_rows(
        cluster.spark, dataset.blocks.flat_map(request.lists), list_columns(dataset.user_type, model)
    )


def _as_the_model_reads(options: ReadOptions, model: Model) -> ReadOptions:
    feedback, scale = model.data.feedback, model.data.scale
    if options.items is not None:
        raise AlsoLikedError("--items is for training: the lists have the model's own titles; leave it out")
    told = options.feedback or (
        "ratings" if options.scale else "implicit" if options.event_weights else feedback
    )
    if told != feedback or (scale and options.scale not in (None, scale)):
        holds = f"ratings from {scale}" if scale else "implicit feedback"
        raise AlsoLikedError(f"the model holds {holds}; leave out --feedback, --scale and --event-weights")
    return replace(options, feedback=feedback, scale=scale)


def _to_broadcast(model: Model) -> Contents:
    """The model without its users, where its lists do not depend on them."""
    state = {name: array for name, array in model.contents.state.items() if name.split("/")[-1] != "users"}
    data = without_users(model.data)
    if _compares_with_users(model.algorithm):
        if not model.data.complete:
            require_item_side(model, "cannot score other histories")
        log.info("This method works from the model file's own histories, so every executor is sent them.")
        data = replace(model.data, log=None)
    return replace(model.contents, state=state, data=data, stats=model.engine.stats, notes={})


def _compares_with_users(algorithm: Algorithm) -> bool:
    if isinstance(algorithm, Blend | Paired):
        rankers = algorithm.parts[:1] if isinstance(algorithm, Paired) else algorithm.parts
        return any(map(_compares_with_users, rankers))
    return isinstance(algorithm, PersonalRank) or needs_everyone(algorithm)
