"""Batches of lists as Polars frames, with the users' own ids."""

import numpy as np
import polars as pl

from alsoliked.data.item_names import ItemNames
from alsoliked.kernels.ranking import Lists
from alsoliked.ranking.item_stats import ItemStats

_SOURCES = pl.Series("source", ["model", "popular"])


def recommendation_frame(users: pl.Series, lists: Lists, names: ItemNames, stats: ItemStats) -> pl.DataFrame:
    """user, rank, item, score, source, title (with a catalogue), and popularity (in fallback rows)."""
    present = lists.positions >= 0
    is_fallback = lists.filled()[present]
    counts = np.full(len(is_fallback), np.nan)
    counts[is_fallback] = stats.popularity[lists.positions[present][is_fallback]]
    frame = _frame(users.rename("user"), lists, "item", names)
    frame.insert_column(4, _SOURCES.gather(is_fallback.view(np.uint8)))
    return frame.hstack([pl.Series("popularity", counts, nan_to_null=True)])


def neighbour_frame(asked: pl.Series, lists: Lists, names: ItemNames) -> pl.DataFrame:
    """The column `asked`, then rank, neighbor, score and, with a catalogue, title."""
    return _frame(asked, lists, "neighbor", names)


def _frame(asked: pl.Series, lists: Lists, listed: str, names: ItemNames) -> pl.DataFrame:
    present = lists.positions >= 0
    rows, places = np.nonzero(present)
    positions = pl.Series(lists.positions[present].view(np.uint32))
    columns = {
        asked.name: asked.gather(rows),
        "rank": places + 1,
        listed: names.ids.values.gather(positions),
        "score": lists.scores[present].astype(np.float64),
    }
    if names.has_titles:
        columns["title"] = names.table["title"].gather(positions)
    return pl.DataFrame(columns)
