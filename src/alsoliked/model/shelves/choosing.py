"""Choosing a shelf's entries from its scored candidates, under the filters and rules."""

from typing import Generic, NamedTuple

from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.similarity.baskets import entries_at
from alsoliked.kernels.sparse import Sparse
from alsoliked.model.results.declaring import Record, Result
from alsoliked.model.results.entries import entries_of
from alsoliked.model.results.table import Table
from alsoliked.ranking.pipeline import Selection, best_of


class Chosen(NamedTuple, Generic[Record]):
    """The entries of a batch of shelves, one shelf after another."""

    table: Table[Record]
    """It has their rank, id and score, and any title and boost. The caller adds the other columns."""
    owners: Array
    """The row of the candidates that each entry came from."""
    entries: Array
    """The index of each entry among the candidates' values."""


def choose(
    result: Result[Record], candidates: Sparse, n: int, selection: Selection, names: ItemNames
) -> Chosen[Record]:
    """The best `n` items of each row of `candidates`, whose values are scores."""
    lists = best_of(candidates, n, selection)
    table, owners, is_entry = entries_of(
        result, lists, names.ids_among(candidates.n_cols), selection.names or names
    )
    return Chosen(table, owners, entries_at(candidates, lists.positions)[is_entry])
