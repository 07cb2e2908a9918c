"""Trying mixtures of the best rankers. Each is scored once, and every mixture is a sum of those scores."""

from itertools import product

import numpy as np

from alsoliked.algorithms.combined import finite_scores
from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.evaluation.metrics import ndcg
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import even_ranges, run
from alsoliked.tuning.coordinate_search import Result
from alsoliked.tuning.validation import N, Validation, ValidationFold, leads

_STEPS = 5  # shares are fifths


def best_blend(validation: Validation, results: list[Result]) -> tuple[tuple[float, ...], Array]:
    """The share of each of `results` (the best first) in the best mixture, and its lists' NDCGs."""
    mixtures = [each for each in product(range(_STEPS), repeat=len(results)) if sum(each) == _STEPS]
    shares = np.array(mixtures, np.float32) / _STEPS
    per_user_ndcg = np.hstack(
        [_ndcgs(fold, place, results, shares) for place, fold in enumerate(validation.folds)]
    )
    parts, means = np.count_nonzero(shares, axis=1), per_user_ndcg.mean(axis=1)
    best = int(np.argmax(np.where(parts == 2, means, -1)))
    # Each further part slows every list, so it has to earn its place.
    if leads(per_user_ndcg[means.argmax()], per_user_ndcg[best], errors=1, share=0.005):
        best = int(means.argmax())
    return tuple(steps / _STEPS for steps in mixtures[best]), per_user_ndcg[best]


class _Given(Scorer):
    """A scorer that returns ready-made scores, so that a mixture goes through the usual ranking path."""

    def __init__(self, data: Interactions, scores: Array) -> None:
        super().__init__(data)
        self._scores = scores

    def scores(self, histories: Histories) -> Array:
        return self._scores

    @property
    def batch_size(self) -> int:
        return len(self._scores)


def _ndcgs(fold: ValidationFold, place: int, results: list[Result], shares: Array) -> Array:
    """A row of NDCGs for each mixture."""
    items, half_life = fold.train.n_items, results[0].candidate.on(fold.train).fallback_half_life
    lists = np.empty((len(shares), len(fold.histories), min(N, items)), np.int32)

    def job(start: int, stop: int) -> None:
        histories = fold.histories.part(start, stop)
        scaled = np.zeros((len(results), stop - start, items), np.float32)
        for table, result in zip(scaled, results, strict=True):
            scores, factors = finite_scores(result.scorers[place], histories)
            np.multiply(scores, factors[:, None], out=table[:, : scores.shape[1]])
        for mixture, weights in enumerate(shares):
            mixed = np.tensordot(weights, scaled, 1)
            lists[mixture, start:stop] = fold.lists(_Given(fold.train, mixed), half_life, histories)

    run(job, even_ranges(len(fold.histories), max(16, 400_000 // items)), "Blending")
    return np.array([ndcg(positions, fold.truth, N) for positions in lists])
