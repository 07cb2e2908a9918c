"""Batches of lists as Polars frames, with the users' own ids."""

import numpy as np
import polars as pl

from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.kernels.ranking.top_k import Lists
from alsoliked.ranking.item_stats import ItemStats
from alsoliked.ranking.sources import SOURCES, is_fallback, origins, sources

_SOURCES = pl.Series("source", SOURCES)


def recommendation_frame(users: pl.Series, lists: Lists, names: ItemNames, stats: ItemStats) -> pl.DataFrame:
    """user, rank, item, score, source, any title and boost, and popularity (in fallback rows).

    `stats` cover the items that could have been listed.
    """
    present = lists.positions >= 0
    is_filled = is_fallback(origins(lists)[present])
    counts = np.full(len(is_filled), np.nan)
    counts[is_filled] = stats.popularity[lists.positions[present][is_filled]]
    frame = _frame(users.rename("user"), lists, "item", names, len(stats.counts))
    frame.insert_column(4, _SOURCES.gather(sources(lists, len(names.had))[present]))
    return frame.hstack([pl.Series("popularity", counts, nan_to_null=True)])


def neighbour_frame(asked: pl.Series, lists: Lists, names: ItemNames, n_candidates: int) -> pl.DataFrame:
    """The column `asked`, then rank, neighbor (one of the first `n_candidates`), score and any title."""
    return _frame(asked, lists, "neighbor", names, n_candidates)


def _frame(asked: pl.Series, lists: Lists, listed: str, names: ItemNames, n_candidates: int) -> pl.DataFrame:
    present = lists.positions >= 0
    rows, places = np.nonzero(present)
    positions = pl.Series(lists.positions[present].view(np.uint32))
    columns = {
        asked.name: asked.gather(rows),
        "rank": places + 1,
        listed: (names.had if n_candidates == len(names.had) else names.ids).values.gather(positions),
        "score": lists.scores[present].astype(np.float64),
    }
    if names.has_titles:
        columns["title"] = names.table["title"].gather(positions)
    if lists.boosts is not None:
        columns["boost"] = pl.Series(lists.boosts.factors[present], nan_to_null=True)
    return pl.DataFrame(columns)
