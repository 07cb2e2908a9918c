"""A random walk on the user-item graph that keeps restarting at the user (Haveliwala 2002)."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from alsoliked.algorithms.algorithm import MOST_STEPS, Weighted
from alsoliked.algorithms.parameters import number
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Contributions, Scorer, State
from alsoliked.algorithms.scorers.item_weights import one_each
from alsoliked.algorithms.shared.hubs import hub_users, without_rows
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.dense import padded, times_dense
from alsoliked.kernels.ranking.top_k import TopKHeaps, offer_dense, part_of
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import even_ranges, run
from alsoliked.kernels.sparse import Sparse


@register
@dataclass(frozen=True, kw_only=True)
class PersonalRank(Weighted):
    """Personalised PageRank on the user-item graph. Nothing to fit; each list walks the whole graph."""

    name = "personal-rank"
    restart: float = number(
        0.8, "Chance of going back to the user at each step.", 0.01, 0.99, tune=(0.15, 0.5, 0.8)
    )
    discount: float = number(
        0.35,
        "Scores are divided by popularity to this power; 0 turns it off.",
        0,
        2,
        tune=(0, 0.2, 0.35, 0.5, 0.65),
    )
    tolerance: float = number(1e-6, "Relative error at which the walk stops.", 1e-12, 0.1)

    @classmethod
    def default_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        return [cls()] if effort > 1 and data.n_users * len(data) <= MOST_STEPS else []

    @property
    def needs_all_histories(self) -> bool:
        return True

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _PersonalRankScorer(data, self)


class _PersonalRankScorer(Scorer):
    def __init__(self, data: Interactions, algorithm: PersonalRank) -> None:
        super().__init__(data)
        self._algorithm, self._weighting = algorithm, algorithm.weights_for(data)

    @cached_property
    def _graph(self) -> tuple[Sparse, Sparse, Array]:
        """Tables whose product takes two steps, from items to items, and each item's degree."""
        edges = self._weighting.likes(Histories.of(self.data))
        if len(hubs := hub_users(self.data)):
            edges = without_rows(edges, hubs)
            edges = edges.first_columns(int(edges.indices.max(initial=0)) + 1)  # drop items only hubs had
        to_items = edges.transposed()
        degrees = to_items.row_sums().astype(np.float32)
        degrees[degrees == 0] = 1
        users = edges.spread(edges.row_sums().astype(np.float32))
        return edges.with_values(edges.values / degrees[edges.indices] / users), to_items, degrees

    @property
    def _n_items(self) -> int:
        return len(self._graph[2])

    @property
    def batch_size(self) -> int:
        return 64  # walks that share each pass over the graph

    def _visits(self, first_step: Sparse) -> Array:
        """The share of its time that each walk spends at each item: x = α(1 - α)·h + α²·x·P.

        Chebyshev iteration needs a third of the passes of plain iteration. Their number follows from the
        tolerance alone, so a walk's result does not depend on the rest of its batch.
        """
        to_users, to_items, _ = self._graph
        onward = 1 - self._algorithm.restart
        # The eigenvalues of I - α²·P lie within `radius` of `centre`.
        centre, radius = 1 - onward**2 / 2, onward**2 / 2
        passes = math.ceil(math.acosh(1 / self._algorithm.tolerance) / math.acosh(centre / radius))
        residual = padded(first_step.to_dense().T * np.float32(onward * (1 - onward)))
        step, ratio = residual / np.float32(centre), radius / centre
        visits = step.copy()
        for _ in range(passes):
            residual += np.float32(onward**2) * times_dense(to_items, times_dense(to_users, step)) - step
            earlier, ratio = ratio, 1 / (2 * centre / radius - ratio)
            step *= np.float32(earlier * ratio)
            step += np.float32(2 * ratio / radius) * residual
            visits += step
        return visits[:, : first_step.n_rows].T

    def _first_step(self, histories: Histories) -> Sparse:
        table = self._weighting.evidence(histories, self._n_items)
        likes = table.row_sums(np.maximum(table.values, 0))
        return table.with_values(table.values / table.spread(np.where(likes > 0, likes, 1)))

    def _discounted(self, first_step: Sparse) -> Array:
        return self._visits(first_step) / self._graph[2] ** np.float32(self._algorithm.discount)

    def scores(self, histories: Histories) -> Array:
        return self._discounted(self._first_step(histories))

    def contributions(self, history: Histories, items: Array) -> list[Contributions]:
        # The walk is reversible, so one walk from an item tells what each history item sends to it.
        own, chances = self._first_step(history).row(0)
        back, degrees = self._visits(one_each(items, self._n_items))[:, own], self._graph[2]
        reach = degrees[items] ** (1 - self._algorithm.discount)
        return [Contributions("item", own, back * reach[:, None] * (chances / degrees[own]))]

    def similar_items(self, items: Array, top: TopKHeaps) -> None:
        def job(start: int, stop: int) -> None:
            if (first_step := one_each(items[start:stop], self._n_items)).indices.size:
                offer_dense(part_of(top, start, stop), self._discounted(first_step), self.min_score)

        run(job, even_ranges(len(items), self.batch_size))
