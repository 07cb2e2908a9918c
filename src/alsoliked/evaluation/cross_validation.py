"""Fitting and scoring every algorithm on every fold, and keeping what the report needs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

import numpy as np
import polars as pl

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.data.building import build
from alsoliked.data.interactions import Interactions, count
from alsoliked.data.item_names import ItemNames
from alsoliked.data.splits import Fold
from alsoliked.errors import AlsoLikedError
from alsoliked.evaluation.default_models import Entry
from alsoliked.evaluation.examples import Example, choose_examples
from alsoliked.evaluation.holdout import Holdout
from alsoliked.evaluation.scoring import (
    POPULARITY_BANDS,
    ListScores,
    RatingErrors,
    by_popularity_band,
    score_lists,
    score_ratings,
)
from alsoliked.evaluation.settings import Settings
from alsoliked.kernels.jit import Array
from alsoliked.model.fitting import fit_with
from alsoliked.model.model import Model
from alsoliked.progress import log, notices, shown_by, task
from alsoliked.ranking.filters import Filters
from alsoliked.ranking.item_stats import ItemStats


class FoldScores(NamedTuple):
    """How one algorithm did on one holdout."""

    spec: str
    """As it was fitted, with `auto` worked out."""
    fit_seconds: float | None
    """None for a saved model."""
    lists: ListScores
    ratings: RatingErrors | None


@dataclass
class CrossValidation:
    """The scores so far. Folds are added one at a time, so that only one is ever in memory."""

    settings: Settings
    entries: list[Entry] = field(default_factory=list)
    scores: dict[str, list[FoldScores]] = field(default_factory=dict)
    """For each entry's label, its scores on each of `folds`."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The labels of default algorithms that failed, with the reason."""
    folds: list[str] = field(default_factory=list)
    """The label of each fold that was scored."""
    users: list[pl.DataFrame] = field(default_factory=list)
    """For each fold, the users who got lists: user, history (its length) and relevant (a count)."""
    left_out: Counter[str] = field(default_factory=Counter)
    """Users who got no list, by reason."""
    counts: Counter[str] = field(default_factory=Counter)
    """Totals over the folds, for the report's notes."""
    relevant_by_popularity: Array = field(default_factory=lambda: np.zeros(len(POPULARITY_BANDS), np.int64))
    examples: list[Example] = field(default_factory=list)

    def add_fold(self, fold: Fold) -> None:
        """Fit every entry on the training side of `fold`, and score it on the test side."""
        train, holdout = fold.train, Holdout.of(fold, self.settings)
        self.left_out.update(holdout.truth.left_out)
        self.counts.update(held_out=len(fold.test), seen_before=fold.seen_before)
        if not len(train) or not (len(holdout.truth) or len(holdout.ratings)):
            self.counts.update(empty_folds=1)
            return
        is_first = not self.folds
        names, stats = ItemNames(train.items, train.catalogue), ItemStats.of(train, None)
        self._describe(holdout, self.settings.filters.allowed(names, stats))
        if len(holdout.truth):
            self.examples = choose_examples(holdout, names, stats)
        # Check every SPEC first, so that a mistake in the last one does not wait for the other fits.
        for entry in list(self.entries) if is_first else []:
            with self._skipped_on_failure(entry):
                if isinstance(entry.algorithm, Algorithm):
                    entry.algorithm.resolved(train)
        with task(f"Testing: {fold.label}", len(self.entries)) as advance:
            for entry in list(self.entries):
                with self._skipped_on_failure(entry), task(entry.label):
                    if is_first and isinstance(entry.algorithm, Algorithm):
                        _warm_up(entry.algorithm.resolved(train), train)
                    self._score(entry, holdout)
                advance(1)

    def _describe(self, holdout: Holdout, allowed: Array) -> None:
        train, truth = holdout.fold.train, holdout.truth
        self.folds.append(holdout.fold.label)
        users = {"user": holdout.user_ids, "history": holdout.history_lengths, "relevant": truth.counts}
        self.users.append(pl.DataFrame(users))
        self.relevant_by_popularity += by_popularity_band(count(truth.relevant.indices, train.n_items), train)
        self.counts.update(
            relevant=int(truth.counts.sum()),
            unknown_items=int(truth.counts.sum()) - len(truth.relevant.indices),
            filtered=int((~allowed[truth.relevant.indices]).sum()),
            ratings=len(holdout.ratings),
            unsampled_ratings=holdout.unsampled_ratings,
        )

    def _score(self, entry: Entry, holdout: Holdout) -> None:
        if isinstance(entry.algorithm, Model):
            model, fit_seconds, holdout = entry.algorithm, None, holdout.numbered_as(entry.algorithm.data)
        else:
            began = perf_counter()
            model = fit_with(holdout.fold.train, entry.algorithm, self.settings.filters)
            fit_seconds = perf_counter() - began
        scores = FoldScores(
            model.spec, fit_seconds, score_lists(model, holdout), score_ratings(model, holdout)
        )
        self.scores.setdefault(entry.label, []).append(scores)
        with notices(shown=False):  # a saved model may not know an example's item
            for example in self.examples if len(holdout.truth) else ():
                example.add_list(entry.label, model, holdout)

    @contextmanager
    def _skipped_on_failure(self, entry: Entry) -> Iterator[None]:
        """Drop a default algorithm that fails. The failure of a baseline or a named one is an error."""
        try:
            yield
        except (AlsoLikedError, MemoryError) as error:
            if entry.is_named or entry.is_baseline:
                raise
            self.entries.remove(entry)
            self.scores.pop(entry.label, None)
            self.skipped[entry.label] = str(error) or "it ran out of memory"
            log.warning(f"Skipped {entry.label}: {self.skipped[entry.label]}")


def _warm_up(algorithm: Algorithm, train: Interactions) -> None:
    """Load or compile the kernels on a tiny made-up table, so that the reported times leave that out."""
    users, items = np.nonzero(np.add.outer(np.arange(12), np.arange(12)) % 3)
    low, high = train.scale or (1.0, 1.0)
    values = np.resize(np.linspace(low, high, 5), len(users))
    frame = pl.DataFrame({"user": users, "item": items, "value": values, "time": items.astype(np.float64)})
    toy = build(frame, train.feedback, scale=train.scale)
    with notices(shown=False), shown_by(None), suppress(AlsoLikedError):
        model = fit_with(toy, algorithm, Filters())
        model.recommend_all(toy.n_items)
        if toy.scale and algorithm.predicts_ratings:
            model.predict_for(0, range(toy.n_items))
