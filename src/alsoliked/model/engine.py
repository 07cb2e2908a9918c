"""A model's inner side, which works on positions. `Model`, evaluation, the server and Spark build on it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Unpack

import numpy as np
import polars as pl

from alsoliked.algorithms.baseline import Baseline
from alsoliked.data.histories import Histories
from alsoliked.data.item_names import ItemNames
from alsoliked.data.partial import PartialInteractions
from alsoliked.errors import whole_number
from alsoliked.kernels.jit import Array
from alsoliked.kernels.ranking import Lists, close, each_barring, new_top_k
from alsoliked.kernels.threads import even_ranges
from alsoliked.model import predicting, queries
from alsoliked.model.queries import HistoryEntry
from alsoliked.model.reasons import fallback_reason, reasons_for
from alsoliked.model.records import Neighbor, Reason, Recommendation, Records
from alsoliked.model.saving import Contents
from alsoliked.progress import task
from alsoliked.ranking import pipeline
from alsoliked.ranking.filter_options import FilterKeywords
from alsoliked.ranking.filters import Filters
from alsoliked.ranking.item_stats import ItemStats
from alsoliked.ranking.pipeline import Selection

_USERS_AT_ONCE = 500  # whose histories are added to: it bounds the memory, and the time between reports


class Engine:
    """The scorer of a model, with the names, counts and filters that turn its scores into answers."""

    def __init__(self, contents: Contents, *, lenient: bool = False) -> None:
        self._contents, self.data = contents, contents.data
        if contents.stats and isinstance(self.data, PartialInteractions):
            self.data = replace(self.data, all_counts=contents.stats.counts)
        self.scorer = contents.algorithm.scorer(contents.state, self.data)
        self.names = ItemNames(self.data.items, self.data.catalogue, lenient=lenient)
        self._allowed = lru_cache(32)(Filters.allowed)

    @cached_property
    def stats(self) -> ItemStats:
        return self._contents.stats or ItemStats.of(self.data, self._contents.algorithm.fallback_half_life)

    def selection(self, **filters: Unpack[FilterKeywords]) -> Selection:
        """The model's filters with `filters` on top."""
        return (
            self._selection(self._contents.filters.changed(filters)) if filters else self._default_selection
        )

    def rank(self, histories: Histories, n: int, **filters: Unpack[FilterKeywords]) -> Lists:
        """The best `n` items for each history."""
        return pipeline.rank(self.scorer, histories, whole_number("n", n, 1), self.selection(**filters))

    def rank_among(self, history: Histories, items: Array) -> Lists:
        """One history's list of exactly these items, whatever the model's filters are."""
        allowed = np.zeros(self.data.n_items, np.bool_)
        allowed[items] = True
        return pipeline.rank(self.scorer, history, len(items), Selection(allowed, True, self.stats))

    def recommendations(
        self, history: Histories, lists: Lists, explain: bool = False, max_reasons: int | None = None
    ) -> Records[Recommendation]:
        """The records of one history's list."""
        own, ids, titles = int(lists.own[0]), self.names.ids, self.names.titles
        items, scores = lists.positions[0], lists.scores[0]
        reasons: Iterator[tuple[Reason, ...]] = iter(())
        if explain:
            reasons = reasons_for(self.scorer, self.names, history, items[:own], scores[:own], max_reasons)
        records: Records[Recommendation] = Records()
        for place, (item, score) in enumerate(zip(items.tolist(), scores.tolist(), strict=True)):
            if place < own:
                records.append(Recommendation(ids[item], score, titles[item], "model", next(reasons, ())))
            elif item >= 0:
                popularity = float(self.stats.popularity[item])
                why = (fallback_reason(score, popularity),) if explain else ()
                records.append(Recommendation(ids[item], score, titles[item], "popular", why, popularity))
        return records

    def similar_items(self, items: Array, n: int, selection: Selection) -> Lists:
        """The `n` nearest of each of `items`."""
        return pipeline.similar_items(self.scorer, items, whole_number("n", n, 1), selection.allowed)

    def similar_users(self, users: Array, n: int, min_ratings: int) -> Lists:
        """The `n` nearest of each of `users`, among those with `min_ratings` interactions or more."""
        enough = np.diff(self.data.indptr) >= min(whole_number("min_ratings", min_ratings, 0), 1 << 62)
        top = new_top_k(len(users), whole_number("n", n, 1), enough, each_barring(users))
        self.scorer.similar_users(users, top)
        return close(top)

    def neighbors(self, asked: int, lists: Lists, *, of_users: bool) -> Records[Neighbor]:
        """The records of one item's or one user's neighbours."""
        found, scores = lists.positions[0, : lists.own[0]], lists.scores[0, : lists.own[0]]
        ids = self.data.users if of_users else self.data.items
        columns = [
            [ids[each] for each in found.tolist()],
            scores.tolist(),
            [None if of_users else self.names.titles[each] for each in found.tolist()],
        ]
        if index := self.scorer.neighbour_index(of_users=of_users):
            columns += [column.tolist() for column in index.before_shrinkage(asked, found, scores)]
        return Records(Neighbor(*row) for row in zip(*columns, strict=True))

    def ratings(self, histories: Histories, rows: Array, items: Array) -> pl.DataFrame:
        """prediction and source, for each pair of a row of `histories` and an item (-1: unknown)."""
        own = ratings = predicting.model_ratings(self.scorer, histories, rows, items)
        if np.isnan(own).any():
            ratings = predicting.with_baseline(own, self._baseline, histories, rows, items)
        source = pl.Series(["model", "baseline"]).gather(np.isnan(own).view(np.uint8))
        clipped = np.clip(ratings, *(self.data.scale or (None, None)))
        return pl.DataFrame({"prediction": clipped, "source": source})

    def ratings_of_users(
        self, users: Array, rows: Array, items: Array, added: Sequence[Sequence[HistoryEntry]] = ()
    ) -> pl.DataFrame:
        """prediction and source, for many pairs of a user and an item.

        Args:
            users: Positions (-1: somebody new).
            rows: Each pair's place in `users`.
            items: Each pair's item (-1: unknown).
            added: For each of `users`, entries that follow their stored history, of known items only.
        """
        if not any(added):
            return self.ratings(queries.of_users(self.data, users), rows, items)
        has_more, frames, places = np.array(list(map(bool, added))), [], []
        with task("Predicting", len(users)) as advance:
            # Apart, since what was learnt about a user holds only while nothing is added to their history.
            for group in (np.flatnonzero(~has_more), np.flatnonzero(has_more)):
                for start, stop in even_ranges(len(group), _USERS_AT_ONCE):
                    batch = group[start:stop]
                    places.append(own := np.flatnonzero(np.isin(rows, batch)))
                    histories = queries.of_questions(self.data, users[batch], [added[at] for at in batch])
                    frames.append(self.ratings(histories, batch.searchsorted(rows[own]), items[own]))
                    advance(len(batch))
        return pl.concat(frames)[np.concatenate(places).argsort()]

    def _selection(self, filters: Filters) -> Selection:
        allowed = self._allowed(filters, self.names, self.stats)
        return Selection(allowed, filters.include_seen, self.stats, filters.no_fallback)

    @cached_property
    def _default_selection(self) -> Selection:
        return self._selection(self._contents.filters)

    @cached_property
    def _baseline(self) -> Baseline:
        return self._contents.baseline or Baseline.fitted(Histories.of(self.data).rated())
