"""`fit`: from a Spark table and a SPEC to a model."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from typing import Any

import numpy as np

from alsoliked.algorithms.algorithm import Algorithm, algorithm_classes
from alsoliked.algorithms.alternating import Alternating
from alsoliked.algorithms.item_knn import ItemKNN
from alsoliked.algorithms.popular import Popular
from alsoliked.algorithms.rp3beta import PATHS, RP3Beta
from alsoliked.algorithms.scorers.base import State
from alsoliked.algorithms.scorers.item_weights import sparse_state
from alsoliked.algorithms.user_knn import UserKNN
from alsoliked.api import Spec, parse_spec
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import count
from alsoliked.data.item_names import ItemNames
from alsoliked.errors import AlsoLikedError, unknown, whole_number
from alsoliked.io import ReadOptions
from alsoliked.kernels.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.model.model import Model
from alsoliked.model.saving import Contents
from alsoliked.progress import log, task
from alsoliked.ranking.filters import FILTER_NAMES, Filters
from alsoliked.ranking.item_stats import ItemStats
from alsoliked.spark.blocks import Block
from alsoliked.spark.cluster import Cluster, require_broadcastable
from alsoliked.spark.dataset import Dataset, assemble
from alsoliked.spark.factorising import factorise
from alsoliked.spark.failures import SPARK_ERRORS, one_line_errors
from alsoliked.spark.hadoop_fs import Location
from alsoliked.spark.ingesting import ingest
from alsoliked.spark.model import SparkModel
from alsoliked.spark.similarity import FEWEST_GROUPS, Groups, groups_for, item_groups, nearest_of, rounds_for
from alsoliked.spark.sources import Source, open_source, session_for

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
    """Fit a model to a Spark DataFrame, or to CSV or Parquet files at any paths that Spark can read.

    `options` are input options and filters. `blocks` is the number of parts that the users are cut into.
    `scratch` is a folder that every machine can reach, where a copy of the input is kept.
    """
    chosen, (reading, filters) = supported(algorithm, seed), split_options(options)
    defaults = Filters().changed(filters)
    with one_line_errors(), closed_on_failure(Cluster(session_for(data), scratch)) as cluster:
        return fit_source(cluster, open_source(cluster, data, reading), chosen, reading, defaults, blocks)


def supported(algorithm: Spec, seed: int | None = None) -> Algorithm:
    chosen = parse_spec(algorithm, seed)
    if not (isinstance(chosen, Algorithm) and chosen.runs_on_spark):
        *others, last = (name for name, cls in algorithm_classes().items() if cls.runs_on_spark)
        raise AlsoLikedError(f"{chosen.name} does not run on Spark; choose {', '.join(others)} or {last}")
    return chosen


def split_options(options: dict[str, Any]) -> tuple[ReadOptions, dict[str, Any]]:
    """The input options, and the filters."""
    reading = [each.name for each in fields(ReadOptions)]
    if "threads" in options:
        raise AlsoLikedError("threads is not for Spark, where each task has spark.task.cpus; leave it out")
    for name in options.keys() - {*reading, *FILTER_NAMES}:
        raise unknown("option", name, [*FILTER_NAMES, *reading])
    filters = {name: value for name, value in options.items() if name in FILTER_NAMES}
    return ReadOptions(**{name: options[name] for name in options.keys() - filters.keys()}), filters


def checked_blocks(blocks: int | None) -> int | None:
    if blocks is not None and whole_number("blocks", blocks, 1) > _MOST_BLOCKS:
        raise AlsoLikedError(f"blocks may be at most {_MOST_BLOCKS:,}, not {blocks:,}")
    return blocks


@contextmanager
def closed_on_failure(cluster: Cluster) -> Iterator[Cluster]:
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
    checked_blocks(blocks)
    read = ingest(cluster, source, reading)
    dataset, raw_blocks = assemble(
        cluster, read, blocks, FEWEST_GROUPS if isinstance(algorithm, UserKNN) else 2
    )
    dataset = replace(dataset, blocks=dataset.blocks.cached())
    try:
        algorithm, stats = _resolved(algorithm, dataset)
        raw_blocks.release()
        filters.allowed(ItemNames(dataset.data.items, dataset.data.catalogue), stats)
        if isinstance(algorithm, Alternating):
            state, with_vectors = factorise(algorithm, dataset, stats.counts)
            dataset.blocks.release()
            dataset = replace(dataset, blocks=with_vectors)
        else:
            state = _learnt(algorithm, dataset, stats)
    except BaseException:
        with suppress(*SPARK_ERRORS):
            raw_blocks.release()
            dataset.blocks.release()
        raise
    return SparkModel(
        Model(Contents(algorithm, state, dataset.data, filters, stats=stats)), dataset, source.paths
    )


def _resolved(algorithm: Algorithm, dataset: Dataset) -> tuple[Algorithm, ItemStats]:
    """The parameters with each `auto` worked out, and the items' statistics, in one pass."""
    data = dataset.data
    is_sized_by_users = isinstance(algorithm, Alternating)
    checked = algorithm.resolved_over(data, dataset.total) if is_sized_by_users else algorithm.resolved(data)
    like = dataset.cluster.broadcast(replace(data, catalogue=None, fixed_clock=data.clock))

    def facts(block: Block) -> tuple[Any, ...]:
        stats = ItemStats.of(block.as_data(like.value), checked.fallback_half_life)
        return stats.counts, stats.popularity.astype(np.float64), stats.last_seen

    with task("Counting"):
        counts, popularity, last_seen = dataset.blocks.map(facts).reduce(
            lambda a, b: (a[0] + b[0], a[1] + b[1], np.fmax(a[2], b[2]))
        )
    return checked, ItemStats(counts, popularity.astype(np.float32), last_seen, data.clock)


