"""A table with a row for each user, and what a fit may ask of it wherever its rows are."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, singledispatch
from typing import Any

import numpy as np

from alsoliked.data.histories import Histories
from alsoliked.data.user_blocks import OneBlock, UserBlocks
from alsoliked.kernels.dense import times_dense
from alsoliked.kernels.factorisation.inversion import lower_gram
from alsoliked.kernels.factorisation.local_regression import regress_on_neighbours
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.similarity.neighbours import mutual_nearest
from alsoliked.kernels.similarity.rows import Measure, SimilarityIndex, Vectors
from alsoliked.kernels.sparse import Sparse, tidy

Values = Callable[[Histories], Sparse]
"""Makes a table of some kind, such as ratings or weights, from a block's histories."""

Sizes = Callable[[int, Sparse], Array]
"""Gives what each item's similarities are divided by, such as its norm, for a range of items.

Its arguments are the position of the range's first item, and a table with a row for each of its items.
"""


class UserTable(ABC):
    """A sparse table X, with a row for each user and a column for each item.

    The rows may be spread over a cluster, so no method returns anything that grows with the users.
    """

    n_cols: int

    @abstractmethod
    def mapped(self, function: Callable[[Sparse], Sparse]) -> "UserTable":
        """The table with other entries. `function` is given some of the rows, and treats each by itself."""

    @abstractmethod
    def total(self, function: Callable[[Sparse], tuple[Any, ...]]) -> tuple[Any, ...]:
        """The sum over all blocks of each number or array that `function` gives for a block's rows."""

    def item_sums(self) -> Array:
        """The sum of each column."""
        sums: Array = self.total(lambda own: (np.bincount(own.indices, own.values, own.n_cols),))[0]
        return sums

    @abstractmethod
    def lower_gram(self, size: int) -> Array:
        """The lower triangle of XᵀX for the first `size` items, with padded rows."""

    @abstractmethod
    def gram_times(self, matrix: Array) -> Array:
        """XᵀX × `matrix`, which is padded and has a row for each item."""

    @abstractmethod
    def nearest_items(self, measure: Measure, sizes: Sizes, k: int | None, label: str) -> Sparse:
        """Each item's `k` most similar others (None: all). `label` names the work in the progress bar."""

    @abstractmethod
    def regressed(self, neighbours: Sparse, penalty: float, sweeps: int) -> Sparse:
        """The coefficients of each item's ridge regression on the items in its row of `neighbours`."""


class TableInMemory(UserTable):
    """A table whose rows are all on this machine."""

    def __init__(self, rows: Sparse) -> None:
        self.rows, self.n_cols = rows, rows.n_cols

    @cached_property
    def _by_item(self) -> Sparse:
        return self.rows.transposed()

    def mapped(self, function: Callable[[Sparse], Sparse]) -> "TableInMemory":
        return TableInMemory(function(self.rows))

    def total(self, function: Callable[[Sparse], tuple[Any, ...]]) -> tuple[Any, ...]:
        return function(self.rows)

    def lower_gram(self, size: int) -> Array:
        return lower_gram(self.rows.first_columns(size))

    def gram_times(self, matrix: Array) -> Array:
        return times_dense(self._by_item, times_dense(self.rows, matrix))

    def nearest_items(self, measure: Measure, sizes: Sizes, k: int | None, label: str) -> Sparse:
        by_item = self.rows.transposed()
        items = Vectors(by_item, tidy(sizes(0, by_item), np.float64), np.arange(self.n_cols, dtype=np.int32))
        return mutual_nearest(SimilarityIndex(self.rows, items.sizes, measure, items), items, k, label)

    def regressed(self, neighbours: Sparse, penalty: float, sweeps: int) -> Sparse:
        return regress_on_neighbours(self.rows.transposed(), neighbours, penalty, sweeps)


@singledispatch
def user_table(blocks: UserBlocks, values: Values) -> UserTable:
    """The table that `values` makes of everyone's histories. Each kind of blocks registers its own."""
    raise NotImplementedError(type(blocks))


@user_table.register
def _of_one_block(blocks: OneBlock, values: Values) -> UserTable:
    return TableInMemory(values(Histories.of(blocks.data)))
