"""Making blocks: bringing each user's rows together, and finding what the driver needs to know of them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from alsoliked.data.building import ZERO_ROWS, build_table
from alsoliked.data.clock import Clock
from alsoliked.data.effects import with_effects
from alsoliked.data.event_kinds import EventKinds
from alsoliked.data.event_table import ID_COLUMNS, EventTable
from alsoliked.data.ids import Ids, same_type
from alsoliked.data.interactions import Feedback, Interactions
from alsoliked.data.origin.read_report import ReadReport
from alsoliked.io.columns.names import is_visit
from alsoliked.io.reading.assembling import SHARED_ROWS
from alsoliked.kernels.runtime.jit import Array
from alsoliked.spark.input.blocks import BlockSize, block_of, by_address
from alsoliked.spark.input.ingesting import BatchOrder, IngestedInput, InputStats, RowBatch, example_ids
from alsoliked.spark.input.overlaps import Overlap, each_event_once
from alsoliked.spark.runtime.cluster import require_broadcastable
from alsoliked.spark.runtime.lazy_rdd import LazyRDD, shuffle

_MOST_ROWS, _MOST_USERS = 2_000_000, 100_000  # roughly the most that one block may have
_FEWEST_ROWS = 50_000  # the fewest that are worth a block of their own
_BYTES_PER_ITEM = 40  # counts, times and positions, besides its id


class RawBlock(NamedTuple):
    """A block as if its rows had been read alone, before the items have their numbers among all blocks."""

    address: int
    data: Interactions
    overlap: Overlap

    def among(self, whole: Interactions) -> Interactions:
        """All its rows, with the items and kinds of event numbered as in the `whole`, which has them all."""
        table = self.data.event_table().renumbered(self.data.users, whole.items)
        if whole.log is not None:
            table = table.with_ids(kinds=whole.log.kinds)
        return replace(self.data, items=whole.items).with_rows(table)


@dataclass
class BlockStats:
    """What the driver needs to know about the raw blocks."""

    items: pl.DataFrame
    """The columns item and users: each item's id, and its number of users."""
    guest_items: Ids
    """The items that, within some block, only guests have had."""
    sizes: dict[int, BlockSize]
    """The size of each block, by its address."""
    dropped: Counter[str]
    example_users: set[str]
    """The `example_ids` that decide the type of the users' ids."""
    extremes: Array
    """Each block's lowest and highest value."""
    clock: Clock
    undecided: int
    """The number of rows that count again, although an earlier export may have them. See `Overlap`."""

    @classmethod
    def of(cls, raw: RawBlock) -> "BlockStats":
        """The statistics of `raw` alone."""
        data = raw.data
        return cls(
            pl.DataFrame({"item": data.items.values, "users": data.item_counts}),
            data.guest_items,
            {raw.address: BlockSize.of(data)},
            Counter({SHARED_ROWS: raw.overlap.dropped}) + Counter(data.report.dropped),
            example_ids(data.users.values),
            np.array([each.reduce(data.values, initial=np.nan) for each in (np.fmin, np.fmax)], np.float32),
            Clock.of(data.times),
            raw.overlap.undecided,
        )

    def merged(self, other: "BlockStats", limit: float) -> "BlockStats":
        """These statistics added to `other`. It is an error if the items take more than `limit` bytes."""
        items = stacked([self.items, other.items]).group_by("item").sum()
        size = items.estimated_size() + _BYTES_PER_ITEM * len(items)
        require_broadcastable(size, limit, f"the ids of {len(items):,} items or more", "check --item-col")
        return BlockStats(
            items,
            self.guest_items.extended(other.guest_items),
            self.sizes | other.sizes,
            self.dropped + other.dropped,
            self.example_users | other.example_users,
            np.append(self.extremes, other.extremes),
            self.clock.merged(other.clock),
            self.undecided + other.undecided,
        )


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """`frames` end to end, with the first's columns. A column of ids becomes text if it is text in any."""
    for name in ID_COLUMNS.keys() & frames[0].columns:
        columns = same_type(*(frame[name] for frame in frames))
        frames = [frame.with_columns(ids) for frame, ids in zip(frames, columns, strict=True)]
    return pl.concat(
        [frame.select(frames[0].columns) for frame in frames], how="vertical_relaxed", rechunk=True
    )


