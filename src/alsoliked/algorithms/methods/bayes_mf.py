"""Bayesian matrix factorisation by Gibbs sampling (Salakhutdinov and Mnih 2008).

Each side's prior mean is a regression on what its rows have rated at all, as in Macau (Simm et al. 2017):
the choice of films says much about a user before any star does.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from alsoliked.algorithms.algorithm import Algorithm, check_state
from alsoliked.algorithms.parameters import number, seed
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Scorer, State
from alsoliked.algorithms.scorers.factors import factor_count, random_start, require_room
from alsoliked.algorithms.scorers.rating_factors import Layout, RatingFactors, moments
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.dense import gram, padded, paired_dots, times_dense
from alsoliked.kernels.factorisation.least_squares import Problem, solve
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.progress import task

_COMPONENTS = 62  # singular vectors of the who-rated-what matrix that the prior's regression uses
_RATINGS_TIMES_SWEEPS = 800_000_000  # the default budget: more data needs fewer samples
_NOISE_SAMPLE = 50_000  # ratings from which the noise is estimated


@register
@dataclass(frozen=True, kw_only=True)
class BayesianMF(Algorithm):
    """Gibbs-sampled matrix factorisation: the most accurate ratings, with nothing to tune."""

    name = "bayes-mf"
    can_predict = needs_ratings = True
    per_user_state = ("users",)
    factors: int = factor_count(30)
    iterations: int = number(100, "Sweeps; the first fifth are not averaged.", 1, 10_000, whole=True)
    seed: int = seed()

    @classmethod
    def default_rating_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        sweeps = min(100 * effort, _RATINGS_TIMES_SWEEPS * effort / len(data))
        return [cls(iterations=int(np.clip(sweeps, 25, 400)))]

    def learn(self, data: Interactions) -> State:
        require_room(data, self.factors + _COMPONENTS, copies=4)
        everyone, random = Histories.of(data), np.random.default_rng(self.seed)
        layout = Layout.standardising(self.factors, *moments(everyone))
        by_user = layout.standardised(everyone.rated())
        users = _Side(by_user, everyone.table, layout, random)
        items = _Side(by_user.transposed(), everyone.table.transposed(), layout, random)
        users.draw[:, : self.factors] = random_start(by_user, self.factors, self.seed)[:, : self.factors]
        sample = np.sort(
            random.choice(len(by_user.values), min(len(by_user.values), _NOISE_SAMPLE), replace=False)
        )
        rows, columns = np.searchsorted(by_user.indptr, sample, "right") - 1, by_user.indices[sample]
        noise, average = 0.7, _PosteriorMean(layout)
        with task("Sampling", self.iterations) as advance:
            for sweep in range(self.iterations):
                items.sample(users, noise)
                fixed, offsets = users.sample(items, noise)
                errors = (
                    by_user.values[sample] - offsets[columns] - paired_dots(users.draw, rows, fixed, columns)
                )
                noise = (1 + errors @ errors) / random.chisquare(1 + len(errors))
                if sweep >= self.iterations // 5:
                    average.add(items.draw, users, noise)
                advance(1)
        state = average.state(users)
        return state | {"users": self.scorer(state, data).fold_in(everyone)}  # type: ignore[attr-defined]

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _BayesianMFScorer(state, data)


def _features(seen: Sparse, directions: Array) -> Array:
    """Compute the prior's regressors for each row: its projection on `directions`, its log count and a 1."""
    features = times_dense(seen.with_values(np.ones(len(seen.values), np.float32)), directions)
    features /= np.sqrt(np.maximum(seen.lengths, 1), dtype=np.float32)[:, None]
    features[:, _COMPONENTS], features[:, _COMPONENTS + 1] = np.log1p(seen.lengths) / 4, 1
    return features


def _leading_directions(seen: Sparse, random: np.random.Generator) -> Array:
    """Roughly the leading right singular vectors of the 0/1 table with unit rows, by subspace iteration."""
    unit_rows = seen.with_values(seen.spread(np.maximum(seen.lengths, 1).astype(np.float32) ** -0.5))
    transposed, directions = (
        unit_rows.transposed(),
        padded(random.standard_normal((seen.n_cols, _COMPONENTS))),
    )
    for _ in range(4):
        stretched = times_dense(transposed, times_dense(unit_rows, directions))[:, :_COMPONENTS]
        basis = np.linalg.qr(stretched)[0]
        directions[:, : basis.shape[1]], directions[:, basis.shape[1] :] = basis, 0
    return directions


