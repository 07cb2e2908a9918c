"""Interactions on a cluster: blocks of users on the executors, and the items on the driver."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
from pyspark.sql import DataFrame

from alsoliked.algorithms.baseline import Baseline, Ratings
from alsoliked.data.catalogue import Catalogue
from alsoliked.data.histories import Histories
from alsoliked.data.ids import Ids, normalise, same_type
from alsoliked.data.interactions import Feedback, Interactions
from alsoliked.data.partial import PartialInteractions
from alsoliked.data.scale import Scale
from alsoliked.io.attributes.beside import most_frequent_titles
from alsoliked.io.attributes.reading import read_catalogue
from alsoliked.io.notices import counted
from alsoliked.io.table import BadRows, shown
from alsoliked.kernels.jit import Array
from alsoliked.kernels.sparse import Sparse, starts
from alsoliked.progress import log, task
from alsoliked.spark.blocks import (
    Block,
    BlockSize,
    BlockStats,
    RawBlock,
    block_count,
    numbered,
    raw_blocks_of,
)
from alsoliked.spark.cluster import Cluster, require_broadcastable
from alsoliked.spark.ingesting import IngestedInput, type_of
from alsoliked.spark.lazy_rdd import LazyRDD

Values = Callable[[Histories], Sparse]


@dataclass(frozen=True)
class Dataset:
    cluster: Cluster
    blocks: LazyRDD[Block]
    block_sizes: list[BlockSize]
    bounds: pl.Series
    """The id with which each block after the first begins."""
    user_type: Any
    data: Interactions
    """With the items, the scale and the clock, and no users."""

    @property
    def n_users(self) -> int:
        return sum(size.users for size in self.block_sizes)

    @property
    def n_pairs(self) -> int:
        return sum(size.pairs for size in self.block_sizes)

    @property
    def first_users(self) -> Array:
        """Each block's first user, and then the number of users."""
        return starts(np.array([size.users for size in self.block_sizes]))

    def total(self, function: Callable[[Histories], tuple[Any, ...]]) -> tuple[Any, ...]:
        """The sum over all blocks of each number or item-sized array that `function` gives."""
        results = self.blocks.map(lambda block: function(block.histories))
        return results.reduce(lambda a, b: tuple(x + y for x, y in zip(a, b, strict=True)))

    def ratings(self, values: Values = Histories.rated) -> Ratings:
        """The table that `values` makes of all histories, as `Baseline` takes it."""
        return lambda function: self.total(lambda histories: function(values(histories)))

    @cached_property
    def baseline(self) -> Baseline:
        with task("Fitting the baseline"):
            return Baseline.fitted(self.ratings())


def without_users(data: Interactions) -> Interactions:
    return replace(
        _items_only(data.items, data.feedback, data.scale), catalogue=data.catalogue, fixed_clock=data.clock
    )


def _items_only(items: Ids, feedback: Feedback, scale: Scale | None) -> Interactions:
    nobody, nothing = Ids(pl.Series([], dtype=pl.Int64)), Sparse.stacked([], len(items))
    return PartialInteractions(nobody, items, *nothing[:3], feedback, scale)


def assemble(
    cluster: Cluster,
    read: IngestedInput,
    blocks: int | None,
    fewest: int = 2,
    like: Interactions | None = None,
) -> tuple[Dataset, LazyRDD[RawBlock]]:
    """The dataset, and the cached drafts that it is made from. With `like`, the items are that model's."""
    if not read.stats.n_kept:
        raise read.nothing_left(read.left_out)
    feedback = read.feedback() if like is None else like.feedback
    blank = like.scale.high if like is not None and like.scale else 1.0
    raw_blocks = raw_blocks_of(
        read, feedback, blocks or block_count(read.stats, cluster.cores, fewest), blank
    ).cached()
    with task("Sorting"):
        block_stats = raw_blocks.map(BlockStats.of).reduce(partial(BlockStats.merged, limit=cluster.limit))
    if not block_stats.blocks:
        raise read.nothing_left(read.left_out + block_stats.dropped)
    data = _described(cluster, read, feedback, block_stats) if like is None else like
    addresses = sorted(block_stats.blocks)
    block_sizes = [block_stats.blocks[address][1] for address in addresses]
    first_users = starts(np.array([size.users for size in block_sizes])).tolist()
    numbering = {address: (number, first_users[number]) for number, address in enumerate(addresses)}
    items = cluster.broadcast(Ids(data.items.values))

    def block(raw: RawBlock) -> Iterator[Block]:
        if raw.address in numbering:
            yield numbered(raw, *numbering[raw.address], items.value)

    bounds = pl.concat([block_stats.blocks[address][0] for address in addresses])[1:]
    dataset = Dataset(
        cluster,
        raw_blocks.flat_map(block),
        block_sizes,
        bounds,
        type_of(block_stats.user_type_witnesses),
        data,
    )
    _announce(read, dataset, block_stats)
    return dataset, raw_blocks


