"""The one path from scores to lists, for Python, the command line, HTTP, evaluation and Spark."""

from typing import NamedTuple

import numpy as np
import polars as pl

from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.data.histories import Histories
from alsoliked.data.item_names import ItemNames
from alsoliked.kernels.jit import Array
from alsoliked.kernels.ranking import Lists, close, fill, new_top_k
from alsoliked.ranking.item_stats import ItemStats

_SOURCES = pl.Series("source", ["model", "popular"])


class Selection(NamedTuple):
    """Filters, worked out for one model."""

    allowed: Array
    include_seen: bool
    stats: ItemStats


def rank(scorer: Scorer, histories: Histories, n: int, selection: Selection) -> Lists:
    """The scorer's best `n` for each history, and then popular items that pass the same filters."""
    seen = None if selection.include_seen else (histories.table.indptr, histories.table.indices)
    top = new_top_k(len(histories), n, selection.allowed, seen)
    if len(histories.table.indices):
        scorer.rank(histories, top)
    lists = close(top)
    if lists.own.min(initial=n) < lists.positions.shape[1]:
        fill(lists, top, selection.stats.by_popularity, selection.stats.popularity)
    return lists


def recommendation_frame(users: pl.Series, lists: Lists, names: ItemNames) -> pl.DataFrame:
    """user, rank, item, score, source and, with a catalogue, title."""
    rows, places = np.nonzero(lists.positions >= 0)
    source = _SOURCES.gather((places >= lists.own[rows]).view(np.uint8))
    return _frame(users.rename("user"), rows, places, lists, "item", names).insert_column(4, source)


def neighbour_frame(asked: pl.Series, lists: Lists, names: ItemNames) -> pl.DataFrame:
    """The column `asked`, then rank, neighbor, score and, with a catalogue, title."""
    rows, places = np.nonzero(lists.positions >= 0)
    return _frame(asked, rows, places, lists, "neighbor", names)


def _frame(
    asked: pl.Series, rows: Array, places: Array, lists: Lists, listed: str, names: ItemNames
) -> pl.DataFrame:
    present = lists.positions >= 0
    positions = pl.Series(lists.positions[present].view(np.uint32))
    columns = {
        asked.name: asked.gather(rows),
        "rank": places + 1,
        listed: names.ids.values.gather(positions),
        "score": lists.scores[present].astype(np.float64),
    }
    return pl.DataFrame(
        columns | ({"title": names.table["title"].gather(positions)} if names.has_titles else {})
    )
