"""Blocks: the histories of a range of users, which is the most that any task holds of them.

Users are in the order of their ids, within and across blocks. So they have the numbers that one machine
gives them, and ties between them break the same way.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from alsoliked.data.clock import Clock
from alsoliked.data.combining import combine_repeats
from alsoliked.data.histories import Histories
from alsoliked.data.ids import Ids, encode, same_type
from alsoliked.data.interactions import Feedback, Interactions, count
from alsoliked.data.rows import Rows
from alsoliked.kernels.jit import Array
from alsoliked.kernels.sparse import Sparse, starts
from alsoliked.spark.cluster import require_broadcastable
from alsoliked.spark.ingesting import IngestedInput, InputStats, RowBatch, type_witnesses
from alsoliked.spark.lazy_rdd import LazyRDD, shuffle

_MOST_ROWS, _MOST_USERS = 2_000_000, 100_000  # in a block, about
_WORTH_A_TASK = 50_000  # rows
_BYTES_PER_ITEM = 40  # counts, times and positions, besides its id


@dataclass(frozen=True)
class Block:
    number: int
    first: int
    """The number of its first user among all users."""
    users: pl.Series
    table: Sparse
    times: Array | None
    repeats: Array | None
    vectors: Array | None = None
    """What a factorisation knows of each user."""

    @property
    def histories(self) -> Histories:
        rows = np.arange(self.table.n_rows, dtype=np.int32)
        return Histories(self.table, self.times, self.repeats, rows, stored=self.vectors is not None)

    def part(self, start: int, stop: int) -> "Block":
        part, vectors = (
            self.histories.part(start, stop),
            None if self.vectors is None else self.vectors[start:stop],
        )
        users = self.users[start:stop]
        return Block(self.number, self.first + start, users, part.table, part.times, part.repeats, vectors)

    def as_data(self, like: Interactions) -> Interactions:
        """These users, with the items and the clock of `like`."""
        indptr, indices, values, _ = self.table
        data = replace(like, users=Ids(self.users), indptr=indptr, indices=indices, values=values)
        return replace(data, times=self.times, repeats=self.repeats, fixed_clock=like.clock)


class BlockSize(NamedTuple):
    """How much a block holds."""

    users: int
    pairs: int
    squares: float
    """The sum of its histories' squared lengths: how many pairs of items they bring together, at most."""


class RawBlock(NamedTuple):
    """A block before the items have their numbers: `pairs` holds positions in its own `users` and `items`."""

    address: int
    users: pl.Series
    items: pl.Series
    pairs: Rows
    dropped: dict[str, int]


@dataclass
class BlockStats:
    """What the drafts hold, once repeated pairs have been combined."""

    items: pl.DataFrame
    """item, and its number of users."""
    blocks: dict[int, tuple[pl.Series, BlockSize]]
    """For each draft that is not empty, its first user and its extent."""
    dropped: Counter[str]
    user_type_witnesses: set[str]
    lowest: float
    highest: float
    clock: Clock

    @classmethod
    def of(cls, raw: RawBlock) -> "BlockStats":
        pairs = raw.pairs
        items = pl.DataFrame({"item": raw.items, "users": count(pairs.items, len(raw.items))})
        squares = float(np.square(count(pairs.users, len(raw.users)), dtype=np.float64).sum())
        size = BlockSize(len(raw.users), len(pairs), squares)
        return cls(
            items.filter(pl.col("users") > 0),
            {raw.address: (raw.users.gather([0]), size)} if len(pairs) else {},
            Counter(raw.dropped),
            type_witnesses(raw.users),
            # By way of text, a 32-bit 0.1 becomes 0.1 and not 0.10000000149.
            float(str(np.fmin.reduce(pairs.values, initial=np.nan))),
            float(str(np.fmax.reduce(pairs.values, initial=np.nan))),
            Clock.of(pairs.times),
        )

    def merged(self, other: "BlockStats", limit: float) -> "BlockStats":
        ids = same_type(self.items["item"], other.items["item"])
        both = pl.concat([self.items.with_columns(ids[0]), other.items.with_columns(ids[1])])
        items = both.group_by("item").sum()
        size = items.estimated_size() + _BYTES_PER_ITEM * len(items)
        require_broadcastable(size, limit, f"the ids of {len(items):,} items or more", "check --item-col")
        return BlockStats(
            items,
            self.blocks | other.blocks,
            self.dropped + other.dropped,
            self.user_type_witnesses | other.user_type_witnesses,
            float(np.fmin(self.lowest, other.lowest)),
            float(np.fmax(self.highest, other.highest)),
            self.clock.merged(other.clock),
        )


