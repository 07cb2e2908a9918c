"""Blocks: the histories of a range of users. No task holds more of the data than a block or two.

Users are in the order of their ids, within and across blocks. So they get the same numbers as on one
machine, and ties between them break the same way.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from alsoliked.data.building import build
from alsoliked.data.clock import Clock
from alsoliked.data.event_table import ID_COLUMNS
from alsoliked.data.events import Events
from alsoliked.data.histories import Histories
from alsoliked.data.ids import Ids, same_type
from alsoliked.data.interactions import Feedback, Interactions
from alsoliked.io.columns.names import is_visit
from alsoliked.io.reading.assembling import SHARED_ROWS
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.model import queries
from alsoliked.spark.input.ingesting import IngestedInput, InputStats, RowBatch, example_ids
from alsoliked.spark.input.overlaps import Overlap, each_event_once
from alsoliked.spark.runtime.cluster import require_broadcastable
from alsoliked.spark.runtime.lazy_rdd import LazyRDD, shuffle

_MOST_ROWS, _MOST_USERS = 2_000_000, 100_000  # roughly the most that one block may have
_FEWEST_ROWS = 50_000  # the fewest that are worth a block of their own
_BYTES_PER_ITEM = 40  # counts, times and positions, besides its id


@dataclass(frozen=True)
class Block:
    """The histories of a range of users, with the items numbered as in the whole model."""

    number: int
    first: int
    """The number of its first user among all users."""
    users: pl.Series
    """The users' ids, ascending."""
    table: Sparse
    """A row for each user. `times` and `repeats` have an element for each of its entries."""
    times: Array | None
    repeats: Array | None
    events: Events | None = None
    """Kept only where order is wanted, and the table and its times do not give it."""
    vectors: Array | None = None
    """A factorisation's vector for each user."""
    barred: dict[bool, Sparse] | None = None
    """`Histories.barred` without and with `include_seen`. Only histories to score have kinds, and so this."""

    @property
    def histories(self) -> Histories:
        """The block as scorers take it, with each user numbered by their row in the block."""
        rows, events = np.arange(self.table.n_rows, dtype=np.int32), self.events
        make_events = None if events is None else lambda: events
        is_stored = self.vectors is not None
        barred = None if self.barred is None else self.barred.__getitem__
        return Histories(self.table, self.times, self.repeats, rows, is_stored, make_events, None, barred)

    def part(self, start: int, stop: int) -> "Block":
        """The users from row `start` up to `stop`."""
        part, users = self.histories.part(start, stop), self.users[start:stop]
        events = None if self.events is None else part.events
        vectors = None if self.vectors is None else self.vectors[start:stop]
        arrays = part.table, part.times, part.repeats
        return Block(self.number, self.first + start, users, *arrays, events, vectors, _barred(part))

    def as_data(self, like: Interactions) -> Interactions:
        """The block as ordinary interactions, with the items and the clock of `like`."""
        indptr, indices, values, _ = self.table
        data = replace(like, users=Ids(self.users), indptr=indptr, indices=indices, values=values)
        return replace(data, times=self.times, repeats=self.repeats, log=None, fixed_clock=like.clock)


class BlockSize(NamedTuple):
    """The size of a block, by which the driver plans its jobs."""

    users: int
    pairs: int
    squares: float
    """The sum of its histories' squared lengths, which bounds the pairs of items that they connect."""


class RawBlock(NamedTuple):
    """A block as if its rows had been read alone, before the items have their numbers among all blocks."""

    address: int
    data: Interactions
    overlap: Overlap

    def numbered(self, number: int, first: int, like: Interactions, keep_events: bool) -> Block:
        """The finished block `number`, whose first user is `first`. Items that `like` lacks are left out."""
        histories = queries.of_table(like, self.data)
        events = histories.events if keep_events and self.data.log is not None else None
        users = self.data.users.values
        arrays = histories.table, histories.times, histories.repeats
        return Block(number, first, users, *arrays, events, barred=_barred(histories))


def _barred(histories: Histories) -> dict[bool, Sparse] | None:
    return None if histories.make_barred is None else {seen: histories.barred(seen) for seen in (False, True)}


