"""Algorithms made of others: a blend of rankers, and a ranker paired with a rating predictor."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.parameters import spell
from alsoliked.algorithms.scorers.base import Contributions, Scorer, State
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.jit import Array
from alsoliked.kernels.ranking import TopKHeaps


def joined(states: list[State]) -> State:
    return {f"{part}/{name}": array for part, state in enumerate(states) for name, array in state.items()}


def _within(state: State, part: int) -> State:
    return {name.partition("/")[2]: array for name, array in state.items() if name.startswith(f"{part}/")}


@dataclass(frozen=True, kw_only=True)
class _Combined(Algorithm):
    parts: tuple[Algorithm, ...]

    def resolved(self, data: Interactions) -> Self:
        return replace(self, parts=tuple(part.resolved(data) for part in self.parts))

    def learn(self, data: Interactions) -> State:
        return joined([part.learn(data) for part in self.parts])

    def _scorers(self, state: State, data: Interactions) -> list[Scorer]:
        return [part.scorer(_within(state, place), data) for place, part in enumerate(self.parts)]

    @property
    def fallback_half_life(self) -> str | None:
        return self.parts[0].fallback_half_life


@dataclass(frozen=True, kw_only=True)
class Blend(_Combined):
    """`ease@0.6+ials@0.4`: each part's scores, scaled to the same size for each user, in these shares."""

    name = "blend"
    shares: tuple[float, ...]

    def spec(self, *, full: bool = False) -> str:
        return "+".join(
            f"{p.spec(full=full)}@{spell(s)}" for p, s in zip(self.parts, self.shares, strict=True)
        )

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _Blended(self._scorers(state, data), self.shares)


@dataclass(frozen=True, kw_only=True)
class Paired(_Combined):
    """`ease/bayes-mf`: lists from the first, ratings from the second."""

    name = "paired"
    can_predict = True

    def __post_init__(self) -> None:
        if not self.parts[1].predicts_ratings:
            raise AlsoLikedError(
                f"what follows / in a SPEC must predict ratings, and {self.parts[1].name} cannot"
            )

    def spec(self, *, full: bool = False) -> str:
        return "/".join(part.spec(full=full) for part in self.parts)

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _Pair(self._scorers(state, data))


class _Led(Scorer):
    """Neighbours come from the first part."""

    def __init__(self, parts: list[Scorer]) -> None:
        super().__init__(parts[0].data)
        self._parts = parts

    def similar_items(self, items: Array, top: TopKHeaps) -> None:
        self._parts[0].similar_items(items, top)

    def similar_users(self, users: Array, top: TopKHeaps) -> None:
        self._parts[0].similar_users(users, top)

    def update_users(self, users: Array) -> State:
        return joined([part.update_users(users) for part in self._parts])


class _Pair(_Led):
    def __init__(self, parts: list[Scorer]) -> None:
        super().__init__(parts)
        self.min_score, self.remainder = parts[0].min_score, parts[0].remainder

    def scores(self, histories: Histories) -> Array:
        return self._parts[0].scores(histories)

    def rank(self, histories: Histories, top: TopKHeaps) -> None:
        self._parts[0].rank(histories, top)

    def contributions(self, history: Histories, item: int) -> list[Contributions]:
        return self._parts[0].contributions(history, item)

    def predict(self, histories: Histories, rows: Array, items: Array) -> Array:
        return self._parts[1].predict(histories, rows, items)


def scaling(scores: Array) -> Array:
    """What brings each row of scores to a length of 1."""
    lengths = np.sqrt(np.einsum("ij,ij->i", scores, scores))
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 1e-18)  # type: ignore[no-any-return]


class _Blended(_Led):
    def __init__(self, parts: list[Scorer], shares: tuple[float, ...]) -> None:
        super().__init__(parts)
        self._shares = shares
        named = [part.remainder for part in parts if part.remainder != Scorer.remainder]
        self.remainder = " and ".join(dict.fromkeys(named)) or Scorer.remainder

    def _scaled(self, part: int, histories: Histories) -> tuple[Array, Array]:
        scores = self._parts[part].scores(histories)
        if self._parts[part].min_score < 0:
            scores = np.nan_to_num(scores)
        return scores, scaling(scores) * np.float32(self._shares[part])

    def scores(self, histories: Histories) -> Array:
        total = np.zeros((len(histories), self.data.n_items), np.float32)
        for part in range(len(self._parts)):
            scores, factors = self._scaled(part, histories)
            scores *= factors[:, None]
            total[:, : scores.shape[1]] += scores
        return total

    def contributions(self, history: Histories, item: int) -> list[Contributions]:
        found = []
        for part, scorer in enumerate(self._parts):
            scores, factors = self._scaled(part, history)
            if item < scores.shape[1]:
                found += [
                    each._replace(amounts=each.amounts * factors[0])
                    for each in scorer.contributions(history, item)
                ]
        return found