def block_count(stats: InputStats, cores: int, fewest: int) -> int:
    """Enough to bound a task's memory and to use the cluster; no more, since each task has a price."""
    for_memory = max(stats.n_kept / _MOST_ROWS, stats.estimated_users / _MOST_USERS)
    blocks = int(np.ceil(max(for_memory, min(cores, stats.n_kept / _WORTH_A_TASK), fewest)))
    return blocks if blocks <= cores else -(-blocks // cores) * cores


def block_of(users: pl.Series, bounds: pl.Series) -> Array:
    """Where each user belongs, given the id with which each block after the first begins."""
    found = bounds.search_sorted(users.cast(bounds.dtype, strict=False), side="right")
    return found.to_numpy().astype(np.int32)


def by_address(addresses: Array, rows: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
    for (address,), part in rows.with_columns(to=addresses).partition_by("to", as_dict=True).items():
        yield address, part.drop("to")


def raw_blocks_of(read: IngestedInput, feedback: Feedback, blocks: int, blank: float) -> LazyRDD[RawBlock]:
    """Bring each user's rows together, in about equal blocks. `blank` is the value where none is read."""
    bounds, has_times = _bounds(read.stats, blocks), read.stats.has_times

    def sent(batch: RowBatch) -> Iterator[tuple[int, RowBatch]]:
        for address, rows in by_address(block_of(batch.rows["user"], bounds), batch.rows):
            yield address, RowBatch(batch.order, rows, None)

    def raw(received: tuple[Any, ...]) -> RawBlock:
        address, batches = received
        frames = [batch.rows for batch in sorted(batches, key=lambda batch: batch.order)]

        def whole(name: str) -> pl.Series:
            return pl.concat(same_type(*(frame[name] for frame in frames)), rechunk=True)

        (users, user_codes), (items, item_codes) = (
            _in_order(whole("user"), bounds.dtype),
            encode(whole("item")),
        )
        if "value" in frames[0].columns:
            values = whole("value").fill_null(np.nan if feedback == "ratings" else 1.0).to_numpy()
        else:
            values = np.full(len(user_codes), blank, np.float32)
        rows = Rows(user_codes, item_codes, values, whole("time").to_numpy() if has_times else None)
        pairs, dropped = combine_repeats(_sorted(rows), feedback)
        remains = count(pairs.users, len(users)) > 0
        pairs.users = (np.cumsum(remains, dtype=np.int32) - 1)[pairs.users]
        return RawBlock(address, users.filter(remains), items.values, pairs, dropped)

    return shuffle(len(bounds) + 1, read.batches.flat_map(sent)).map(raw)


def numbered(raw: RawBlock, number: int, first: int, items: Ids) -> Block:
    """With the numbers of `items`. Other items are left out."""
    pairs = replace(raw.pairs, items=items.positions(raw.items)[raw.pairs.items])
    pairs = _sorted(pairs if pairs.items.min() >= 0 else pairs.take(pairs.items >= 0))
    table = Sparse.of(starts(count(pairs.users, len(raw.users))), pairs.items, pairs.values, len(items))
    return Block(number, first, raw.users, table, pairs.times, pairs.repeats)


def _bounds(stats: InputStats, blocks: int) -> pl.Series:
    kind = stats.id_type("user")
    users = pl.concat([users.cast(kind) for users, _ in stats.sample])
    weights = np.concatenate([np.full(len(users), weight) for users, weight in stats.sample])
    order = users.arg_sort().to_numpy()
    before = np.cumsum(weights[order])
    chosen = np.searchsorted(before, before[-1] * np.arange(1, blocks) / blocks, side="right")
    return users.gather(order[chosen]).unique().sort()


def _in_order(users: pl.Series, kind: Any) -> tuple[pl.Series, Array]:
    """As `encode`. A block of users that look like integers is still sorted as text, if other blocks are."""
    ids, codes = encode(users)
    if ids.values.dtype == kind:
        return ids.values, codes
    own = ids.values.cast(kind)
    return own.sort(), (own.rank("ordinal").to_numpy().astype(np.int32) - 1)[codes]


def _sorted(rows: Rows) -> Rows:
    """By user and item, keeping the order within each pair."""
    return rows.take(np.argsort(rows.users.astype(np.int64) << 32 | rows.items, kind="stable"))
