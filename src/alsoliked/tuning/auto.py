"""`auto`: choosing and tuning an algorithm on part of the training data.

What is tried follows from the data's size, the effort and the seed, never from the clock.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from alsoliked.algorithms.algorithm import MOST_STEPS, Ageing, Algorithm, default_algorithms, learnt_state
from alsoliked.algorithms.combined import Blend, Paired
from alsoliked.algorithms.composite import joined
from alsoliked.algorithms.content_knn import ContentKNN
from alsoliked.algorithms.item_knn import ItemKNN
from alsoliked.algorithms.parameters import choice, number, seed
from alsoliked.algorithms.registry import register
from alsoliked.data.interactions import Interactions
from alsoliked.errors import AlsoLikedError
from alsoliked.forks import needs_polars_threads
from alsoliked.kernels.threads import single_threaded_blas
from alsoliked.model.fitting import Choice, Tuner
from alsoliked.progress import notices, task
from alsoliked.ranking.filters import Filters
from alsoliked.ranking.two_stage.algorithm import TwoStage
from alsoliked.ranking.two_stage.goal import SPLITS
from alsoliked.ranking.two_stage.training import TrainingSet
from alsoliked.tuning.blending import best_blend
from alsoliked.tuning.coordinate_search import Candidate, CoordinateSearch, Result
from alsoliked.tuning.rating_predictors import best_predictor, predictor_variants
from alsoliked.tuning.second_stage import catalogue_helps, try_two_stage
from alsoliked.tuning.validation import N, Validation, leads
from alsoliked.tuning.verdict import Row, verdict

_FEWEST_PAIRS, _FEWEST_CASES = 200, 30
_CONTENDING = 0.8  # of the best NDCG, before tuning
_MOST_BLENDED = 3


@register
@dataclass(frozen=True, kw_only=True)
class Auto(Tuner):
    """The default: tries the others on held-out data, tunes the best, and refits it on everything."""

    name = "auto"
    effort: float = number(1.0, "How much to search: 0.3 is quick, 3 is thorough.", 0.01, 100)
    split: str = choice("auto", "What to tune for; auto is the split that evaluate would take.", *SPLITS)
    seed: int = seed()

    def aimed_at(self, split: str | None, include_seen: bool | None) -> Self:
        return replace(self, split=split) if split and self.split == "auto" else self

    @needs_polars_threads
    @single_threaded_blas()
    def choose(self, data: Interactions, filters: Filters) -> Choice:
        """The algorithm for all of `data` under these default `filters`, and the evidence for it."""
        too_little = {
            "verdict": "There is too little data to compare methods on, so this is item-knn, untuned."
        }
        if len(data) < _FEWEST_PAIRS:
            return Choice(ItemKNN(), too_little)
        with notices(shown=False):
            with task("Holding data out"):
                (two_stage,) = TwoStage.default_variants(data, self.effort)
                two_stage = replace(two_stage, split=self.split, repeats=filters.include_seen, seed=self.seed)
                two_stage = replace(two_stage, attributes=data.user_attributes is not None)
                open_ended, two_stage = two_stage, two_stage.completed(data)
                validation = Validation.of(
                    data, two_stage.goal, two_stage.lists, filters, self.effort, self.seed
                )
            if validation.cases < _FEWEST_CASES:
                return Choice(ItemKNN(), too_little)
            if (
                two_stage.catalogue
                and ContentKNN.can_compare(data)
                and not catalogue_helps(validation, self.seed)
            ):
                two_stage = replace(open_ended, catalogue=False).completed(data)
            ranker, notes, examples = self._ranker(data, validation, two_stage, filters.include_seen)
            if data.scale:
                variants = predictor_variants(data, self.effort, self.seed)
                predictor, notes["predictors"] = best_predictor(variants, validation)
        # The examples are what a fit of its own would collect, unless they came from a sample.
        is_half_done = isinstance(ranker, TwoStage) and validation.data is data and examples is not None
        del validation
        state = ranker.learn_from(examples, data) if is_half_done else None  # type: ignore[attr-defined]
        if not data.scale:
            return Choice(ranker, notes, state)
        predictor = predictor.resolved(data)
        state = state and joined([state, learnt_state(predictor, data)])
        return Choice(Paired(parts=(ranker, predictor)), notes, state)

    def _ranker(
        self, data: Interactions, validation: Validation, two_stage: TwoStage, include_seen: bool
    ) -> tuple[Algorithm, dict[str, Any], TrainingSet | None]:
        """The algorithm that makes lists, the evidence for it, and the second stage's examples."""
        with task("Comparing methods") as advance:
            search = CoordinateSearch(validation, advance)
            results = self._untuned(search, data, two_stage, include_seen)
            # What the two-stage model is made of is tuned first. The others are tuned only if it falters.
            parts = [
                each for each in _contenders(results) if each.candidate.base in two_stage.child_algorithms
            ]
            results = self._tuned(search, results, parts)
        tuned = {
            each.candidate.base: each.candidate for each in results if not each.candidate.base.is_baseline
        }

        def two_stage_on(table: Interactions) -> TwoStage:
            return two_stage.map_children(lambda child: tuned.get(child, Candidate(child)).on(table))

        second_stage = examples = None
        with suppress(AlsoLikedError):  # it does not fit in memory, and the others may
            trial = try_two_stage(two_stage_on(validation.data), validation)
            final = replace(two_stage_on(data), attributes=trial.uses_attributes)
            second_stage, examples = Row(final, trial.per_user_ndcg), trial.examples
        board = [Row(each.candidate.on(data), each.per_user_ndcg) for each in results]
        chosen = board[0]
        if second_stage is None or not leads(second_stage.per_user_ndcg, chosen.per_user_ndcg, errors=2):
            with task("Tuning the best") as search.advance:
                done = [each.candidate.base for each in parts]
                results = self._tuned(
                    search, results, [r for r in results[:1] if r.candidate.base not in done]
                )
            board = [Row(each.candidate.on(data), each.per_user_ndcg) for each in results]
            chosen = board[0]
            if blend := self._blend(data, validation, results):
                board.append(blend)
                chosen = (
                    blend
                    if leads(blend.per_user_ndcg, chosen.per_user_ndcg, errors=1, share=0.005)
                    else chosen
                )
        if second_stage is not None:
            board.append(second_stage)
            # The others were tuned on these very lists, which flatters them, so any lead is enough. But it
            # takes a clear one to displace a baseline, the honest answer on data with nothing to learn.
            errors = 2 if chosen.algorithm.is_baseline else 0
            chosen = (
                second_stage if leads(second_stage.per_user_ndcg, chosen.per_user_ndcg, errors) else chosen
            )
        rows = [{"spec": row.algorithm.spec(), "ndcg": row.ndcg, "chosen": row is chosen} for row in board]
        notes = {
            "verdict": verdict(chosen, board, second_stage),
            "validation": f"{validation.description} Tried {search.tried + bool(second_stage)} settings.",
            "metric": f"ndcg@{N}",
            "leaderboard": sorted(rows, key=lambda row: -row["ndcg"]),
        }
        return chosen.algorithm, notes, examples

    def _untuned(
        self, search: CoordinateSearch, data: Interactions, two_stage: TwoStage, include_seen: bool
    ) -> list[Result]:
        """A result for each algorithm's default variants, the best first."""
        children, results = two_stage.child_algorithms, []
        half_life = next((each.half_life for each in children if isinstance(each, Ageing)), None)
        for variant in default_algorithms(data, self.effort):
            if isinstance(variant, TwoStage) or (variant.lists_only_seen and not include_seen):
                continue
            variant = variant.with_seed(self.seed)
            if variant.is_baseline:
                results.append(search.scanned(search.measured(Candidate(variant)), "half_life"))
                continue
            # Where the two-stage model has its own variant, that one stands for the algorithm.
            own = next((each for each in children if each.name == variant.name), None)
            aged = {"half_life": half_life} if half_life and isinstance(variant, Ageing) else {}
            with suppress(AlsoLikedError):  # it does not fit in memory, and the others may
                results.append(search.measured(Candidate(own) if own else Candidate(variant, aged)))
        return sorted(results, key=lambda result: -result.ndcg)

    def _tuned(self, search: CoordinateSearch, results: list[Result], chosen: list[Result]) -> list[Result]:
        """`results`, the best first, after tuning those that are `chosen` and are no baseline."""
        passes = 1 + (self.effort > 1) + (self.effort >= 3)
        results = [
            search.climbed(each, passes) if each in chosen and not each.candidate.base.is_baseline else each
            for each in results
        ]
        return sorted(results, key=lambda result: -result.ndcg)

    def _blend(self, data: Interactions, validation: Validation, results: list[Result]) -> Row | None:
        # Where seen items may be listed, a user's regulars and a finder of new things need each other.
        regulars = [each for each in results if each.candidate.base.lists_only_seen]
        others = _contenders([each for each in results if each not in regulars])[:_MOST_BLENDED]
        parts = [each for each in results if each in regulars + others]
        if len(parts) < 2 or data.n_users * data.n_items > MOST_STEPS * self.effort:
            return None
        shares, per_user_ndcg = best_blend(validation, parts)
        used = sorted((-share, place) for place, share in enumerate(shares) if share)
        mixed = tuple(parts[place].candidate.on(data) for _, place in used)
        return Row(Blend(parts=mixed, shares=tuple(-share for share, _ in used)), per_user_ndcg)


def _contenders(results: list[Result]) -> list[Result]:
    """Those of `results`, which are in order, that are near the best."""
    return [each for each in results if each.ndcg >= _CONTENDING * results[0].ndcg]
