"""Fitting and scoring every entry on every fold, and keeping what the report needs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np
import polars as pl

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.data.building import build
from alsoliked.data.interactions import Interactions, count
from alsoliked.data.item_names import ItemNames
from alsoliked.data.splits import Fold
from alsoliked.errors import AlsoLikedError
from alsoliked.evaluation.default_models import Entry
from alsoliked.evaluation.trials import (
    POPULARITY_BANDS,
    SHOWN,
    Questions,
    Trial,
    by_band,
    item_name,
    run_trial,
)
from alsoliked.kernels.jit import Array
from alsoliked.model import queries
from alsoliked.model.fitting import fit_with
from alsoliked.progress import log, notices, shown_by, task
from alsoliked.ranking.filters import Filters
from alsoliked.ranking.item_stats import ItemStats


@dataclass(frozen=True)
class Rules:
    n: int
    liked_at: float | None
    filters: Filters
    max_users: int
    seed: int


@dataclass(frozen=True)
class Person:
    """A user whose lists are shown. It has no id, since the report is made to be passed on."""

    size: int
    history: list[tuple[str, float | None]]
    """Some items' names, with their ratings."""
    relevant: int


@dataclass
class CrossValidation:
    rules: Rules
    entries: list[Entry] = field(default_factory=list)
    trials: dict[str, list[Trial]] = field(default_factory=dict)
    """By label, one for each fold."""
    skipped: dict[str, str] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)
    users: list[pl.Series] = field(default_factory=list)
    """For each fold, the ids of the users who were scored."""
    activity: list[Array] = field(default_factory=list)
    """And the sizes of their histories."""
    left_out: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    liked: Array = field(default_factory=lambda: np.zeros(len(POPULARITY_BANDS), np.int64))
    """Relevant items, by popularity band."""
    people: list[Person] = field(default_factory=list)
    people_fold: int = 0

    def play(self, fold: Fold) -> None:
        train, rules = fold.train, self.rules
        questions = Questions.of(
            fold, rules.liked_at, rules.filters.include_seen, rules.max_users, rules.seed
        )
        truth, names = questions.truth, ItemNames(train.items, train.catalogue)
        self.left_out.update(truth.left_out)
        self.counts.update(held=len(fold.test), seen_before=fold.seen_before)
        if not len(train) or not (len(truth) or len(questions.ratings.values)):
            self.counts.update(empty_folds=1)
            return
        allowed = rules.filters.allowed(names, ItemStats.of(train, None))
        self._try_entries(questions, fold.label)
        self.labels.append(fold.label)
        self.users.append(train.users.take(truth.users).cast(pl.String))
        self.activity.append(np.diff(train.indptr)[truth.users])
        self.liked += by_band(count(truth.relevant.indices, train.n_items), train)
        self.counts.update(
            relevant=int(truth.counts.sum()),
            unknown_items=int(truth.counts.sum()) - len(truth.relevant.indices),
            filtered=int((~allowed[truth.relevant.indices]).sum()),
            ratings=len(questions.ratings.values),
            ratings_passed_over=questions.ratings_passed_over,
        )
        if len(truth):
            self.people = [_person(questions, row, names) for row in questions.examples]
            self.people_fold = len(self.labels) - 1

    def _try_entries(self, questions: Questions, label: str) -> None:
        train, is_first = questions.train, not self.labels
        for entry in list(self.entries) if is_first else []:  # no mistake waits for another entry's fit
            with self._skipping(entry):
                if isinstance(entry.algorithm, Algorithm):
                    entry.algorithm.resolved(train)
        with task(f"Testing: {label}", len(self.entries)) as advance:
            for entry in list(self.entries):
                with self._skipping(entry), task(entry.label):
                    if is_first and isinstance(entry.algorithm, Algorithm):
                        _warm_up(entry.algorithm.resolved(train), train)
                    self.trials.setdefault(entry.label, []).append(self._trial(entry, questions))
                advance(1)

    def _trial(self, entry: Entry, questions: Questions) -> Trial:
        began = perf_counter()
        model = fit_with(questions.train, entry.algorithm, self.rules.filters)
        return run_trial(model, perf_counter() - began, questions, self.rules.n)

    @contextmanager
    def _skipping(self, entry: Entry) -> Iterator[None]:
        try:
            yield
        except (AlsoLikedError, MemoryError) as error:
            if entry.is_named or entry.is_baseline:
                raise
            self.entries.remove(entry)
            self.trials.pop(entry.label, None)
            self.skipped[entry.label] = str(error) or "it ran out of memory"
            log.warning(f"Skipped {entry.label}: {self.skipped[entry.label]}")


def _warm_up(algorithm: Algorithm, train: Interactions) -> None:
    """Load or compile the kernels on a made-up table, so that the times reported are the work's own."""
    users, items = np.nonzero(np.add.outer(np.arange(12), np.arange(12)) % 3)
    low, high = train.scale or (1.0, 1.0)
    values = np.resize(np.linspace(low, high, 5), len(users))
    frame = pl.DataFrame({"user": users, "item": items, "value": values, "time": 0.0})
    toy = build(frame, train.feedback, scale=train.scale)
    with notices(shown=False), shown_by(None), suppress(AlsoLikedError):
        model, everyone = fit_with(toy, algorithm, Filters()), np.arange(toy.n_users, dtype=np.int32)
        model.rank(queries.of_users(toy, everyone), toy.n_items)
        if toy.scale and algorithm.predicts_ratings:
            model.ratings(queries.of_users(toy, everyone), np.arange(toy.n_users), everyone - 1)


def _person(questions: Questions, row: int, names: ItemNames) -> Person:
    train, user = questions.train, questions.truth.users[row]
    pairs = slice(train.indptr[user], train.indptr[user + 1])
    items, values = train.indices[pairs], train.values[pairs]
    times = np.zeros(len(items)) if train.times is None else train.times[pairs]
    favourites = np.lexsort((-times, -values) if train.scale else (-values, -times))[:SHOWN]
    history = [
        (item_name(names, items[at]), float(values[at]) if train.scale and not np.isnan(values[at]) else None)
        for at in favourites
    ]
    return Person(len(items), history, int(questions.truth.counts[row]))
