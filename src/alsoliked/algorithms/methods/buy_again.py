"""What a user has had most often: the baseline wherever people buy or play the same things again."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from alsoliked.algorithms.algorithm import Ageing
from alsoliked.algorithms.parameters import choice
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Contributions, Scorer, State
from alsoliked.algorithms.shared.weighting import Weighting
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.rows import CART
from alsoliked.data.user_blocks import UserBlocks, added
from alsoliked.kernels.indptr import pair_keys
from alsoliked.kernels.ranking.top_k import TopKHeaps, offer_sparse
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse

_VIEWS_IN_A_CART = 4  # where no weights are given


@register
@dataclass(frozen=True, kw_only=True)
class BuyAgain(Ageing):
    """A user's own most frequent items. Its lists include seen items by default."""

    name = "buy-again"
    is_baseline = runs_on_spark = True
    by: str = choice(
        "auto",
        "Count a pair's rows, take its value, or favour its events of the latest steps.",
        "rows",
        "value",
        "steps",
    )

    @classmethod
    def default_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        return [cls()]

    def resolved_over(self, blocks: UserBlocks) -> Self:
        checked = super().resolved_over(blocks)
        if self.by != "auto":
            return checked
        with_repeats, with_interest = blocks.reduced(_repeats_and_interest, added)
        if with_interest and blocks.data.has_order:
            return replace(checked, by="steps")
        return replace(checked, by="rows" if with_repeats and not blocks.data.event_weights else "value")

    @property
    def lists_only_seen(self) -> bool:
        return True

    @property
    def needs_retraining(self) -> bool:
        return False

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _BuyAgainScorer(data, self)


def _repeats_and_interest(block: Interactions, _number: int) -> tuple[int, int]:
    """1 if some pair of `block` has several rows, and 1 if some event is lighter than the goal; else 0."""
    return int(block.repeats is not None and block.repeats.max(initial=0) > 1), int(block.has_interest)


class _BuyAgainScorer(Scorer):
    def __init__(self, data: Interactions, algorithm: BuyAgain) -> None:
        super().__init__(data)
        self._by = algorithm.by
        self._weighting = Weighting.of("signed" if data.scale else "raw", algorithm.half_life, data)

    def _frequencies(self, histories: Histories) -> Sparse:
        if self._by == "value":
            return self._weighting.table(histories)
        if self._by == "steps":
            return self._by_steps(histories)
        rows = np.ones_like(histories.table.values) if histories.repeats is None else histories.repeats
        return histories.table.with_values(self._weighting.aged(rows, histories.times, histories.clock))

    def _by_steps(self, histories: Histories) -> Sparse:
        """Each pair's sum over its events, which count less the more steps ago they were."""
        table, events = histories.table, histories.events
        weights = self._weighting.aged(self._weighting.weights(events.values), events.times, histories.clock)
        weights = weights / np.sqrt(1 + events.steps_back())
        if events.effects is not None and not self.data.event_weights:
            weights *= np.where(events.effects & CART, _VIEWS_IN_A_CART, 1)
        pairs = pair_keys(table.indptr, table.indices).searchsorted(pair_keys(events.indptr, events.items))
        return table.with_values(np.bincount(pairs, weights, len(table.indices)).astype(np.float32))

    def scores(self, histories: Histories) -> Array:
        return self._frequencies(histories).to_dense()

    def rank(self, histories: Histories, top: TopKHeaps) -> None:
        offer_sparse(top, self._frequencies(histories), self.min_score)

    def contributions(self, history: Histories, items: Array) -> list[Contributions]:
        own, frequencies = self._frequencies(history).row(0)
        part = Contributions("item", own, frequencies * (own == items[:, None]))
        return [part._replace(phrase="you showed interest in it") if self._by == "steps" else part]
