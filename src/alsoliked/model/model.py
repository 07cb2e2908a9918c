"""The fitted model. It never changes, so any number of threads may ask it at once."""

import os
import pathlib
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, Unpack, overload

import numpy as np
import polars as pl

from alsoliked.algorithms.parameters import UnsupportedConfigError
from alsoliked.data.catalogue.item_names import in_another_case, require_user
from alsoliked.data.histories import Histories
from alsoliked.data.ids import Ids
from alsoliked.data.interactions import Interactions
from alsoliked.data.origin.ledger import EventLedger
from alsoliked.errors import AlsoLikedError, whole_number
from alsoliked.files import previous_model
from alsoliked.forks import needs_polars_threads
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import even_ranges
from alsoliked.model import predicting, queries
from alsoliked.model.engine import Engine
from alsoliked.model.file import saving
from alsoliked.model.file.container import damaged
from alsoliked.model.file.saving import Contents
from alsoliked.model.forgetting import user_ids, with_erasures
from alsoliked.model.history_entries import History
from alsoliked.model.records import Explanation, Neighbor, Recommendation, Records
from alsoliked.model.shelves.questions import ShelfQuestions
from alsoliked.model.updating import updated
from alsoliked.permissions import Permissions
from alsoliked.progress import log, task
from alsoliked.ranking.filter_options import FilterKeywords
from alsoliked.ranking.filters import one_or_many
from alsoliked.ranking.frames import neighbour_frame, recommendation_frame
from alsoliked.ranking.pipeline import rank
from alsoliked.ranking.segments import Attributes
from alsoliked.ranking.sources import SOURCES, fallback_scores, sources

Path = str | os.PathLike[str]

_COLLECTIONS = (list, tuple, set, dict)


