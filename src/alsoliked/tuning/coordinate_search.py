"""Tuning one algorithm: each parameter in turn moves along its ladder for as long as that helps."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.ease import EASE
from alsoliked.algorithms.parameters import rounded
from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.jit import Array
from alsoliked.tuning.validation import Validation, leads


@dataclass(frozen=True)
class Candidate:
    """An algorithm with a rung of each ladder.

    A rung of a parameter whose default is `auto` is a multiple of that default, so a choice made on a part
    of the data carries over to the whole.
    """

    base: Algorithm
    params: dict[str, Any] = field(default_factory=dict)

    def at(self, **params: Any) -> "Candidate":
        return Candidate(self.base, self.params | params)

    def on(self, data: Interactions) -> Algorithm:
        multiples = {name: rung for name, rung in self.params.items() if self._is_multiple(name)}
        algorithm = replace(self.base, **{n: rung for n, rung in self.params.items() if n not in multiples})
        for name, _, _ in algorithm.declared():  # in this order, since one default may follow from another
            if multiples.get(name, 1) != 1:
                usual = algorithm.default_value(name, data)
                value = usual * multiples[name]
                algorithm = replace(
                    algorithm, **{name: max(1, round(value)) if isinstance(usual, int) else rounded(value)}
                )
        return algorithm.resolved(data)

    def rung(self, name: str, data: Interactions) -> Any:
        if name in self.params:
            return self.params[name]
        return 1 if self._is_multiple(name) else self.base.default_value(name, data)

    def _is_multiple(self, name: str) -> bool:
        return name != "weighting" and getattr(self.base, name) == "auto"


@dataclass(frozen=True, eq=False)
class Result:
    candidate: Candidate
    per_user_ndcg: Array
    """Each validation case's NDCG."""
    scorers: list[Scorer]
    """One for each exam, kept for blending."""

    @property
    def ndcg(self) -> float:
        return float(self.per_user_ndcg.mean())


class CoordinateSearch:
    def __init__(self, validation: Validation, advance: Callable[[float], None]) -> None:
        self._validation, self._advance = validation, advance
        self._tried: set[str] = set()
        self._grams: dict[int, tuple[object, Array]] = {}

    @property
    def tried(self) -> int:
        return len(self._tried)

    def measured(self, candidate: Candidate) -> Result:
        per_user_ndcg, scorers = [], []
        for place, exam in enumerate(self._validation.exams):
            algorithm = candidate.on(exam.train)
            if isinstance(algorithm, EASE):
                state = algorithm.solved(self._gram(place, algorithm, exam.train).copy())
            else:
                state = algorithm.learn(exam.train)
            scorers.append(algorithm.scorer(state, exam.train))
            per_user_ndcg.append(exam.per_user_ndcg(scorers[-1], algorithm.fallback_half_life))
        self._tried.add(self._key(candidate))
        self._advance(1)
        return Result(candidate, np.concatenate(per_user_ndcg), scorers)

    def climbed(self, best: Result, passes: int) -> Result:
        search_space = best.candidate.base.search_space(self._validation.data)
        for _ in range(passes):
            for name, ladder in search_space.items():
                best = self._along(best, name, ladder)
        return best

    def scanned(self, start: Result, name: str, step: int = 1) -> Result:
        """The best of every `step`th rung, if it is clearly better: for a ladder with flat stretches."""
        ladder, best = start.candidate.base.search_space(self._validation.data).get(name, ()), start
        for rung in ladder[:-1][::-step]:
            result = self.measured(start.candidate.at(**{name: rung}))
            if result.ndcg > best.ndcg and leads(result.per_user_ndcg, start.per_user_ndcg, errors=2):
                best = result
        return best

    def _along(self, best: Result, name: str, ladder: tuple[Any, ...]) -> Result:
        start = ladder.index(best.candidate.rung(name, self._validation.data))
        for params in (ladder[start + 1 :], ladder[:start][::-1]):
            before = best
            for rung in params:
                candidate = best.candidate.at(**{name: rung})
                if self._key(candidate) in self._tried:
                    break
                # Half a standard error: enough to stop a walk on noise, not enough to stop a real climb.
                if not leads(
                    (result := self.measured(candidate)).per_user_ndcg, best.per_user_ndcg, errors=0.5
                ):
                    break
                best = result
            if best is not before:
                break
        return best

    def _key(self, candidate: Candidate) -> str:
        return candidate.on(self._validation.exams[0].train).spec()

    def _gram(self, exam: int, ease: EASE, train: Interactions) -> Array:
        """One Gram matrix serves every penalty."""
        key = replace(ease, regularization=1.0)
        if exam not in self._grams or self._grams[exam][0] != key:
            self._grams[exam] = key, ease.gram(train)
        return self._grams[exam][1]