def block_count(stats: InputStats, cores: int, fewest: int) -> int:
    """At least `fewest` blocks, and enough to bound a task's memory and to keep `cores` busy."""
    for_memory = max(stats.n_with_guests / _MOST_ROWS, stats.estimated_users / _MOST_USERS)
    blocks = int(np.ceil(max(for_memory, min(cores, stats.n_kept / _FEWEST_ROWS), fewest)))
    return blocks if blocks <= cores else -(-blocks // cores) * cores


def raw_blocks_of(
    read: IngestedInput, bounds: pl.Series, feedback: Feedback, kinds: EventKinds, default_value: float
) -> LazyRDD[RawBlock]:
    """Bring each user's rows together, and build each block as one machine builds a whole table.

    A guest's basket goes whole to one block, which a hash of its id chooses.

    Args:
        read: The converted rows.
        bounds: The user id at which each block after the first begins.
        feedback: Whether the values are ratings, or amounts that add up.
        kinds: What the kinds of event mean.
        default_value: The value of every row, where the input has no values.
    """
    stats, ordered, n_blocks = read.stats, read.options.ordered, len(bounds) + 1
    exports, has_visits = read.exports.numbers, is_visit(read.roles.basket)
    unused = ["time"] * (not stats.has_times) + ["kind"] * (not len(stats.kind_ids))
    may_overlap = read.exports.are_several and feedback == "implicit"
    first_places = first_places_of(Counter(stats.kept) + Counter(stats.guests))
    stride = stats.n_with_guests // 2**31 + 1  # places have 32 bits, so very many rows share some

    def with_values(rows: pl.DataFrame) -> pl.DataFrame:
        if "value" not in rows.columns:
            return rows.with_columns(value=pl.lit(default_value, pl.Float32))
        rows = rows.cast({"value": pl.Float32})
        return rows.with_columns(pl.col("value").fill_null(1)) if feedback == "implicit" else rows

    def prepared(rows: pl.DataFrame, order: BatchOrder, places: Array, *, is_cancelled: bool) -> pl.DataFrame:
        if ordered:
            rows = rows.with_columns(place=((first_places.get(order, 0) + places) // stride).astype(np.int32))
        if may_overlap:
            export = pl.lit(exports[order[0].file], pl.Int32)
            rows = rows.with_columns(export=export, is_cancelled=is_cancelled)
        return with_values(rows).drop(unused, strict=False)

    def sent(batch: RowBatch) -> Iterator[tuple[int, RowBatch]]:
        of_guests = np.empty(0, np.int64) if batch.guests is None else batch.guests["place"].to_numpy()
        of_users = np.delete(np.arange(len(batch.rows) + len(of_guests)), of_guests)
        frames = [
            prepared(rows, batch.order, places, is_cancelled=False)
            for rows, places in ((batch.rows, of_users), (batch.guests, of_guests))
            if rows is not None
        ]
        if may_overlap:
            frames += [
                prepared(rows, batch.order, np.zeros(len(rows)), is_cancelled=True)
                for rows in batch.cancelled
            ]
        rows = stacked(frames)
        addresses = block_of(rows["user"], bounds)
        if (is_guest := rows["user"].is_null()).any():
            hashes = rows["basket"].filter(is_guest).cast(pl.String).hash()
            addresses[is_guest.to_numpy()] = hashes.to_numpy() % n_blocks
        for address, part in by_address(addresses, rows):
            yield address, RowBatch(batch.order, part)

    def built(received: tuple[Any, ...]) -> RawBlock:
        address, batches = received
        rows = stacked([batch.rows for batch in sorted(batches, key=lambda batch: batch.order)])
        rows, overlap = each_event_once(rows, has_visits, kinds) if may_overlap else (rows, Overlap())
        data = _built(rows, feedback, kinds, has_visits)
        return RawBlock(address, _with_users_sorted_as(bounds.dtype, data), overlap)

    return shuffle(n_blocks, read.batches.flat_map(sent)).map(built)


def first_places_of(lengths: dict[BatchOrder, int]) -> dict[BatchOrder, int]:
    """The place of each batch's first row, where the batches have these `lengths`."""
    orders = sorted(lengths)
    return dict(zip(orders, accumulate((lengths[each] for each in orders), initial=0), strict=False))


def _built(rows: pl.DataFrame, feedback: Feedback, kinds: EventKinds, has_visits: bool) -> Interactions:
    """The interactions of a block's `rows`. If they are ordered, they have the column place."""
    table, dropped = EventTable.from_frame(rows, ordered="place" in rows.columns), {}
    if table.ordered:
        table.rows.sequence = rows["place"].to_numpy()
    if has_visits:
        table.rows.in_visit = np.ones(len(rows), np.bool_)
    if feedback == "implicit":
        dropped[ZERO_ROWS] = int(np.count_nonzero(table.rows.users[table.rows.values == 0] >= 0))
        table = with_effects(table, kinds)
    return build_table(table, feedback, report=ReadReport(len(rows), dropped))


def block_bounds(stats: InputStats, blocks: int) -> pl.Series:
    """The user id at which each block after the first begins, so that all have about as many rows."""
    id_type = stats.id_type("user")
    users = pl.concat([users.cast(id_type) for users, _ in stats.sample])
    weights = np.concatenate([np.full(len(users), weight) for users, weight in stats.sample])
    order = users.arg_sort().to_numpy()
    before = np.cumsum(weights[order])
    chosen = np.searchsorted(before, before[-1] * np.arange(1, blocks) / blocks, side="right")
    return users.gather(order[chosen]).unique().sort()


def _with_users_sorted_as(id_type: Any, data: Interactions) -> Interactions:
    """A block whose ids all look like integers must still be sorted as text if other blocks are."""
    users = Ids(data.users.values.cast(id_type).sort())
    if data.users.values.dtype == id_type or id_type != pl.String:
        return replace(data, users=users)
    return replace(data, users=users).with_rows(data.event_table().renumbered(users, data.items))