def _learnt(algorithm: Algorithm, dataset: Dataset, stats: ItemStats) -> State:
    if isinstance(algorithm, Popular):
        return {"likes": stats.popularity}
    if isinstance(algorithm, RP3Beta):
        return sparse_state(_walks(algorithm, dataset, stats.counts))
    if not isinstance(algorithm, ItemKNN) or algorithm.rank_by == "prediction":
        return {}
    groups = groups_for(dataset, algorithm.comparison_for("sum", dataset.data), stats.counts, of_users=False)
    weights = _gathered(dataset, groups, algorithm.neighbours_for("sum"), "Comparing items")
    if not len(weights.indices):
        log.warning("No two items are similar under these settings, so lists will hold popular items only.")
    return sparse_state(weights)


def _walks(algorithm: RP3Beta, dataset: Dataset, counts: Array) -> Sparse:
    likes = algorithm.weights_for(dataset.data).likes

    def liked(histories: Histories) -> tuple[Array]:
        edges = likes(histories)
        return (count(edges.indices, edges.n_cols, edges.values),)

    (degrees,) = dataset.total(liked)
    discounts = algorithm.discounts(degrees)
    groups = item_groups(
        dataset,
        counts,
        PATHS,
        lambda histories: algorithm.half_paths(likes(histories)),
        lambda first, members: discounts[first : first + members.n_rows],
    )
    return algorithm.finished(_gathered(dataset, groups, algorithm.k, "Walking"), degrees)


def _gathered(dataset: Dataset, groups: Groups, k: int | None, label: str) -> Sparse:
    """Every item's k nearest, on the driver."""
    n_items, instead = dataset.data.n_items, "set a smaller k, or use ials"
    each, met = min(k or n_items, n_items), sum(size.squares for size in dataset.block_sizes)
    job = f"keeping {k or 'all'} neighbours of each of {n_items:,} items"
    require_broadcastable(8.0 * min(n_items * each, met), dataset.cluster.limit, job, instead)
    rounds = rounds_for(min(groups.largest * min(each * len(groups), n_items), met), job, instead)
    with task(label):
        found = sorted(nearest_of(groups, k, rounds).collect(), key=lambda near: near.first)
    return Sparse.stacked([near.table for near in found], n_items)
