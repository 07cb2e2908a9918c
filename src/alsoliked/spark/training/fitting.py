"""`fit`: from a Spark table and a SPEC to a model."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from typing import Any

from alsoliked.algorithms.algorithm import Algorithm, not_on_spark
from alsoliked.api import Spec, parse_spec
from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.errors import AlsoLikedError, unknown, whole_number
from alsoliked.io import ReadOptions
from alsoliked.model.file.saving import Contents
from alsoliked.model.model import Model
from alsoliked.ranking.filters import FILTER_NAMES, Filters
from alsoliked.spark.input.dataset import assemble
from alsoliked.spark.input.ingesting import ingest
from alsoliked.spark.input.sources import Source, open_source, session_for
from alsoliked.spark.model import SparkModel
from alsoliked.spark.runtime.cluster import Cluster
from alsoliked.spark.runtime.failures import SPARK_ERRORS, one_line_errors
from alsoliked.spark.runtime.hadoop_fs import Location
from alsoliked.spark.training.similarity import FEWEST_GROUPS
from alsoliked.spark.training.trainers import train

_MOST_BLOCKS = 20_000


def fit(
    data: Any,
    algorithm: Spec = "ials",
    *,
    seed: int | None = None,
    blocks: int | None = None,
    scratch: Location | None = None,
    **options: Any,
) -> SparkModel:
    """Fit a model on Spark.

    Args:
        data: A Spark DataFrame, or paths of CSV or Parquet files that Spark can read.
        algorithm: The SPEC of an algorithm that runs on Spark.
        seed: Seed of the algorithm's random numbers.
        blocks: The number of parts that the users are cut into. By default, what suits the data.
        scratch: A folder that every machine can reach, for a working copy of the input.
        **options: Input options and filters. The model keeps the filters as its defaults.
    """
    chosen, (reading, filters) = supported(algorithm, seed), split_options(options)
    defaults = Filters().changed(filters)
    with one_line_errors(), closed_on_failure(Cluster(session_for(data), scratch)) as cluster:
        return fit_source(cluster, open_source(cluster, data, reading), chosen, reading, defaults, blocks)


def supported(algorithm: Spec, seed: int | None = None) -> Algorithm:
    """Parse the SPEC `algorithm`, with `seed`. It is an error if it does not run on Spark."""
    chosen = parse_spec(algorithm, seed)
    if not (isinstance(chosen, Algorithm) and chosen.runs_on_spark):
        raise not_on_spark(chosen.name)
    return chosen


def split_options(options: dict[str, Any]) -> tuple[ReadOptions, dict[str, Any]]:
    """`options` divided into the input options and the filters."""
    reading = [each.name for each in fields(ReadOptions)]
    if "threads" in options:
        raise AlsoLikedError("threads is not for Spark, where each task has spark.task.cpus; leave it out")
    for name in options.keys() - {*reading, *FILTER_NAMES}:
        raise unknown("option", name, [*FILTER_NAMES, *reading])
    filters = {name: value for name, value in options.items() if name in FILTER_NAMES}
    return ReadOptions(**{name: options[name] for name in options.keys() - filters.keys()}), filters


def checked_blocks(blocks: int | None) -> int | None:
    """Return the number of `blocks` that the user asked for, or raise an error if it is out of range."""
    if blocks is not None and whole_number("blocks", blocks, 1) > _MOST_BLOCKS:
        raise AlsoLikedError(f"blocks may be at most {_MOST_BLOCKS:,}, not {blocks:,}")
    return blocks


@contextmanager
def closed_on_failure(cluster: Cluster) -> Iterator[Cluster]:
    """Yield `cluster`, and delete its scratch folder if the block fails."""
    try:
        yield cluster
    except BaseException:
        with suppress(*SPARK_ERRORS):
            cluster.close()
        raise


def fit_source(
    cluster: Cluster,
    source: Source,
    algorithm: Algorithm,
    reading: ReadOptions,
    filters: Filters,
    blocks: int | None,
) -> SparkModel:
    """`fit`, once its arguments are checked: `source` is read under `reading`, in `blocks` blocks."""
    checked_blocks(blocks)
    read = ingest(cluster, source, reading)
    fewest = FEWEST_GROUPS if algorithm.needs_all_histories else 2
    dataset, raw_blocks = assemble(cluster, read, blocks, fewest=fewest)
    dataset = replace(dataset, blocks=dataset.blocks.cached())
    try:
        algorithm = algorithm.resolved_over(dataset)
        stats = dataset.item_stats(algorithm.fallback_half_life)
        dataset = replace(dataset, data=replace(dataset.data, absent_totals=stats.as_totals()))
        raw_blocks.release()
        filters.check(ItemNames(dataset.data), stats)
        state, with_vectors = train(algorithm, dataset)
        if with_vectors is not None:
            dataset.blocks.release()
            dataset = replace(dataset, blocks=with_vectors)
    except BaseException:
        with suppress(*SPARK_ERRORS):
            raw_blocks.release()
            dataset.blocks.release()
        raise
    item_side = Model(Contents(algorithm, state, dataset.data, filters))
    return SparkModel(item_side, dataset, source.paths)
