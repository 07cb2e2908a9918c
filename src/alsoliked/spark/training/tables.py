"""What a fit may ask of a table of all users, answered on Spark. Each answer takes one job."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from alsoliked.algorithms.shared.user_table import Sizes, TableInMemory, UserTable, Values, user_table
from alsoliked.kernels.dense import zeros
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.similarity.rows import Measure
from alsoliked.kernels.sparse import Sparse
from alsoliked.progress import task
from alsoliked.spark.input.blocks import Block
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.runtime.lazy_rdd import LazyRDD, shuffle
from alsoliked.spark.runtime.sparse_parts import NonEmptyRows, even_parts
from alsoliked.spark.training.similarity import item_groups, nearest_of, rounds_for

_REGRESSED_ENTRIES = 16_000_000  # roughly the most interactions that one task's regressions may need


class TableOnSpark(UserTable):
    """A table whose rows each task makes from its own block, when it needs them."""

    def __init__(self, dataset: Dataset, values: Values) -> None:
        self._dataset, self._values, self.n_cols = dataset, values, dataset.data.n_items

    def mapped(self, function: Callable[[Sparse], Sparse]) -> "TableOnSpark":
        values = self._values
        return TableOnSpark(self._dataset, lambda histories: function(values(histories)))

    def total(self, function: Callable[[Sparse], tuple[Any, ...]]) -> tuple[Any, ...]:
        values = self._values
        return self._dataset.total(lambda histories: function(values(histories)))

    def lower_gram(self, size: int) -> Array:
        self._dataset.require_room(
            4.0 * size * size, f"a table of {size:,} × {size:,} items", "lower max_items"
        )
        with task("Counting pairs"):
            return self._large_sum(lambda rows: rows.lower_gram(size))

    def gram_times(self, matrix: Array) -> Array:
        self._dataset.require_room(
            matrix.nbytes, f"the factors of {len(matrix):,} items", "ask for fewer factors"
        )
        return self._large_sum(lambda rows: rows.gram_times(matrix))

    def nearest_items(self, measure: Measure, sizes: Sizes, k: int | None, label: str) -> Sparse:
        n_items, advice = self.n_cols, "set a smaller k, or use ials"
        per_item = min(k or n_items, n_items)
        connected = sum(size.squares for size in self._dataset.block_sizes)
        job = f"keeping {k or 'all'} neighbours of each of {n_items:,} items"
        self._dataset.require_room(8.0 * min(n_items * per_item, connected), job, advice)
        groups = item_groups(self._dataset, measure, self._values, sizes)
        candidates = min(groups.largest * min(per_item * len(groups), n_items), connected)
        with task(label):
            found = nearest_of(groups, k, rounds_for(candidates, job, advice)).collect()
        return Sparse.stacked([batch.table for batch in sorted(found, key=lambda each: each.first)], n_items)

    def regressed(self, neighbours: Sparse, penalty: float, sweeps: int) -> Sparse:
        """Each task takes a range of items, and is sent their columns and those of their neighbours."""
        values, counts = self._values, self._dataset.data.fitted_counts
        ranges = [
            found
            for _, start, stop in even_parts(self.n_cols, self._dataset.cluster.cores)
            for found in _ranges_that_fit(neighbours, counts, start, stop)
        ]

        def sent(block: Block) -> Iterator[tuple[int, Any]]:
            by_item = values(block.histories).transposed()
            for address, (start, stop) in enumerate(ranges):
                columns = by_item.take(_needed_items(neighbours, start, stop))
                yield address, (block.number, NonEmptyRows.of(columns.transposed()).table)

        def solved(address: int, parts: list[Sparse]) -> Array:
            return _coefficients(neighbours, *ranges[address], parts, penalty, sweeps)

        with task("Regressing"):
            found = _gathered(len(ranges), self._dataset.blocks.flat_map(sent), solved)
        return neighbours.with_values(np.concatenate(found))

    def _large_sum(self, function: Callable[[TableInMemory], Array]) -> Array:
        """The sum of a matrix from each block. Tasks add up a stripe each, so the driver gets one copy."""
        values, n_stripes = self._values, len(self._dataset.block_sizes)

        def stripes(block: Block) -> Iterator[tuple[int, Any]]:
            matrix = function(TableInMemory(values(block.histories)))
            for address, stripe in enumerate(np.array_split(matrix, n_stripes)):
                yield address, (block.number, stripe)

        sums = _gathered(n_stripes, self._dataset.blocks.flat_map(stripes), lambda _, parts: sum(parts))
        return np.concatenate(sums, out=zeros(sum(map(len, sums)), sums[0].shape[1]))


user_table.register(Dataset, TableOnSpark)


def _gathered(
    count: int, messages: LazyRDD[tuple[int, Any]], work: Callable[[int, list[Any]], Any]
) -> list[Any]:
    """What `work` makes of each address and its parts in the blocks' order, in the order of the addresses.

    Each of the `messages` is an address below `count`, with a block's number and that block's part.
    """

    def answered(received: tuple[Any, ...]) -> tuple[int, Any]:
        address, parts = received
        return address, work(address, _in_order(parts))

    delivered = shuffle(count, messages)
    answers = delivered.map(answered).collect()
    delivered.delete_shuffled()
    return _in_order(answers)


def _in_order(numbered: list[tuple[int, Any]]) -> list[Any]:
    return [value for _, value in sorted(numbered, key=lambda each: each[0])]


def _needed_items(neighbours: Sparse, start: int, stop: int) -> Array:
    """The items from `start` up to `stop`, followed by the other items that are their neighbours."""
    targets = np.arange(start, stop)
    return np.concatenate([targets, np.setdiff1d(neighbours.rows(start, stop).indices, targets)])


def _ranges_that_fit(neighbours: Sparse, counts: Array, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Halve a range of items until one task can hold the columns that each part needs."""
    if stop - start == 1 or counts[_needed_items(neighbours, start, stop)].sum() <= _REGRESSED_ENTRIES:
        yield start, stop
    else:
        yield from _ranges_that_fit(neighbours, counts, start, middle := (start + stop) // 2)
        yield from _ranges_that_fit(neighbours, counts, middle, stop)


def _coefficients(
    neighbours: Sparse, start: int, stop: int, parts: list[Sparse], penalty: float, sweeps: int
) -> Array:
    """The regressions of a range of items, from `parts` that have a column for each of `_needed_items`."""
    needed, own = _needed_items(neighbours, start, stop), neighbours.rows(start, stop)
    column_of = np.zeros(neighbours.n_cols, np.uint32)
    column_of[needed] = np.arange(len(needed))
    renumbered = Sparse.of(own.indptr, column_of[own.indices], own.values, len(needed))
    return TableInMemory(Sparse.stacked(parts, len(needed))).regressed(renumbered, penalty, sweeps).values
