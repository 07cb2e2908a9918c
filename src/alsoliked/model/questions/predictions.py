"""The ratings that users would give items."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.engine import Engine
from alsoliked.model.history_entries import History, HistoryEntry
from alsoliked.model.ratings import require_predictor
from alsoliked.model.results.cells import AskedUser, echoed_column, echoed_list

_IF_UNKNOWN = "predicted by the baseline"


class PredictionQuestions:
    """The predicted ratings of one model. Each answer has a `prediction` and its `source` for each pair."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._data, self._names = engine, engine.data, engine.names

    def require_ratings(self) -> None:
        """Raise an error that says why, if the model cannot predict ratings."""
        require_predictor(self._engine.algorithm, self._data)

    def for_user(self, user: object, items: Iterable[object], history: History | None) -> pl.DataFrame:
        """The answer of `Model.predict_for`."""
        self.require_ratings()
        items = list(items)
        if any(item is None for item in items):
            raise AlsoLikedError("predict needs an item")
        if any(isinstance(item, list | tuple | set) for item in items):
            raise AlsoLikedError("item must be one id or title; for several, use predict_for")
        positions = self._names.find_each(items, _IF_UNKNOWN)
        asked = self._engine.history_of(user, history, if_unknown="the prediction is the item's baseline")
        answers = self._engine.ratings(asked, np.zeros(len(items), np.int64), positions)
        named = self._names.without_variants(items, positions)
        return answers.insert_column(0, echoed_list("item", items, named, self._names.ids_for(positions)))

    def for_pairs(self, pairs: Any, **options: Any) -> pl.DataFrame:
        """The answer of `Model.predict_many`."""
        from alsoliked.io import read_pairs

        self.require_ratings()
        asked = read_pairs(pairs, **options)
        users, items = self._data.users.positions(asked["user"]), self._data.items.positions(asked["item"])
        if len(others := asked["item"].filter(items < 0)):
            distinct = others.unique(maintain_order=True)
            found = self._names.find_each(distinct, _IF_UNKNOWN)
            items[items < 0] = others.replace_strict(distinct, found).to_numpy()
        distinct_users, rows = np.unique(users, return_inverse=True)
        answers = self._engine.ratings_of_users(distinct_users, rows, items)
        ids = (
            echoed_column(asked["user"], users, self._data.users),
            echoed_column(
                asked["item"], self._names.without_variants(asked["item"], items), self._names.ids_for(items)
            ),
        )
        return pl.DataFrame(ids).hstack(answers)

    def after_events(
        self, users: Array, events: Sequence[Sequence[HistoryEntry]], rows: Array, items: Sequence[object]
    ) -> pl.DataFrame:
        """Ratings for users who have new events, with the `position` of each item (-1 for an unknown one).

        Args:
            users: Their positions (-1 for somebody new).
            events: What follows the stored history of each.
            rows: The index in `users` of each pair's user.
            items: The id or title of each pair's item.
        """
        positions = self._names.find_each(items, _IF_UNKNOWN)
        answers = self._engine.ratings_of_users(users, rows, positions, events)
        return answers.insert_column(0, pl.Series("position", positions))

    def labelled(self, answers: pl.DataFrame, user: object = None) -> pl.DataFrame:
        """`answers` for people to read: with the items' titles, and with `user` if they name no users."""
        if "user" not in answers.columns:
            asked = AskedUser(self._data.users, user, len(answers)).in_polars()
            answers = asked.to_frame("user").hstack(answers)
        if self._names.has_titles:
            positions = pl.Series(self._names.ids.positions(answers["item"])).replace(-1, None)
            answers = answers.with_columns(self._names.table["title"].gather(positions))
        return answers
