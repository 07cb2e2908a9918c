"""What every model is tested on in one fold: the users who get lists, and the ratings to predict."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.split_plans import is_liked
from alsoliked.data.splits import Fold, holds
from alsoliked.evaluation.metrics import Truth
from alsoliked.evaluation.settings import Settings
from alsoliked.kernels.jit import Array
from alsoliked.model import queries


@dataclass(frozen=True, eq=False)
class Holdout:
    fold: Fold
    settings: Settings
    truth: Truth
    ratings: pl.DataFrame
    """user, item and value of the ratings to predict."""
    unsampled_ratings: int
    """How many more were held out, for users outside the sample."""

    @classmethod
    def of(cls, fold: Fold, settings: Settings) -> "Holdout":
        """The test cases of `fold`, for at most `settings.max_users` users."""
        truth = Truth.of(fold, settings.liked_at, settings.filters.include_seen)
        rated = fold.test.drop_nulls("value") if fold.train.scale else fold.test.clear()
        ratings = rated = rated.filter(~is_in(fold.train, rated))
        if len(users := rated["user"].unique().sort()) > settings.max_users:
            sample = np.random.default_rng(settings.seed).permutation(len(users))[: settings.max_users]
            ratings = rated.filter(pl.col("user").is_in(users.gather(sample).implode()))
        truth = truth.sample(settings.max_users, settings.seed)
        return cls(fold, settings, truth, ratings, len(rated) - len(ratings))

    def numbered_as(self, data: Interactions) -> "Holdout":
        """The same cases for a saved model that was trained on `data`, which must know the same users."""
        if data is self.fold.train:
            return self
        fold = replace(self.fold, train=data)
        truth = Truth.of(fold, self.settings.liked_at, self.settings.filters.include_seen)
        rows = np.searchsorted(truth.users, data.users.positions(self.user_ids))
        return replace(self, fold=fold, truth=truth.take(rows))

    @cached_property
    def user_ids(self) -> pl.Series:
        """The id of the user of each row of `truth`."""
        return self.fold.train.users.take(self.truth.users).rename("user")

    def histories(self, user_ids: pl.Series) -> Histories:
        """What a model is told of each of these users."""
        train = self.fold.train
        return queries.of_users(train, train.users.positions(user_ids))

    @cached_property
    def history_lengths(self) -> Array:
        """The number of items in the history of each row of `truth`."""
        return np.diff(self.fold.train.indptr)[self.truth.users]

    @cached_property
    def relevant_ids(self) -> list[set[Any]]:
        """For each row of `truth`, the ids of its relevant items, including those that training lacks."""
        train, test = self.fold.train, self.fold.test
        is_relevant = is_liked(test["value"].to_numpy(), train, self.settings.liked_at)
        if not self.settings.filters.include_seen:
            is_relevant &= ~is_in(train, test)
        row_of = {str(user): row for row, user in enumerate(self.user_ids)}
        relevant: list[set[Any]] = [set() for _ in row_of]
        test = test.filter(is_relevant)
        positions = train.items.positions(test["item"]).tolist()
        for user, item, position in zip(test["user"], test["item"], positions, strict=True):
            if (row := row_of.get(str(user))) is not None:
                # A known item is spelt as lists spell it, even if the test side has text among its ids.
                relevant[row].add(train.items[position] if position >= 0 else item)
        return relevant


def is_in(data: Interactions, pairs: pl.DataFrame) -> Array:
    """Whether `data` has each (user, item) of `pairs`."""
    return holds(data, data.users.positions(pairs["user"]), data.items.positions(pairs["item"]))
