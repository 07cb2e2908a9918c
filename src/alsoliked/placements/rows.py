"""The rows of a filled shelf, with the catalogue's cells that a page needs to draw them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from alsoliked.data.catalogue.column import Column
from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.results.table import Row

ROW_KEYS = ("rank", "item", "title", "source", "score", "arm")
"""The keys that a row has of its own, which no field may take."""


class Entry(NamedTuple):
    """One item on a shelf."""

    position: int
    source: str
    """The name of the shelf that chose it, "pin", or the source that a recommendation has."""
    score: float | None = None


def rows_of(
    entries: Sequence[Entry], names: ItemNames, fields: Sequence[str], first_rank: int, *, with_scores: bool
) -> list[Row]:
    """A row for each of `entries`. A field is null where the catalogue lacks the cell or the column."""
    positions = np.array([entry.position for entry in entries], np.int64)
    ids, rows = names.ids_for(positions), []
    for rank, entry in enumerate(entries, first_rank):
        row: Row = {"rank": rank, "item": ids[entry.position]}
        if names.has_titles:
            row["title"] = names.titles[entry.position]
        row["source"] = entry.source
        if with_scores:
            row["score"] = entry.score
        rows.append(row)
    for name in fields:
        try:
            cells = _typed_cells(names.column(name), positions)
        except AlsoLikedError:  # a later catalogue has lost the column
            cells = [None] * len(rows)
        for row, cell in zip(rows, cells, strict=True):
            row[name] = cell
    return rows


def _typed_cells(column: Column, positions: Array) -> list[Any]:
    """The cells as numbers in a column of numbers, and otherwise as they were written."""
    texts = column.take(positions).written().to_list()
    if column.type != "number":
        return texts
    return [
        text if not math.isfinite(number) else int(number) if number.is_integer() else number
        for text, number in zip(texts, column.numbers[positions].tolist(), strict=True)
    ]
