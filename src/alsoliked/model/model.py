"""The fitted model. It never changes, so any number of threads may ask it at once."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, reduce
from typing import Any, overload

import numpy as np
import polars as pl

from alsoliked.algorithms.baseline import Baseline
from alsoliked.algorithms.parameters import UnsupportedConfigError
from alsoliked.data.histories import Histories
from alsoliked.data.item_names import ItemNames, require_user
from alsoliked.errors import AlsoLikedError
from alsoliked.forks import needs_polars_threads
from alsoliked.kernels.jit import Array
from alsoliked.kernels.ranking import Lists, close, each_barring, new_top_k
from alsoliked.kernels.threads import even_ranges
from alsoliked.model import predicting, queries, saving
from alsoliked.model.container import damaged
from alsoliked.model.queries import History
from alsoliked.model.reasons import popular_reason, reasons_for
from alsoliked.model.records import Explanation, Neighbor, Recommendation, Records
from alsoliked.model.saving import Contents
from alsoliked.model.updating import updated, with_ids
from alsoliked.progress import log, task
from alsoliked.ranking.filters import Filters, one_or_many, whole_number
from alsoliked.ranking.item_stats import ItemStats
from alsoliked.ranking.pipeline import Selection, neighbour_frame, rank, recommendation_frame

Path = str | os.PathLike[str]
_Batches = Callable[..., Iterator[pl.DataFrame]]


class Model:
    """Made by `fit` and `load`.

    Wherever a method takes `**filters`, they are min_ratings, include_seen, exclude, only, exclude_file,
    only_file, active_within and where, on top of those that the model was fitted with.
    """

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.algorithm, self.data, self.filters = contents.algorithm, contents.data, contents.filters
        if contents.stats and not self.data.complete:
            self.data = replace(self.data, fitted_counts=contents.stats.counts)
        self.scorer = self.algorithm.scorer(contents.state, self.data)
        self.names = ItemNames(self.data.items, self.data.catalogue)
        self._allowed = lru_cache(32)(Filters.allowed)

    def recommend(
        self,
        user: object = None,
        n: int = 10,
        *,
        history: History | None = None,
        explain: bool = False,
        **filters: Any,
    ) -> Records[Recommendation]:
        """The best `n` items for a user, for a history, or for a user with that history added."""
        histories = self._question(user, history)
        lists = self.rank(histories, n, **filters)
        own, ids, titles = int(lists.own[0]), self.names.ids, self.names.titles
        records: Records[Recommendation] = Records()
        for place, (item, score) in enumerate(
            zip(lists.positions[0].tolist(), lists.scores[0].tolist(), strict=True)
        ):
            if item >= 0:
                records.append(
                    Recommendation(ids[item], score, titles[item], "model" if place < own else "popular")
                )
                if explain:
                    why = self._reasons(histories, item, score) if place < own else [popular_reason(score)]
                    records[-1] = records[-1]._replace(reasons=tuple(why))
        return records

    @overload
    def recommend_all(self, n: int = ..., *, output: None = ..., **options: Any) -> pl.DataFrame: ...
    @overload
    def recommend_all(self, n: int = ..., *, output: Path, **options: Any) -> None: ...
    def recommend_all(
        self, n: int = 10, *, output: Path | None = None, **options: Any
    ) -> pl.DataFrame | None:
        """Lists for everyone (or `users=`) as one frame, or streamed to the file `output`."""
        return _gathered(self.recommend_batches, n, output, options)

    def recommend_batches(
        self, n: int = 10, *, users: Iterable[object] | None = None, **filters: Any
    ) -> Iterator[pl.DataFrame]:
        """`recommend_all` in frames of bounded size; at least one."""
        selection, asked = self.selection(**filters), self.data.users.values
        positions = np.arange(len(asked), dtype=np.int32)
        if users is not None:
            listed = one_or_many(users)
            positions = np.array([self.data.users.position(user) for user in listed], np.int32)
            asked = predicting.as_listed("user", listed, positions, self.data.users)
        for start, stop in self._batches(len(positions), n, "Recommending"):
            lists = rank(self.scorer, queries.of_users(self.data, positions[start:stop]), n, selection)
            yield recommendation_frame(asked[start:stop], lists, self.names)

    def similar_items(self, item: object, n: int = 10, **filters: Any) -> Records[Neighbor]:
        """The `n` items most like this one, named by id or title."""
        lists = self._similar_items(np.array([self.names.require(item)]), n, self.selection(**filters))
        return _neighbours(lists, self.names)

    def similar_users(self, user: object, n: int = 10, *, min_ratings: int = 0) -> Records[Neighbor]:
        """The `n` users most like this one, among those with `min_ratings` interactions or more."""
        users = np.array([require_user(self.data.users, user)])
        enough = np.diff(self.data.indptr) >= min(whole_number("min_ratings", min_ratings, 0), 1 << 62)
        top = new_top_k(1, whole_number("n", n, 1), enough, each_barring(users))
        self.scorer.similar_users(users, top)
        return _neighbours(close(top), ItemNames(self.data.users, None))

    @overload
    def similar_all(self, n: int = ..., *, output: None = ..., **filters: Any) -> pl.DataFrame: ...
    @overload
    def similar_all(self, n: int = ..., *, output: Path, **filters: Any) -> None: ...
    def similar_all(self, n: int = 10, *, output: Path | None = None, **filters: Any) -> pl.DataFrame | None:
        """Every item's neighbours as one frame, or streamed to the file `output`."""
        return _gathered(self.similar_batches, n, output, filters)

    def similar_batches(self, n: int = 10, **filters: Any) -> Iterator[pl.DataFrame]:
        selection = self.selection(**filters)
        for start, stop in self._batches(self.data.n_items, n, "Comparing items", most=2048):
            lists = self._similar_items(np.arange(start, stop), n, selection)
            yield neighbour_frame(self.data.items.values[start:stop].rename("item"), lists, self.names)

    def predict(self, user: object = None, item: object = None, *, history: History | None = None) -> float:
        """The rating that the user would give the item. `predict_many` also tells where it came from."""
        return float(self.predict_for(user, [item], history=history)["prediction"][0])

    def predict_for(
        self, user: object, items: Iterable[object], *, history: History | None = None
    ) -> pl.DataFrame:
        """item, prediction and source, for several items and one user or history."""
        predicting.require_predictor(self.algorithm, self.data)
        items = list(items)
        if any(item is None for item in items):
            raise AlsoLikedError("predict needs an item")
        if any(isinstance(item, list | tuple | set) for item in items):
            raise AlsoLikedError("item must be one id or title; for several, use predict_for")
        positions = self.names.find_each(items, "predicted by the baseline")
        histories = self._question(user, history, "the prediction is the item's baseline")
        answers = self.ratings(histories, np.zeros(len(items), np.int64), positions)
        return answers.insert_column(0, predicting.as_listed("item", items, positions, self.data.items))

    @needs_polars_threads
    def predict_many(self, pairs: Any, **options: Any) -> pl.DataFrame:
        """user, item, prediction and source for each pair of a list, frame or file, in the order asked."""
        from alsoliked.io import read_pairs

        predicting.require_predictor(self.algorithm, self.data)
        asked = read_pairs(pairs, **options)
        users, items = self.data.users.positions(asked["user"]), self.data.items.positions(asked["item"])
        if len(others := asked["item"].filter(items < 0)):
            distinct = others.unique(maintain_order=True)
            found = self.names.find_each(distinct, "predicted by the baseline")
            items[items < 0] = others.replace_strict(distinct, found).to_numpy()
        distinct_users, rows = np.unique(users, return_inverse=True)
        answers = self.ratings(queries.of_users(self.data, distinct_users), rows, items)
        ids = (
            predicting.as_answered(asked["user"], users, self.data.users),
            predicting.as_answered(asked["item"], items, self.data.items),
        )
        return pl.DataFrame(ids).hstack(answers)

    def explain(
        self, user: object = None, item: object = None, *, history: History | None = None
    ) -> Explanation:
        """The score that `recommend` gives the item, and the items or similar users that it comes from."""
        histories, position = self._question(user, history), self.names.require(item)
        alone = np.arange(self.data.n_items) == position
        lists = rank(self.scorer, histories, 1, Selection(alone, True, self.stats))
        score, own = float(lists.scores[0, 0]), bool(lists.own[0])
        reasons = Records(self._reasons(histories, position, score) if own else [popular_reason(score)])
        source = "model" if own else "popular"
        return Explanation(self.names.ids[position], score, self.names.titles[position], source, reasons)  # type: ignore[arg-type]

    @needs_polars_threads
    def update(self, new_data: Any, **options: Any) -> "Model":
        """A new model that also holds these interactions, without a refit. Takes what `read` takes."""
        from alsoliked.io import read_more

        new = read_more(new_data, self.data, **options)
        return Model(updated(self.contents, with_ids(new, self.data, self.names)))

    def save(self, path: Path) -> None:
        """Write one file, atomically. It holds every user's history: guard it as you guard the data."""
        saving.save(path, self.contents, self.stats)

    @property
    def spec(self) -> str:
        """The SPEC that fits this model again."""
        return self.algorithm.spec()

    @property
    def notes(self) -> dict[str, Any]:
        """From `auto`: its leaderboard and verdict."""
        return self.contents.notes

    @property
    def losses(self) -> list[float]:
        """For `als`, the loss per rating after each sweep."""
        return [
            float(loss)
            for name, array in self.contents.state.items()
            if name.endswith("losses")
            for loss in array
        ]

    # What follows works on positions: for evaluation, the server and Spark.

    @cached_property
    def stats(self) -> ItemStats:
        return self.contents.stats or ItemStats.of(self.data, self.algorithm.fallback_half_life)

    def selection(self, **filters: Any) -> Selection:
        if not filters:
            return self._usual_selection
        chosen = self.filters.changed(filters)
        return Selection(self._allowed(chosen, self.names, self.stats), chosen.include_seen, self.stats)

    def rank(self, histories: Histories, n: int, **filters: Any) -> Lists:
        return rank(self.scorer, histories, whole_number("n", n, 1), self.selection(**filters))

    def ratings(self, histories: Histories, rows: Array, items: Array) -> pl.DataFrame:
        """prediction and source, for each pair of a row of `histories` and an item (-1: unknown)."""
        own = ratings = predicting.opinions(self.scorer, histories, rows, items)
        if np.isnan(own).any():
            ratings = predicting.completed(own, self._baseline, histories, rows, items)
        source = pl.Series(["model", "baseline"]).gather(np.isnan(own).view(np.uint8))
        return pl.DataFrame(
            {"prediction": np.clip(ratings, *(self.data.scale or (None, None))), "source": source}
        )

    @cached_property
    def _usual_selection(self) -> Selection:
        return self.selection(min_ratings=None)

    @cached_property
    def _baseline(self) -> Baseline:
        return self.contents.baseline or Baseline.fitted(Histories.of(self.data).rated())

    def _question(
        self, user: object, history: History | None, outcome: str = "these are the popular items"
    ) -> Histories:
        if user is None and history is None:
            raise AlsoLikedError("give a user, a history, or both")
        if isinstance(user, list | tuple | set | dict):
            raise AlsoLikedError("user must be one id; give items as history=, or users to recommend_all")
        position = -1 if user is None else self.data.users.position(user)
        if position < 0 and history is None:
            log.warning(f"User {user!r} is unknown to the model, so {outcome}.")
        return queries.of_question(self.data, self.names, position, history)

    def _reasons(self, history: Histories, item: int, score: float) -> list[Any]:
        return reasons_for(self.scorer, self.names, history, item, score)

    def _similar_items(self, items: Array, n: int, selection: Selection) -> Lists:
        top = new_top_k(len(items), whole_number("n", n, 1), selection.allowed, each_barring(items))
        self.scorer.similar_items(items, top)
        return close(top)

    def _batches(self, rows: int, n: int, label: str, most: int = 16_384) -> Iterator[tuple[int, int]]:
        size = max(1, min(most, 1_000_000 // min(whole_number("n", n, 1), self.data.n_items)))
        with task(label, rows) as advance:
            for start, stop in even_ranges(rows, size) or [(0, 0)]:
                yield start, stop
                advance(stop - start)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.contents,)

    def __repr__(self) -> str:
        data = self.data
        return (
            f"<Model {self.spec}: {data.n_users:,} users, {data.n_items:,} items, {len(data):,} interactions>"
        )


def load(path: Path, *, mmap: bool = False) -> Model:
    """Open a saved model. `mmap` is quicker, but then the file must not be overwritten in place."""
    try:
        return Model(saving.load(path, mmap))
    except UnsupportedConfigError as error:
        raise AlsoLikedError(f"{path} cannot be opened: {error}") from error
    except (LookupError, TypeError, ValueError, AttributeError, pl.exceptions.PolarsError) as error:
        if isinstance(error, AlsoLikedError) and str(path) in str(error):
            raise
        raise damaged(path, error) from error


def _neighbours(lists: Lists, names: ItemNames) -> Records[Neighbor]:
    listed = zip(lists.positions[0].tolist(), lists.scores[0].tolist(), strict=True)
    titled = names.has_titles
    return Records(
        Neighbor(names.ids[at], score, names.titles[at] if titled else None)
        for at, score in listed
        if at >= 0
    )


def _gathered(batches: _Batches, n: int, output: Path | None, options: dict[str, Any]) -> pl.DataFrame | None:
    if output is None:
        return reduce(pl.DataFrame.vstack, batches(n, **options))
    _write(batches, n, output, **options)
    return None


@needs_polars_threads
def _write(batches: _Batches, n: int, output: Path, exact_csv: bool = False, **options: Any) -> None:
    from alsoliked.io.sinks import write_frames

    write_frames(batches(n, **options), output, exact_csv=exact_csv)
