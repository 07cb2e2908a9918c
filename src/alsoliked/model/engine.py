"""A model's inner side, which works on positions. `Model`, evaluation, the server and Spark build on it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, Unpack

import numpy as np
import polars as pl

from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.algorithms.scorers.content import ContentScorer
from alsoliked.algorithms.shared.rating_baseline import Baseline
from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.data.histories import Histories
from alsoliked.data.partial import PartialInteractions
from alsoliked.errors import whole_number
from alsoliked.kernels.ranking.top_k import Lists, close, each_barring, new_top_k
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import even_ranges
from alsoliked.kernels.sparse import Sparse
from alsoliked.model import predicting, queries
from alsoliked.model.content_model import ContentModel, learn_content
from alsoliked.model.file.saving import Contents
from alsoliked.model.history_entries import HistoryEntry
from alsoliked.model.reasons import fallback_reason, reasons_for, with_boost
from alsoliked.model.records import Neighbor, Reason, Recommendation, Records
from alsoliked.progress import task
from alsoliked.ranking import pipeline
from alsoliked.ranking.by_content import ContentRanker
from alsoliked.ranking.filter_options import FilterKeywords
from alsoliked.ranking.filters import Filters
from alsoliked.ranking.item_stats import ItemStats
from alsoliked.ranking.likeness import likeness
from alsoliked.ranking.pipeline import Selection
from alsoliked.ranking.rules import Rules
from alsoliked.ranking.segments import Segments
from alsoliked.ranking.sources import CONTENT, MODEL, SOURCES, origins, sources

_new_record = tuple.__new__  # three times as fast as a named tuple's own constructor
_USERS_AT_ONCE = 500  # whose histories are added to: it bounds the memory, and the time between reports


class Engine:
    """The scorer of a model, with the names, counts and filters that turn its scores into answers."""

    new_item_phrase = "nobody has had it yet"

    def __init__(self, contents: Contents, *, lenient: bool = False, scorer: Scorer | None = None) -> None:
        self._contents, self.data = contents, contents.data
        if contents.stats and isinstance(self.data, PartialInteractions):
            self.data = replace(self.data, all_counts=contents.stats.counts)
        self.scorer = scorer or contents.algorithm.scorer(contents.state, self.data)
        self.names = ItemNames(self.data.items, self.data.catalogue, self.data.all_items, lenient=lenient)
        self.segments, self.n_fitted = Segments(self.data), contents.n_fitted or self.data.n_items
        self._by_content = None
        if self.data.catalogue is not None:
            self._by_content = ContentRanker(self.data, self.n_fitted, lambda: self.content_scorer)
        if contents.content is not None:
            self.content_scorer  # noqa: B018 (it checks the arrays, so that a damaged file fails to load)
        self._allowed, self._rules = lru_cache(32)(Filters.allowed), lru_cache(8)(Rules.of)

    @cached_property
    def stats(self) -> ItemStats:
        return self._contents.stats or ItemStats.of(self.data, self._contents.algorithm.fallback_half_life)

    @cached_property
    def all_stats(self) -> ItemStats:
        """`stats`, followed by those of the items that nobody has had."""
        return self.stats.widened(len(self.names.ids))

    @cached_property
    def content(self) -> ContentModel | None:
        """The content model that comes with the algorithm. A fit leaves it until it is needed or saved."""
        if isinstance(self.scorer, ContentScorer):
            return None
        return self._contents.content or learn_content(self.data, self.n_fitted)

    @cached_property
    def content_scorer(self) -> ContentScorer | None:
        """It scores any item of `names`. None if the model has no use for one."""
        if isinstance(self.scorer, ContentScorer):
            return self.scorer
        return None if self.content is None else self.content.algorithm.scorer(self.content.state, self.data)

    def filters_with(self, given: Mapping[str, Any]) -> Filters:
        """The model's filters, with the keywords `given` on top."""
        return self._contents.filters.changed(given)

    def selection(self, **filters: Unpack[FilterKeywords]) -> Selection:
        """`filters_with`, worked out for this model."""
        return self.selection_under(self.filters_with(filters)) if filters else self._default_selection

    def allowed(self, filters: Filters) -> Array:
        """Whether each item of `names` passes `filters`."""
        return self._allowed(filters, self.names, self.all_stats, self._contents.filters.where)

    def shelf_selection(self, **filters: Unpack[FilterKeywords]) -> Selection:
        """As `selection`, but over every item: a shelf may list one that only guests have had."""
        chosen = self.filters_with(filters)
        selection = self._among(self.allowed(chosen), include_seen=True)
        return self._with_rules(selection, chosen)

    def rank(self, histories: Histories, n: int, **filters: Unpack[FilterKeywords]) -> Lists:
        """The best `n` items for each history."""
        selection = self.selection(**filters) if filters else self._default_selection
        return pipeline.rank(self.scorer, histories, whole_number("n", n, 1), selection)

    def full_list(self, user: object, n: int) -> Records[Recommendation] | None:
        """A stored user's list by the short cut `pipeline.full_list`, or None where that does not apply."""
        if (position := self.data.users.position(user)) < 0:
            return None
        found = pipeline.full_list(self.scorer, position, whole_number("n", n, 1), self._default_selection)
        return None if found is None else self.plain_records(*found)

    def with_segments(self, histories: Histories, users: Iterable[object]) -> Histories:
        """`histories`, where each empty one has the attributes of its user among the ids `users`."""
        if self.data.user_attributes is None or histories.table.lengths.all():
            return histories
        pairs = zip(users, histories.table.lengths.tolist(), strict=True)
        return replace(
            histories, segments=[() if size else self.segments.of_user(user) for user, size in pairs]
        )

    def rank_among(self, history: Histories, items: Array) -> Lists:
        """One history's list of exactly these items, whatever the model's filters are."""
        allowed = np.zeros(len(self.names.covering(items)), np.bool_)
        allowed[items] = True
        return pipeline.rank(self.scorer, history, len(items), self._among(allowed, include_seen=True))

    def recommendations(
        self, history: Histories, lists: Lists, explain: bool = False, max_reasons: int | None = None
    ) -> Records[Recommendation]:
        """The records of one history's list."""
        records = self.plain_records(lists.positions.tolist()[0], lists.scores.tolist()[0])
        is_plain = lists.origins is None and lists.boosts is None and lists.are_full
        if explain or not is_plain or self.scorer.scores_new_items:
            self._complete(records, history, lists, explain, max_reasons)
        return records

    def plain_records(self, items: list[int], scores: list[float]) -> Records[Recommendation]:
        """The records of entries that the model chose, with no reasons. -1 is no entry."""
        ids, titles = self.names.ids.listed, self.names.titles
        return Records(
            [
                _new_record(Recommendation, (ids[item], score, titles[item], "model", (), None, None))
                for item, score in zip(items, scores)  # noqa: B905 (the keyword costs as much as a record)
                if item >= 0
            ]
        )

    def _complete(
        self, records: list[Recommendation], history: Histories, lists: Lists, explain: bool, most: int | None
    ) -> None:
        """Give each of `records` its source, popularity, boost and reasons."""
        items, scores = lists.positions[0], lists.plain_scores[0]
        origin, source = origins(lists)[0].tolist(), sources(lists, self.data.n_items)[0].tolist()
        reasons: dict[int, Iterator[tuple[Reason, ...]]] = {}
        for kind in {MODEL, CONTENT} if explain else ():
            if (is_own := (origins(lists)[0] == kind) & (items >= 0)).any():
                scorer = self.scorer if kind == MODEL else self._by_content.explainer(self.scorer)  # type: ignore[union-attr]
                reasons[kind] = reasons_for(scorer, self.names, history, items[is_own], scores[is_own], most)
        entries = zip(
            records, items.tolist(), scores.tolist(), origin, source, lists.factors_of(0), strict=False
        )
        for place, (record, item, plain, kind, shown, boost) in enumerate(entries):
            if kind in (MODEL, CONTENT):
                why, popularity = next(reasons[kind]) if explain else (), None
            else:
                popularity = float(self.all_stats.popularity[item])
                why = (
                    (fallback_reason(plain, popularity, SOURCES[shown], self.new_item_phrase),)
                    if explain
                    else ()
                )
            if explain and boost is not None:
                why = with_boost(why, boost, record.score - plain)
            records[place] = _new_record(
                Recommendation, (*record[:3], SOURCES[shown], why, popularity, boost)
            )

    def similar_items(self, items: Array, n: int, selection: Selection) -> Lists:
        """The `n` nearest of each of `items`."""
        return pipeline.similar_items(self.scorer, items, whole_number("n", n, 1), selection)

    def similar_users(self, users: Array, n: int, min_ratings: int) -> Lists:
        """The `n` nearest of each of `users`, among those with `min_ratings` interactions or more."""
        enough = np.diff(self.data.indptr) >= min(whole_number("min_ratings", min_ratings, 0), 1 << 62)
        top = new_top_k(len(users), whole_number("n", n, 1), enough, each_barring(users))
        self.scorer.similar_users(users, top)
        return close(top)

    def neighbors(self, asked: int, lists: Lists, *, of_users: bool) -> Records[Neighbor]:
        """The records of one item's or one user's neighbours."""
        found, scores = lists.positions[0, : lists.own[0]], lists.scores[0, : lists.own[0]]
        ids, titles = (self.data.users, None) if of_users else (self.names.ids, self.names.titles)
        records = Records(
            Neighbor(ids[each], score, titles[each] if titles else None, boost=boost)
            for each, score, boost in zip(found.tolist(), scores.tolist(), lists.factors_of(0), strict=False)
        )
        own = int(np.count_nonzero(origins(lists)[0, : len(found)] == MODEL))  # they come first
        if own and (index := self.scorer.neighbour_index(of_users=of_users)):
            plain = (
                column.tolist()
                for column in index.before_shrinkage(asked, found[:own], lists.plain_scores[0, :own])
            )
            for place, (similarity, overlap) in enumerate(zip(*plain, strict=True)):
                records[place] = records[place]._replace(similarity=similarity, overlap=overlap)
        if own < len(found) and self.content_scorer is not None:
            name = str(self.names.titles[asked] or ids[asked])
            for place, phrase in enumerate(self.content_scorer.likeness(asked, found[own:]), own):
                records[place] = records[place]._replace(because=phrase.replace("{}", name))
        return records

    def ratings(self, histories: Histories, rows: Array, items: Array) -> pl.DataFrame:
        """prediction and source, for each pair of a row of `histories` and an item (-1: unknown)."""
        items = np.where(items < self.data.n_items, items, -1)  # nobody has rated the others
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

    def selection_under(self, filters: Filters, alike: Sparse | None = None) -> Selection:
        """`filters`, worked out for this model, in place of its own. `alike` is a ready `likeness` table."""
        allowed, n_items = self.allowed(filters), self.data.n_items
        options = {"include_seen": filters.include_seen, "no_fallback": filters.no_fallback}
        lists_new = self.lists_new_items(filters)
        has_new = bool(allowed[n_items:].any()) if lists_new or filters.explore else False
        selection = self._among(allowed if has_new and lists_new else allowed[:n_items], **options)
        if has_new and filters.explore:
            new_items = self._among(allowed & (np.arange(len(allowed)) >= n_items), **options)
            selection = selection._replace(explored=(filters.explore, new_items))
        return self._with_rules(selection, filters, alike)

    def lists_new_items(self, filters: Filters) -> bool:
        """Whether a list under `filters` may go on with items that nobody has had."""
        return filters.ask_for_new_items

    def _with_rules(self, selection: Selection, filters: Filters, alike: Sparse | None = None) -> Selection:
        if not filters.has_rules:
            return selection
        rules = replace(self._rules(filters.max_per, filters.boost, self.names), variety=filters.variety)
        if filters.variety:
            rules = replace(
                rules, likeness=alike or likeness(self.scorer, len(selection.widest_stats.counts))
            )
        return selection._replace(rules=rules)

    def _among(self, allowed: Array, *, include_seen: bool, no_fallback: bool = False) -> Selection:
        stats = self.stats if len(allowed) == self.data.n_items else self.all_stats
        return Selection(allowed, include_seen, stats, no_fallback, self._by_content, self.segments)

    @cached_property
    def _default_selection(self) -> Selection:
        for condition in self._contents.filters.where:  # an update may have taken its value away
            condition.report_absent_values(self.names, may_refuse=False)
        return self.selection_under(self._contents.filters)

    @cached_property
    def _baseline(self) -> Baseline:
        return self._contents.baseline or Baseline.fitted(Histories.of(self.data).rated())
