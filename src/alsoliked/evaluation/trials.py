"""One fold's questions, and how one fitted model answers them."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

import numpy as np
import polars as pl

from alsoliked.data.interactions import Interactions, count
from alsoliked.data.item_names import ItemNames
from alsoliked.data.splits import Fold, holds
from alsoliked.evaluation.metrics import LIST_METRICS, Truth, list_metrics, self_information
from alsoliked.kernels.jit import Array
from alsoliked.kernels.threads import even_ranges
from alsoliked.model import queries
from alsoliked.model.model import Model
from alsoliked.progress import task

POPULARITY_BANDS = {"top 1%": 0.01, "next 9%": 0.1, "next 40%": 0.5, "bottom 50%": 1.0}
"""Items by their number of users: each band's name, and the share of the items at which it ends."""
SHOWN = 10
"""Items of an example's list or history."""


class HeldRatings(NamedTuple):
    """Positions in the training side, or -1."""

    users: Array
    items: Array
    values: Array


@dataclass(frozen=True, eq=False)
class Questions:
    train: Interactions
    truth: Truth
    ratings: HeldRatings
    ratings_passed_over: int
    examples: Array
    """The rows of `truth` whose lists are kept to be shown."""

    @classmethod
    def of(
        cls, fold: Fold, liked_at: float | None, include_seen: bool, max_users: int, seed: int
    ) -> "Questions":
        truth = Truth.of(fold, liked_at, include_seen).sample(max_users, seed)
        rated = fold.test.drop_nulls("value") if fold.train.scale else fold.test.clear()
        asked, users = rated, rated["user"].unique().sort()
        if len(users) > max_users:
            chosen = users.gather(np.random.default_rng(seed).permutation(len(users))[:max_users])
            asked = rated.filter(pl.col("user").is_in(chosen.implode()))
        # By the length of their histories alone, so that no method's luck picks them.
        by_activity = np.argsort(np.diff(fold.train.indptr)[truth.users], kind="stable")
        examples = by_activity[np.unique(np.arange(1, 4) * len(truth) // 4)[: len(truth)]]
        return cls(fold.train, truth, _held_ratings(fold.train, asked), len(rated) - len(asked), examples)


@dataclass
class Trial:
    """Totals, so that folds add up."""

    spec: str
    fit_seconds: float
    ndcg: Array
    """For each user."""
    listed: Array
    """Places in the lists, by popularity band."""
    totals: dict[str, float] = field(default_factory=dict)
    examples: list[list[tuple[str, bool]]] = field(default_factory=list)
    """For each example, each item's name and whether it was a hit."""


def run_trial(model: Model, fit_seconds: float, questions: Questions, n: int) -> Trial:
    train, truth = questions.train, questions.truth
    totals = dict.fromkeys([*LIST_METRICS, "filled", "score_seconds"], 0.0)
    ndcg, exposure, examples = np.zeros(len(truth)), np.zeros(train.n_items, np.int64), {}
    with task("Making lists", len(truth)) as advance:
        for start, stop in even_ranges(len(truth), max(1, min(8192, 1_000_000 // min(n, train.n_items)))):
            part, began = truth.take(np.arange(start, stop)), perf_counter()
            lists = model.rank(queries.of_users(train, part.users), n)
            totals["score_seconds"] += perf_counter() - began
            per_user = list_metrics(lists.positions, part, n)
            ndcg[start:stop] = per_user["ndcg"]
            for name, values in per_user.items():
                totals[name] += float(values.sum())
            listed = lists.positions[lists.positions >= 0]
            exposure += count(listed, train.n_items)
            totals["filled"] += len(listed) - int(lists.own.sum())
            for row in questions.examples[(questions.examples >= start) & (questions.examples < stop)]:
                relevant = truth.relevant.row(row)[0]
                shown = [item for item in lists.positions[row - start, :SHOWN].tolist() if item >= 0]
                examples[row] = [(item_name(model.names, item), item in relevant) for item in shown]
            advance(stop - start)
    totals["covered"] = float(np.mean(exposure > 0))
    totals["bits"] = float((exposure * self_information(train)).sum())
    if model.algorithm.predicts_ratings and len(questions.ratings.values):
        totals |= _rating_errors(model, questions.ratings)
    in_order = [examples[row] for row in questions.examples]
    return Trial(model.spec, fit_seconds, ndcg, by_band(exposure, train), totals, in_order)


def by_band(per_item: Array, train: Interactions) -> Array:
    """The totals of each of POPULARITY_BANDS."""
    ends = np.ceil(np.array(list(POPULARITY_BANDS.values())) * train.n_items).astype(np.int64)
    running = per_item[np.argsort(-train.item_counts, kind="stable")].cumsum()
    totals: Array = np.diff(running[ends - 1], prepend=0)
    return totals


def item_name(names: ItemNames, item: int) -> str:
    return names.titles[item] or str(names.ids[item])


def _held_ratings(train: Interactions, rated: pl.DataFrame) -> HeldRatings:
    users, items = train.users.positions(rated["user"]), train.items.positions(rated["item"])
    unseen = ~holds(train, users, items)
    return HeldRatings(users[unseen], items[unseen], rated["value"].to_numpy()[unseen])


def _rating_errors(model: Model, ratings: HeldRatings) -> dict[str, float]:
    users, rows = np.unique(ratings.users, return_inverse=True)
    began = perf_counter()
    with task("Predicting ratings"):
        answers = model.ratings(queries.of_users(model.data, users), rows, ratings.items)
    seconds, errors = perf_counter() - began, answers["prediction"].to_numpy() - ratings.values
    return {
        "ratings": len(errors),
        "squared": float(np.square(errors).sum()),
        "absolute": float(np.abs(errors).sum()),
        "from_baseline": float((answers["source"] == "baseline").sum()),
        "predict_seconds": seconds,
    }