class _Side:
    """The users or the items: the current draw of their vectors, and of their prior."""

    def __init__(self, ratings: Sparse, seen: Sparse, layout: Layout, random: np.random.Generator) -> None:
        self._ratings, self._layout, self._random = ratings, layout, random
        self.directions = _leading_directions(seen, random)
        self._features = _features(seen, self.directions)
        self._feature_gram = gram(self._features)
        self._ridge = 1.0
        self.draw = padded(np.zeros((ratings.n_rows, layout.unknowns)))
        self.precision = np.eye(layout.unknowns) * layout.unknowns
        self.slopes = np.zeros((_COMPONENTS + 2, layout.unknowns))

    def sample(self, other: "_Side", noise: float) -> tuple[Array, Array]:
        """Draw every vector given the other side and the noise's variance, then the prior given them."""
        unknowns, random = self._layout.unknowns, self._random
        fixed, offsets = self._layout.as_fixed(other.draw)
        base = self.precision * noise
        jitter = random.standard_normal((len(self.draw), unknowns), np.float32) * np.float32(np.sqrt(noise))
        problem = Problem.of(self._ratings, fixed, unknowns, 0.0, base=base, offsets=offsets)
        self.draw, _ = solve(problem, self._features @ (self.slopes @ base).astype(np.float32), jitter)
        self._sample_prior(self.draw[:, :unknowns])
        return fixed, offsets

    def _sample_prior(self, vectors: Array) -> None:
        random, (features, unknowns) = self._random, self.slopes.shape
        inverse = np.linalg.inv(self._feature_gram + self._ridge * np.eye(features))
        related = (self._features.T @ vectors).astype(np.float64)
        scatter = np.eye(unknowns) + gram(vectors) - related.T @ inverse @ related
        # Bartlett's construction of a Wishart draw.
        bartlett = np.tril(random.standard_normal((unknowns, unknowns)), -1)
        bartlett += np.diag(np.sqrt(random.chisquare(len(vectors) + unknowns - np.arange(unknowns))))
        root = np.linalg.cholesky(np.linalg.inv(scatter)) @ bartlett
        self.precision = root @ root.T
        spread = (
            np.linalg.cholesky(inverse) @ random.standard_normal((features, unknowns)) @ np.linalg.inv(root)
        )
        self.slopes = inverse @ related + spread
        self._ridge = random.chisquare(self.slopes.size + 1) / (1 + np.sum((self.slopes @ root) ** 2))


class _PosteriorMean:
    """The posterior mean of the items and of the users' prior, so that the model keeps no samples.

    Factors are defined only up to a rotation, which drifts. So each draw is first aligned with the sum.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout, self._draws = layout, 0
        self._sums: dict[str, Array] = {}

    def add(self, items: Array, users: _Side, noise: float) -> None:
        factors, turn = self._layout.factors, np.eye(self._layout.unknowns)
        if self._draws:
            left, _, right = np.linalg.svd(items[:, :factors].T @ self._sums["items"][:, :factors])
            turn[:factors, :factors] = left @ right
        turned = items[:, : factors + 1] @ turn
        parts = {
            "items": turned,
            "squares": np.sum(turned[:, :factors] ** 2, axis=1),
            "prior": turn.T @ users.precision @ turn * noise,
            "slopes": users.slopes @ turn,
        }
        self._sums = {name: self._sums.get(name, 0) + part for name, part in parts.items()}
        self._draws += 1

    def state(self, users: _Side) -> State:
        mean, factors = (
            {name: total / self._draws for name, total in self._sums.items()},
            self._layout.factors,
        )
        variances = (mean["squares"] - np.sum(mean["items"][:, :factors] ** 2, axis=1)) / factors
        pull = mean["slopes"] @ mean["prior"]
        return self._layout.state(mean["items"]) | {
            "doubts": np.maximum(variances, 0).astype(np.float32),
            "prior": mean["prior"],
            "item_pulls": (users.directions[:, :_COMPONENTS] @ pull[:_COMPONENTS]).astype(np.float32),
            "other_pulls": pull[_COMPONENTS:],
        }


class _BayesianMFScorer(RatingFactors):
    def __init__(self, state: State, data: Interactions) -> None:
        super().__init__(state, data, biases=True)
        self._state, unknowns = state, self.layout.unknowns
        check_state(
            state["item_pulls"].shape == (len(self.items), unknowns)
            and len(state["doubts"]) == len(self.items)
        )

    @cached_property
    def _item_pulls(self) -> Array:
        return padded(self._state["item_pulls"])

    def problem_for(self, ratings: Sparse, histories: Histories) -> tuple[Problem, Array | None]:
        unknowns, (fixed, offsets) = self.layout.unknowns, self.fixed
        seen = histories.table.first_columns(len(self.items))
        pull = times_dense(seen.with_values(np.ones(len(seen.values), np.float32)), self._item_pulls)[
            :, :unknowns
        ]
        pull /= np.sqrt(np.maximum(seen.lengths, 1), dtype=np.float32)[:, None]
        activity, constant = self._state["other_pulls"]
        pull += np.log1p(seen.lengths)[:, None] / 4 * activity + constant
        # An item's posterior variance acts as a penalty on each user who rated it.
        variances = ratings.row_sums(self._state["doubts"][ratings.indices])
        return Problem.of(
            ratings, fixed, unknowns, variances, base=self._state["prior"], offsets=offsets
        ), pull
