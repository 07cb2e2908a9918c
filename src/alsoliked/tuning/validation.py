"""The held-out data on which candidates are compared."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.item_names import ItemNames
from alsoliked.data.split_plans import Plan, choose_plan
from alsoliked.data.splits import Fold, of_users
from alsoliked.evaluation.metrics import Truth, ndcg
from alsoliked.kernels.jit import Array
from alsoliked.ranking.filters import Filters
from alsoliked.ranking.item_stats import ItemStats
from alsoliked.ranking.pipeline import Selection, rank

N = 10
"""The length of the lists that are judged."""

# At an effort of 1.
_MOST_PAIRS = 4_000_000  # past this, the search works on a sample of the users
_MOST_USERS = 8_000  # scored in a fold
_MOST_FOLDS = 3


class ValidationFold:
    """One fold, ready to judge lists."""

    def __init__(self, fold: Fold, truth: Truth, allowed: Array, include_seen: bool) -> None:
        self.fold, self.train, self.truth = fold, fold.train, truth
        self.histories = Histories.of(fold.train, truth.users)
        self._allowed, self._include_seen = allowed, include_seen
        self._stats: dict[str | None, ItemStats] = {}

    def lists(self, scorer: Scorer, half_life: str | None, histories: Histories) -> Array:
        if half_life not in self._stats:
            self._stats[half_life] = ItemStats.of(self.train, half_life)
        selection = Selection(self._allowed, self._include_seen, self._stats[half_life])
        return rank(scorer, histories, N, selection).positions

    def per_user_ndcg(self, scorer: Scorer, half_life: str | None) -> Array:
        """Each user's NDCG."""
        return ndcg(self.lists(scorer, half_life, self.histories), self.truth, N)


@dataclass(frozen=True)
class Validation:
    data: Interactions
    """All of the training data, or the sample that stands for it."""
    exams: list[ValidationFold]
    description: str

    @classmethod
    def of(cls, whole: Interactions, filters: Filters, effort: float, seed: int) -> "Validation":
        data = _sample(whole, _MOST_PAIRS * effort, seed)
        plan, folds = _folds(data, filters.include_seen, effort, seed)
        # What a filter names is settled once; what it counts is counted on each training side alone.
        listed = filters.named(ItemNames(whole.items, whole.catalogue))
        counted = Filters(
            round(filters.min_ratings * len(data) / len(whole)), active_within=filters.active_within
        )
        exams = []
        for fold in folds:
            truth = Truth.of(fold, None, filters.include_seen).sample(round(_MOST_USERS * effort) + 100, seed)
            if len(truth) and (fold.train.latest is not None or not data.is_timed):
                allowed = counted.counted(ItemStats.of(fold.train, None))
                allowed &= listed[whole.items.positions(fold.train.items.values)]
                exams.append(ValidationFold(fold, truth, allowed, filters.include_seen))
        held = f"{len(folds)} random fifths in turn" if plan.kind == "kfold" else plan
        within = "the training data" if data is whole else f"a sample of {data.n_users:,} users"
        cases = sum(len(exam.truth) for exam in exams)
        return cls(data, exams, f"Held out {held} within {within}, and judged {cases:,} lists.")

    @property
    def cases(self) -> int:
        return sum(len(exam.truth) for exam in self.exams)


def leads(per_user_ndcg: Array, others: Array, errors: float, share: float = 0.002) -> bool:
    """Whether `marks` beat `others`, on the same cases, by this many standard errors and this share."""
    gains = per_user_ndcg - others
    return bool(gains.mean() > max(errors * gains.std() / np.sqrt(len(gains)), share * abs(others.mean())))


def _folds(data: Interactions, include_seen: bool, effort: float, seed: int) -> tuple[Plan, list[Fold]]:
    plan = choose_plan(data, include_seen=include_seen)
    wanted = max(1, min(5, round(_MOST_FOLDS * effort**0.5), int(_MOST_PAIRS * effort / 2 / len(data))))
    if plan.kind == "time":
        plan = replace(plan, folds=min(plan.folds, wanted))
    elif (
        plan.kind == "random"
        and (wanted := min(wanted, 1 + int(_MOST_USERS * effort / 2 / data.n_users))) > 1
    ):
        plan = Plan("kfold", 5)
    return plan, list(islice(plan.split(data, seed, include_seen=include_seen), wanted))


def _sample(data: Interactions, pairs: float, seed: int) -> Interactions:
    if len(data) <= pairs:
        return data
    users = np.sort(
        np.random.default_rng(seed).permutation(data.n_users)[: 1 + int(data.n_users * pairs / len(data))]
    )
    return of_users(data, users)
