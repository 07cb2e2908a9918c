"""A shelf's rows: choosing them under the filters and rules, and giving them the users' own ids."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.data.ids import Ids
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.similarity.baskets import entries_at
from alsoliked.kernels.sparse import Sparse
from alsoliked.ranking.pipeline import Selection, best_of


class IdColumn(NamedTuple):
    ids: Ids
    positions: Array


class Shelf(dict[str, Array | IdColumn | list[Any]]):
    """Columns by name. A list holds text. In an array, NaN stands for an empty cell."""

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame([_series(column).rename(name) for name, column in self.items()])

    def rows(self) -> list[dict[str, Any]]:
        return [
            dict(zip(self, cells, strict=True)) for cells in zip(*map(_cells, self.values()), strict=True)
        ]


class Listed(NamedTuple):
    """The entries of a batch of lists, one list after another."""

    rows: Array
    """Which list each is in."""
    entries: Array
    """Where each is in the table of candidates."""
    columns: Shelf
    """rank, the item, score, title (with a catalogue) and boost (under that rule)."""


def listed(candidates: Sparse, n: int, selection: Selection, names: ItemNames, name: str = "item") -> Listed:
    """The best `n` of each row of `candidates`, whose values are scores. `name` is the column of items."""
    lists = best_of(candidates, n, selection)
    present = lists.positions >= 0
    (rows, places), items = np.nonzero(present), lists.positions[present]
    columns = Shelf(rank=places + 1)
    columns[name] = IdColumn(names.covering(np.array([candidates.n_cols - 1])), items)
    columns["score"] = lists.scores[present].astype(np.float64)
    if names.has_titles:
        columns["title"] = [names.titles[item] for item in items.tolist()]
    if lists.boosts is not None:
        columns["boost"] = lists.boosts.factors[present]
    return Listed(rows, entries_at(candidates, lists.positions)[present], columns)


def _series(column: Array | IdColumn | list[Any]) -> pl.Series:
    if isinstance(column, IdColumn):
        return column.ids.take(column.positions)
    return (
        pl.Series(column, dtype=pl.String)
        if isinstance(column, list)
        else pl.Series(column, nan_to_null=True)
    )


def _cells(column: Array | IdColumn | list[Any]) -> Iterator[Any]:
    if isinstance(column, IdColumn):
        return map(column.ids.__getitem__, column.positions.tolist())
    cells = column if isinstance(column, list) else column.tolist()
    return (cell if cell == cell else None for cell in cells)
