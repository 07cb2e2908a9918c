"""`auto`: choosing and tuning an algorithm on part of the training data.

What is tried follows from the data's size, the effort and the seed, never from the clock.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from alsoliked.algorithms.algorithm import MOST_STEPS, Algorithm, default_algorithms
from alsoliked.algorithms.bias import Bias
from alsoliked.algorithms.combined import Blend, Paired
from alsoliked.algorithms.ials import ImplicitALS
from alsoliked.algorithms.item_knn import ItemKNN
from alsoliked.algorithms.parameters import number, seed
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.rp3beta import RP3Beta
from alsoliked.data.interactions import Interactions
from alsoliked.errors import AlsoLikedError
from alsoliked.forks import needs_polars_threads
from alsoliked.kernels.jit import Array
from alsoliked.model.fitting import Tuner
from alsoliked.progress import notices, task
from alsoliked.ranking.filters import Filters
from alsoliked.tuning import rating_predictors
from alsoliked.tuning.blending import best_blend
from alsoliked.tuning.coordinate_search import Candidate, CoordinateSearch, Result
from alsoliked.tuning.validation import N, Validation, leads

_FEWEST_PAIRS, _FEWEST_CASES = 200, 30
_CONTENDING = 0.8  # of the best NDCG, before tuning

Notes = dict[str, Any]


@register
@dataclass(frozen=True, kw_only=True)
class Auto(Tuner):
    """The default: tries the others on held-out data, tunes the best, and refits it on everything."""

    name = "auto"
    effort: float = number(1.0, "How much to search: 0.3 is quick, 3 is thorough.", 0.01, 100)
    seed: int = seed()

    @needs_polars_threads
    def choose(self, data: Interactions, filters: Filters) -> tuple[Algorithm, Notes]:
        """The algorithm to fit on all of `data`, and the evidence for it."""
        with notices(shown=False):
            validation = None
            if len(data) >= _FEWEST_PAIRS:
                with task("Holding data out"):
                    validation = Validation.of(data, filters, self.effort, self.seed)
            if validation is None or validation.cases < _FEWEST_CASES:
                verdict = "There is too little data to compare methods on, so this is item-knn, untuned."
                return ItemKNN(), {"verdict": verdict}
            ranker, notes = self._ranker(data, validation, filters.include_seen)
            if data.scale is None:
                return ranker, notes
            predictor, notes["predictors"] = self._predictor(data, validation)
        return Paired(parts=(ranker, predictor)), notes

    def _ranker(self, data: Interactions, validation: Validation, again: bool) -> tuple[Algorithm, Notes]:
        with task("Comparing methods") as advance:
            search = CoordinateSearch(validation, advance)
            found = [each.with_seed(self.seed) for each in default_algorithms(data, self.effort)]
            simple = [each for each in found if each.is_baseline and (again or not each.lists_only_seen)]
            baselines = [search.scanned(search.measured(Candidate(each)), "half_life") for each in simple]
            # The half-life is found on the first of these, so that is the quickest.
            families = sorted(
                (e for e in found if not e.is_baseline), key=lambda e: not isinstance(e, RP3Beta)
            )
            rankers = self._tuned(search, families)
        results = sorted(baselines + rankers, key=lambda result: -result.ndcg)
        board = [(result.candidate.on(data), result.per_user_ndcg) for result in results]
        chosen = board[0]
        if data.n_users * data.n_items <= MOST_STEPS * self.effort and len(parts := _blendable(results)) > 1:
            shares, per_user_ndcg = best_blend(validation, parts)
            used = sorted((-share, place) for place, share in enumerate(shares) if share)
            mixed = tuple(parts[place].candidate.on(data) for _, place in used)
            board.append((Blend(parts=mixed, shares=tuple(-share for share, _ in used)), per_user_ndcg))
            chosen = board[-1] if leads(per_user_ndcg, chosen[1], errors=1, share=0.005) else chosen
        baseline = max(baselines, key=lambda result: result.ndcg)
        rows = [
            {"spec": a.spec(), "ndcg": float(per_user_ndcg.mean()), "chosen": a is chosen[0]}
            for a, per_user_ndcg in board
        ]
        return chosen[0], {
            "verdict": _verdict(*chosen, baseline),
            "validation": f"{validation.description} Tried {search.tried} settings.",
            "metric": f"ndcg@{N}",
            "leaderboard": sorted(rows, key=lambda row: -row["ndcg"]),
        }

    def _tuned(self, search: CoordinateSearch, families: list[Algorithm]) -> list[Result]:
        results = [search.scanned(search.measured(Candidate(families[0])), "half_life", step=2)]
        for family in families[1:]:
            with suppress(AlsoLikedError):  # it does not fit in memory, and the others may
                results.append(search.measured(Candidate(family, results[0].candidate.params)))
        results.sort(key=lambda result: -result.ndcg)
        finalists = _contenders(results, round(3 * self.effort**0.5))
        passes = 1 + (self.effort >= 1) + (self.effort >= 3)
        return [search.climbed(result, passes) if result in finalists else result for result in results]

    def _predictor(self, data: Interactions, validation: Validation) -> tuple[Algorithm, list[Notes]]:
        candidates, errors = rating_predictors.predictors(data, self.effort, self.seed), {}
        with task("Comparing rating predictors", len(candidates)) as advance:
            for candidate in candidates:
                with suppress(AlsoLikedError):
                    if len(found := rating_predictors.squared_errors(candidate, validation.exams[-1])):
                        errors[candidate] = found
                advance(1)
        if not errors:
            return Bias(), []
        chosen = rating_predictors.most_accurate(errors)
        ranked = sorted(errors, key=lambda each: errors[each].mean())
        return chosen, [
            {"spec": each.spec(), "rmse": math.sqrt(errors[each].mean()), "chosen": each is chosen}
            for each in ranked
        ]


def _contenders(results: list[Result], most: int) -> list[Result]:
    """The best few of `results`, which are in order.

    Factors get a place on easier terms: they see what neighbours cannot, so even weaker ones add to a blend.
    """
    best = results[0].ndcg
    factors = [r for r in _of_kind(results, ImplicitALS) if most > 1 and r.ndcg >= _CONTENDING**2 * best]
    others = [r for r in results if r not in factors and r.ndcg >= _CONTENDING * best][: most - len(factors)]
    return [result for result in results if result in factors + others]


def _blendable(results: list[Result]) -> list[Result]:
    """Where seen items may be listed, a user's regulars and a finder of new things need each other."""
    regulars = [result for result in results if result.candidate.base.lists_only_seen]
    chosen = regulars + _contenders([result for result in results if result not in regulars], 3)
    return [result for result in results if result in chosen]


def _of_kind(results: list[Result], kind: type[Algorithm]) -> list[Result]:
    return [result for result in results if isinstance(result.candidate.base, kind)]


def _verdict(chosen: Algorithm, per_user_ndcg: Array, baseline: Result) -> str:
    name, score = baseline.candidate.base.name, f"NDCG@{N} {per_user_ndcg.mean():.3f}"
    name = f"recent {name}" if baseline.candidate.params else name
    if per_user_ndcg is baseline.per_user_ndcg:
        return f"Nothing beats the baseline on this data, so the model is the baseline: {name} ({score})."
    who = (
        "A blend of " + " and ".join(p.name for p in chosen.parts)
        if isinstance(chosen, Blend)
        else chosen.name
    )
    against = f"{score} against {baseline.ndcg:.3f} for {name}"
    # The best of many tries is ahead by some luck, so it takes more than the usual two standard errors.
    if not leads(per_user_ndcg, baseline.per_user_ndcg, errors=2.5):
        return (
            f"Nothing clearly beats the baseline on this data. {who} is ahead, but within chance: {against}."
        )
    lead = f" by {per_user_ndcg.mean() / baseline.ndcg - 1:.0%}" if baseline.ndcg else ""
    return f"{who} beats the baseline{lead}: {against}."
