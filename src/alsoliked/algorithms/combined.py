"""Algorithms made of others: a blend of rankers, and a ranker paired with a rating predictor."""

from dataclasses import dataclass
from types import UnionType

import numpy as np

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.composite import Composite, children, joined
from alsoliked.algorithms.parameters import declare, number, spell
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Contributions, Scorer, State
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.jit import Array
from alsoliked.kernels.ranking import TopKHeaps

_SHARE = number(1.0, "", 1e-6, 1e6).metadata["parameter"]


@register
@dataclass(frozen=True, kw_only=True)
class Blend(Composite):
    """`ease@0.6+ials@0.4`: each part's scores, scaled to the same size for each user, in these shares."""

    name = "blend"
    parts: tuple[Algorithm, ...] = children((), "The rankers. Neighbours come from the first.")
    shares: tuple[float, ...] = declare(
        (), "Each part's weight.", "numbers", lambda v: tuple(_SHARE.read(s, "a blend's share") for s in v)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.parts or len(self.parts) != len(self.shares):
            raise AlsoLikedError("a blend needs one share for each of its parts")

    def spec(self) -> str:
        pairs = zip(self.parts, self.shares, strict=True)
        return "+".join(f"{_operand(part, Blend | Paired)}@{spell(share)}" for part, share in pairs)

    @property
    def lists_only_seen(self) -> bool:
        return all(part.lists_only_seen for part in self.parts)

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _Blended(self.child_scorers(state, data), self.shares)


@register
@dataclass(frozen=True, kw_only=True)
class Paired(Composite):
    """`ease/bayes-mf`: lists from the first, ratings from the second."""

    name = "paired"
    can_predict = True
    parts: tuple[Algorithm, ...] = children((), "The ranker and the rating predictor.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.parts) != 2:
            raise AlsoLikedError("a pair needs a ranker and a rating predictor")
        if not self.parts[1].predicts_ratings:
            raise AlsoLikedError(
                f"what follows / in a SPEC must predict ratings, and {self.parts[1].name} cannot"
            )

    def spec(self) -> str:
        return "/".join(_operand(part, Paired) for part in self.parts)

    @property
    def lists_only_seen(self) -> bool:
        return self.parts[0].lists_only_seen

    @property
    def needs_all_histories(self) -> bool:
        return self.parts[0].needs_all_histories

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _Pair(self.child_scorers(state, data))


def _operand(part: Algorithm, bracketed: type | UnionType) -> str:
    return spell(part) if isinstance(part, bracketed) else part.spec()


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