class Model(ShelfQuestions):
    """A fitted model, as `fit` and `load` return it. It takes and gives your own ids."""

    def __init__(self, contents: Contents, *, lenient: bool = False) -> None:
        self.contents, self.engine = contents, Engine(contents, lenient=lenient)
        self.algorithm, self.data, self.filters = contents.algorithm, self.engine.data, contents.filters
        self._lenient = lenient

    def recommend(
        self,
        user: object = None,
        n: int = 10,
        *,
        history: History | None = None,
        segment: Attributes | None = None,
        explain: bool = False,
        max_reasons: int | None = None,
        **filters: Unpack[FilterKeywords],
    ) -> Records[Recommendation]:
        """The best items for a user, for a history, or for a user with that history added.

        Args:
            user: A user's id. One with no history gets the popular items: of their segment, if that is known.
            n: The length of the list.
            history: `{item: value}`, or a list of items, of `(item, value)` or of `(item, value, time)`.
            segment: The attributes of somebody with no history, such as `{"country": "France"}`.
            explain: Give each record its `reasons`.
            max_reasons: Name at most this many history items, and add up the others as one reason.
            **filters: See `FilterKeywords`.
        """
        if max_reasons is not None:
            whole_number("max_reasons", max_reasons, 0)
        is_plain = history is None and segment is None and not (user is None or explain or filters)
        if is_plain and (records := self.engine.full_list(user, n)):
            return records
        asked = self._history_of(user, history, segment=segment)
        return self.engine.recommendations(asked, self.engine.rank(asked, n, **filters), explain, max_reasons)

    @overload
    def recommend_all(
        self,
        n: int = ...,
        *,
        users: Iterable[object] | None = ...,
        histories: Any = ...,
        output: None = ...,
        **filters: Unpack[FilterKeywords],
    ) -> pl.DataFrame: ...
    @overload
    def recommend_all(
        self,
        n: int = ...,
        *,
        users: Iterable[object] | None = ...,
        histories: Any = ...,
        output: Path,
        exact_csv: bool = ...,
        output_table: str | None = ...,
        allow_empty: bool = ...,
        **filters: Unpack[FilterKeywords],
    ) -> None: ...
    def recommend_all(
        self,
        n: int = 10,
        *,
        users: Iterable[object] | None = None,
        histories: Any = None,
        output: Path | None = None,
        exact_csv: bool = False,
        output_table: str | None = None,
        allow_empty: bool = False,
        **filters: Unpack[FilterKeywords],
    ) -> pl.DataFrame | None:
        """Lists for everyone as one frame of user, rank, item, score, source, title and popularity.

        Args:
            n: The length of each list.
            users: Only these users, in this order.
            histories: Anything that `read` takes. Each of its users gets a list from their rows in it alone,
                in place of the model's users. Without times, the oldest row comes first.
            output: Stream the lists to this file, in bounded memory, and return None.
            exact_csv: Write text to a CSV as it is, even if a spreadsheet would run it as a formula.
            output_table: The table to write, where `output` is a database.
            allow_empty: Write a result with no rows even over a file or table that has some.
            **filters: See `FilterKeywords`.
        """
        if output is None:
            batches = self.recommend_batches(n, users=users, histories=histories, **filters)
            return reduce(pl.DataFrame.vstack, batches)
        permissions = self.data.provenance.permissions
        if histories is not None:
            from alsoliked.io.reading.provenance import permissions_of

            is_read = isinstance(histories, Interactions)
            permissions &= histories.provenance.permissions if is_read else permissions_of(histories)
        asked = {"n": n, "users": users, "histories": histories}
        _write(
            self.recommend_batches,
            output,
            exact_csv,
            output_table,
            allow_empty,
            permissions,
            **asked,
            **filters,
        )
        return None

    def recommend_batches(
        self,
        n: int = 10,
        *,
        users: Iterable[object] | None = None,
        histories: Any = None,
        **filters: Unpack[FilterKeywords],
    ) -> Iterator[pl.DataFrame]:
        """The rows of `recommend_all`, in one or more frames of bounded size.

        Args:
            n: The length of each list.
            users: Only these users, in this order.
            histories: As in `recommend_all`.
            **filters: See `FilterKeywords`.
        """
        engine, asked = self.engine, self.data.users.values
        selection, positions = engine.selection(**filters), np.arange(len(asked), dtype=np.int32)
        batch = None
        if histories is not None:
            if users is not None:
                raise AlsoLikedError("give users or histories, not both")
            asked, batch = _read_histories(histories, self.data)
        elif users is not None:
            listed = one_or_many(users)
            positions = np.array([self.data.users.position(user) for user in listed], np.int32)
            asked = predicting.as_listed("user", listed, positions, self.data.users)
        for start, stop in self._batches(len(asked), n, "Recommending"):
            part = (
                queries.of_users(self.data, positions[start:stop])
                if batch is None
                else batch.part(start, stop)
            )
            lists = rank(engine.scorer, engine.with_segments(part, asked[start:stop]), n, selection)
            yield recommendation_frame(asked[start:stop], lists, engine.names, selection.widest_stats)

    def score(
        self, user: object = None, items: Iterable[object] = (), *, history: History | None = None
    ) -> pl.DataFrame:
        """The scores that `recommend` gives to candidates of your own, as item, score and source.

        The rows come in the order asked. No filter applies, and seen items are scored too. An item that the
        model does not know has the source "unknown", and the score of an item that nobody liked.

        Args:
            user: A user's id.
            items: The candidates, by id or title.
            history: As in `recommend`.
        """
        engine, items = self.engine, one_or_many(items)
        positions = engine.names.find_each(items, "scored last")
        lists = engine.rank_among(self._history_of(user, history), positions[positions >= 0])
        listed = lists.positions[0][lists.positions[0] >= 0]
        place_of = np.full(len(engine.names.ids) + 1, -1)  # the extra place is that of every unknown item
        place_of[listed] = np.arange(len(listed))
        places = place_of[positions]
        scores = np.append(lists.scores[0], fallback_scores(engine.scorer, np.zeros(1)))[places]
        named = [*(SOURCES[each] for each in sources(lists, self.data.n_items)[0].tolist()), "unknown"]
        item = predicting.as_listed("item", items, positions, engine.names.covering(positions))
        source = pl.Series([named[place] for place in places.tolist()], dtype=pl.String)
        return pl.DataFrame({"item": item, "score": scores.astype(np.float64), "source": source})

    def explain(
        self, user: object = None, item: object = None, *, history: History | None = None
    ) -> Explanation:
        """The score that `recommend` gives an item, and the reasons that add up to it.

        Args:
            user: A user's id.
            item: An id or title.
            history: As in `recommend`.
        """
        asked = self._history_of(user, history)
        lists = self.engine.rank_among(asked, np.array([self.engine.names.require(item)]))
        found = self.engine.recommendations(asked, lists, explain=True)[0]
        return Explanation(found.item, found.score, found.title, found.source, Records(found.reasons))

    def similar_items(
        self, item: object, n: int = 10, **filters: Unpack[FilterKeywords]
    ) -> Records[Neighbor]:
        """The items most like an item.

        Args:
            item: An id or title.
            n: The most to list.
            **filters: See `FilterKeywords`.
        """
        position = self.engine.names.require(item)
        lists = self.engine.similar_items(np.array([position]), n, self.engine.selection(**filters))
        return self.engine.neighbors(position, lists, of_users=False)

    def similar_users(self, user: object, n: int = 10, *, min_ratings: int = 0) -> Records[Neighbor]:
        """The users most like a user.

        Args:
            user: A user's id.
            n: The most to list.
            min_ratings: Leave out users with fewer interactions.
        """
        position = require_user(self.data.users, user)
        lists = self.engine.similar_users(np.array([position]), n, min_ratings)
        return self.engine.neighbors(position, lists, of_users=True)

    @overload
    def similar_all(
        self, n: int = ..., *, output: None = ..., **filters: Unpack[FilterKeywords]
    ) -> pl.DataFrame: ...
    @overload
    def similar_all(
        self,
        n: int = ...,
        *,
        output: Path,
        exact_csv: bool = ...,
        output_table: str | None = ...,
        allow_empty: bool = ...,
        **filters: Unpack[FilterKeywords],
    ) -> None: ...
    def similar_all(
        self,
        n: int = 10,
        *,
        output: Path | None = None,
        exact_csv: bool = False,
        output_table: str | None = None,
        allow_empty: bool = False,
        **filters: Unpack[FilterKeywords],
    ) -> pl.DataFrame | None:
        """Every item's neighbours as one frame of item, rank, neighbor, score and title.

        Args:
            n: The most to list for each item.
            output: Stream the rows to this file, in bounded memory, and return None.
            exact_csv: As in `recommend_all`.
            output_table: As in `recommend_all`.
            allow_empty: As in `recommend_all`.
            **filters: See `FilterKeywords`.
        """
        if output is None:
            return reduce(pl.DataFrame.vstack, self.similar_batches(n, **filters))
        _write(
            self.similar_batches,
            output,
            exact_csv,
            output_table,
            allow_empty,
            self.data.provenance.permissions,
            n=n,
            **filters,
        )
        return None

    def similar_batches(self, n: int = 10, **filters: Unpack[FilterKeywords]) -> Iterator[pl.DataFrame]:
        """The rows of `similar_all`, in one or more frames of bounded size.

        Args:
            n: The most to list for each item.
            **filters: See `FilterKeywords`.
        """
        selection, names = self.engine.selection(**filters), self.engine.names
        for start, stop in self._batches(len(names.ids), n, "Comparing items", most=2048):
            lists = self.engine.similar_items(np.arange(start, stop), n, selection)
            yield neighbour_frame(
                names.ids.values[start:stop].rename("item"), lists, names, len(selection.allowed)
            )

    def predict(self, user: object = None, item: object = None, *, history: History | None = None) -> float:
        """The rating that a user would give an item.

        Args:
            user: A user's id.
            item: An id or title.
            history: As in `recommend`.
        """
        return float(self.predict_for(user, [item], history=history)["prediction"][0])

    def predict_for(
        self, user: object, items: Iterable[object], *, history: History | None = None
    ) -> pl.DataFrame:
        """One user's ratings of several items, as item, prediction and source ("model" or "baseline").

        Args:
            user: A user's id, or None with a `history`.
            items: Ids or titles.
            history: As in `recommend`.
        """
        predicting.require_predictor(self.algorithm, self.data)
        items = list(items)
        if any(item is None for item in items):
            raise AlsoLikedError("predict needs an item")
        if any(isinstance(item, list | tuple | set) for item in items):
            raise AlsoLikedError("item must be one id or title; for several, use predict_for")
        positions = self.engine.names.find_each(items, "predicted by the baseline")
        asked = self._history_of(user, history, "the prediction is the item's baseline")
        answers = self.engine.ratings(asked, np.zeros(len(items), np.int64), positions)
        ids = self.engine.names.covering(positions)
        return answers.insert_column(0, predicting.as_listed("item", items, positions, ids))

    @needs_polars_threads
    def predict_many(self, pairs: Any, **options: Any) -> pl.DataFrame:
        """Ratings for many pairs in the order asked, as user, item, prediction and source.

        Args:
            pairs: A list of `(user, item)`, or a frame or file with a user and an item on each row.
            **options: The input options of `read` that name columns or describe a file.
        """
        from alsoliked.io import read_pairs

        predicting.require_predictor(self.algorithm, self.data)
        asked = read_pairs(pairs, **options)
        users, items = self.data.users.positions(asked["user"]), self.data.items.positions(asked["item"])
        if len(others := asked["item"].filter(items < 0)):
            distinct = others.unique(maintain_order=True)
            found = self.engine.names.find_each(distinct, "predicted by the baseline")
            items[items < 0] = others.replace_strict(distinct, found).to_numpy()
        distinct_users, rows = np.unique(users, return_inverse=True)
        answers = self.engine.ratings_of_users(distinct_users, rows, items)
        ids = (
            predicting.as_answered(asked["user"], users, self.data.users),
            predicting.as_answered(asked["item"], items, self.engine.names.covering(items)),
        )
        return pl.DataFrame(ids).hstack(answers)

    def item_factors(self) -> pl.DataFrame:
        """Each fitted item's vector, as the columns item, factor_0, factor_1 and so on.

        Its dot product with a row of `user_factors` is that pair's score. Under `als` and `bayes-mf`, the
        last two columns carry the biases. A combined model gives those of its first part that has factors.
        """
        return self._factor_frame("item", self.data.items, self.engine.scorer.item_vectors())

    def user_factors(self) -> pl.DataFrame:
        """Each user's vector, as the columns user, factor_0, factor_1 and so on."""
        return self._factor_frame("user", self.data.users, self.engine.scorer.user_vectors())

    @needs_polars_threads
    def update(self, new_data: Any = None, **options: Any) -> "Model":
        """A new model that also holds more interactions, without a refit.

        Args:
            new_data: Anything that `read` takes. Without it, only `items=` or `users=` are added.
            **options: The input options of `read`. Those that the model was fitted with need no repeating.
        """
        from alsoliked.io import read_update

        return self._successor(updated(self._with_content(), read_update(new_data, self.data, **options)))

    @needs_polars_threads
    def forget(self, users: object, *, events: Path | None = None) -> "Model":
        """A new model without these users' ids, histories and vectors. Their old rows cannot be added again.

        Saving it also erases them from a previous model that is kept beside the file.

        Args:
            users: An id, or several.
            events: An event database from which to delete their events too.
        """
        ids, now = user_ids(users), time.time()
        if events is not None:
            from alsoliked.events.erasing import erase_completely

            erase_completely(pathlib.Path(events).expanduser(), ids, now)
        return self._successor(with_erasures(self.contents, EventLedger.of_erasure(ids, now).erasures))

    def save(self, path: Path) -> None:
        """Write the model as one file, atomically. It holds every user's history, so guard it.

        Args:
            path: The file to write or replace.
        """
        saving.save(path, self._with_content(), self.engine.stats)
        if self.data.provenance.ledger.erasures and previous_model(path).exists():
            _erase_from(previous_model(path), self.data.provenance.ledger)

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

    def _successor(self, contents: Contents) -> "Model":
        """A model of `contents` that is as lenient as this one."""
        return Model(contents, lenient=self._lenient)

    def _with_content(self) -> Contents:
        return replace(self.contents, content=self.engine.content)

    def _history_of(
        self,
        user: object,
        history: History | None,
        outcome: str = "these are the popular items",
        segment: Attributes | None = None,
    ) -> Histories:
        if user is None and history is None and segment is None:
            raise AlsoLikedError("give a user, a history, or both")
        if isinstance(user, _COLLECTIONS):
            raise AlsoLikedError("user must be one id; give items as history=, or users to recommend_all")
        position = -1 if user is None else self.data.row_owner(user)
        asked = queries.of_question(self.data, self.engine.names, position, history)
        if segment is not None:
            return replace(asked, segments=[self.engine.segments.named(segment)])
        if not 0 <= position < self.data.n_users and user is not None:
            asked = self.engine.with_segments(asked, [user])
            if history is None and not any(asked.segments or ()):
                hint = in_another_case(self.data.users, user)
                log.warning(f"User {user!r} is unknown to the model{hint}, so {outcome}.")
        return asked

    def _factor_frame(self, name: str, ids: Ids, vectors: Array | None) -> pl.DataFrame:
        if vectors is None:
            raise AlsoLikedError(f"{self.spec} has no factors; fit ials, svd, als or bayes-mf")
        factors = {f"factor_{index}": column.copy() for index, column in enumerate(vectors.T)}
        return pl.DataFrame({name: ids.values[: len(vectors)]} | factors)

    def _batches(self, rows: int, n: int, label: str, most: int = 16_384) -> Iterator[tuple[int, int]]:
        size = max(1, min(most, 1_000_000 // min(whole_number("n", n, 1), len(self.engine.names.ids))))
        with task(label, rows) as advance:
            for start, stop in even_ranges(rows, size) or [(0, 0)]:
                yield start, stop
                advance(stop - start)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Model, lenient=self._lenient), (self.contents,)

    def __repr__(self) -> str:
        data = self.data
        return (
            f"<Model {self.spec}: {data.n_users:,} users, {data.n_items:,} items, {len(data):,} interactions>"
        )


def load_as_saved(path: Path, *, mmap: bool = False, lenient: bool = False) -> Model:
    """As `loading.load`, but with just what the file holds. The caller sees to later erasures."""
    try:
        return Model(saving.load(path, mmap), lenient=lenient)
    except UnsupportedConfigError as error:
        raise AlsoLikedError(f"{path} cannot be opened: {error}") from error
    except (LookupError, TypeError, ValueError, AttributeError, pl.exceptions.PolarsError) as error:
        if isinstance(error, AlsoLikedError) and str(path) in str(error):
            raise
        raise damaged(path, error) from error


@needs_polars_threads
def _erase_from(path: pathlib.Path, ledger: EventLedger) -> None:
    """Apply a ledger's erasures to a model file, or delete the file if it cannot be opened."""
    try:
        held = load_as_saved(path, mmap=True).contents
    except AlsoLikedError as error:
        path.unlink()
        log.warning(f"Deleted {path}, since it may hold erased users: {error.template}")
        return
    if (contents := with_erasures(held, ledger.erasures)) is not held:
        Model(contents).save(path)


@needs_polars_threads
def _read_histories(source: Any, data: Interactions) -> tuple[pl.Series, Histories]:
    from alsoliked.io import read_histories

    table = read_histories(source, data)
    return table.users.values, queries.of_table(data, table)


@needs_polars_threads
def _write(
    batches: Callable[..., Iterator[pl.DataFrame]],
    output: Path,
    exact_csv: bool,
    output_table: str | None,
    allow_empty: bool,
    permissions: Permissions,
    **options: Any,
) -> None:
    from alsoliked.io.sinks import write_frames

    write_frames(
        batches(**options),
        output,
        exact_csv=exact_csv,
        output_table=output_table,
        allow_empty=allow_empty,
        permissions=permissions,
    )