def _described(
    cluster: Cluster, read: IngestedInput, feedback: Feedback, block_stats: BlockStats
) -> Interactions:
    counts = block_stats.items.with_columns(normalise(block_stats.items["item"]))
    items = Ids(counts.sort("users", "item", descending=[True, False])["item"])
    scale = None
    if feedback == "ratings":
        seen = (0.0, 1.0) if np.isnan(block_stats.lowest) else (block_stats.lowest, block_stats.highest)
        scale = Scale(*read.options.scale) if read.options.scale else Scale.covering(*seen)
    data = replace(_items_only(items, feedback, scale), catalogue=_catalogue(cluster, read, items))
    return replace(data, fixed_clock=block_stats.clock, event_weights=read.options.event_weights)


def _catalogue(cluster: Cluster, read: IngestedInput, items: Ids) -> Catalogue | None:
    options, beside = read.options, None
    if read.roles.title:
        counts = read.batches.flat_map(lambda batch: [] if batch.titles is None else [batch.titles])
        titles = counts.reduce(partial(_titles, cluster.limit))
        beside = most_frequent_titles([titles], is_sure=options.title_col is not None)
        options = replace(options, title_col=None)
    if (source := options.items) is None:
        return beside
    bad_rows = BadRows(options.skip_bad_rows)
    with ExitStack() as stack:
        if isinstance(source, DataFrame):
            source = source.toArrow()
        elif isinstance(source, str) and ":/" in source:
            place = cluster.path(source)
            is_table = place.is_folder() and not place.is_local
            source = (
                cluster.spark.read.parquet(place.pattern).toArrow()
                if is_table
                else stack.enter_context(place.downloaded())
            )
        given, _ = read_catalogue(source, options, items, read.roles.item, bad_rows)
    if bad_rows.count:
        log.warning(f"Left out {counted({'bad rows': bad_rows.count})} of the catalogue: {bad_rows.first}")
    return beside.updated(given) if beside else given


def _titles(limit: float, *counts: pl.DataFrame) -> pl.DataFrame:
    ids = same_type(*(part["item"] for part in counts))
    both = pl.concat(
        [
            part.with_columns(each, pl.col("len").cast(pl.Int64))
            for part, each in zip(counts, ids, strict=True)
        ]
    )
    titles = both.group_by("item", "title").sum()
    require_broadcastable(titles.estimated_size(), limit, "the titles", "give --title-col=none")
    return titles


def _announce(read: IngestedInput, dataset: Dataset, block_stats: BlockStats) -> None:
    scale = dataset.data.scale
    kind = f"ratings from {scale}" if scale else "implicit interactions"
    roles = ", ".join(f"{role} = {shown(name)[1:-1]}" for role, name in read.roles.columns().items())
    log.info(
        f"Read {read.source.table.name}: {dataset.n_pairs:,} {kind}, {dataset.n_users:,} users, "
        f"{len(block_stats.items):,} items ({roles}; {len(dataset.block_sizes):,} blocks)"
    )
    read.warn_of(read.left_out + block_stats.dropped)
    if unknown := int((dataset.data.items.positions(block_stats.items["item"]) < 0).sum()):
        what = "1 item is" if unknown == 1 else f"{unknown:,} items are"
        log.warning(f"{what} unknown to the model and left out of the histories.")