@dataclass
class BlockStats:
    """What the driver needs to know about the raw blocks."""

    items: pl.DataFrame
    """The columns item and users: each item's id, and its number of users."""
    blocks: dict[int, tuple[pl.Series, BlockSize]]
    """By address, the first user and the size of each block that is not empty."""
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
        size = BlockSize(
            data.n_users, len(data), float(np.square(np.diff(data.indptr), dtype=np.float64).sum())
        )
        return cls(
            pl.DataFrame({"item": data.items.values, "users": data.item_counts}),
            {raw.address: (data.users.values.gather([0]), size)} if len(data) else {},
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
            self.blocks | other.blocks,
            self.dropped + other.dropped,
            self.example_users | other.example_users,
            np.append(self.extremes, other.extremes),
            self.clock.merged(other.clock),
            self.undecided + other.undecided,
        )


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """`frames` end to end. A column of ids becomes text if it is text in any of them."""
    for name in ID_COLUMNS.keys() & frames[0].columns:
        columns = same_type(*(frame[name] for frame in frames))
        frames = [frame.with_columns(ids) for frame, ids in zip(frames, columns, strict=True)]
    return pl.concat(frames, how="vertical_relaxed", rechunk=True)


def block_count(stats: InputStats, cores: int, fewest: int) -> int:
    """At least `fewest` blocks, and enough to bound a task's memory and to keep `cores` busy."""
    for_memory = max(stats.n_kept / _MOST_ROWS, stats.estimated_users / _MOST_USERS)
    blocks = int(np.ceil(max(for_memory, min(cores, stats.n_kept / _FEWEST_ROWS), fewest)))
    return blocks if blocks <= cores else -(-blocks // cores) * cores


def block_of(users: pl.Series, bounds: pl.Series) -> Array:
    """The block of each of `users`. `bounds` has the first id of each block after the first."""
    found = bounds.search_sorted(users.cast(bounds.dtype, strict=False), side="right")
    return found.to_numpy().astype(np.int32)


def by_address(addresses: Array, rows: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
    """Group `rows` by their `addresses`, as the (address, rows) messages that `shuffle` delivers."""
    for (address,), part in rows.with_columns(to=addresses).partition_by("to", as_dict=True).items():
        yield address, part.drop("to")


def raw_blocks_of(
    read: IngestedInput, feedback: Feedback, blocks: int, default_value: float, unused: list[str]
) -> LazyRDD[RawBlock]:
    """Bring each user's rows together, and build each block as one machine builds a whole table.

    Args:
        read: The converted rows.
        feedback: Whether the values are ratings, or amounts that add up.
        blocks: How many blocks of about equal size to make.
        default_value: The value of every row, where the input has no values.
        unused: Columns to leave out.
    """
    bounds, ordered = _bounds(read.stats, blocks), read.options.ordered
    exports, has_visits = read.exports.numbers, is_visit(read.roles.basket)
    unused = [*unused, *["time"] * (not read.stats.has_times), *["basket"] * has_visits]
    may_overlap = read.exports.are_several and feedback == "implicit"
    kinds = read.options.kinds()

    def with_values(rows: pl.DataFrame) -> pl.DataFrame:
        if "value" not in rows.columns:
            return rows.with_columns(value=pl.lit(default_value, pl.Float32))
        return rows.with_columns(pl.col("value").fill_null(1)) if feedback == "implicit" else rows

    def to_compare(batch: RowBatch) -> pl.DataFrame:
        """The rows of `batch` as `each_event_once` takes them."""
        frames = [with_values(batch.rows).with_columns(is_cancelled=False)]
        if batch.cancelled is not None:
            frames.append(batch.cancelled.cast({"value": pl.Float32}).with_columns(is_cancelled=True))
        return stacked(frames).with_columns(export=pl.lit(exports[batch.order[0].file], pl.Int32))

    def sent(batch: RowBatch) -> Iterator[tuple[int, RowBatch]]:
        rows = to_compare(batch) if may_overlap else batch.rows.drop(unused, strict=False)
        for address, part in by_address(block_of(rows["user"], bounds), rows):
            yield address, RowBatch(batch.order, part)

    def built(received: tuple[Any, ...]) -> RawBlock:
        address, batches = received
        rows = stacked([batch.rows for batch in sorted(batches, key=lambda batch: batch.order)])
        if may_overlap:
            rows, overlap = each_event_once(rows, has_visits, kinds)
        else:
            rows, overlap = with_values(rows), Overlap()
        data = build(rows.drop(unused, strict=False), feedback, ordered=ordered)
        return RawBlock(address, _with_users_sorted_as(bounds.dtype, data), overlap)

    return shuffle(len(bounds) + 1, read.batches.flat_map(sent)).map(built)


def _bounds(stats: InputStats, blocks: int) -> pl.Series:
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
