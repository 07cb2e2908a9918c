"""Trying the two-stage model on `auto`'s held-out lists."""

from dataclasses import dataclass

import numpy as np

from alsoliked.kernels.jit import Array
from alsoliked.progress import task
from alsoliked.ranking.two_stage.algorithm import TwoStage
from alsoliked.ranking.two_stage.scorer import TwoStageScorer
from alsoliked.ranking.two_stage.training import TrainingSet
from alsoliked.tuning.validation import Validation


@dataclass(frozen=True, eq=False)
class TwoStageTrial:
    per_user_ndcg: Array
    """The NDCG of each judged list, from a network that was trained without those lists."""
    examples: TrainingSet
    """All the examples, on which the final network can be trained."""


def try_two_stage(algorithm: TwoStage, validation: Validation) -> TwoStageTrial:
    """Train and judge `algorithm`, whose parameters are resolved for `validation.data`."""
    examples, folds, first_stages = TrainingSet(algorithm.seed), validation.folds, []
    with task("Holding out slices", len(validation.slices)) as advance:
        for place, each in enumerate(validation.slices):
            if place < len(folds):
                first_stages.append(algorithm.fit_first_stage(folds[place].train))
                examples.add(first_stages[-1], each.cases, folds[place].n_cases)
            else:
                examples.add(algorithm.fit_first_stage(validation.data.with_events(each.fitted)), each.cases)
            advance(1)
    network = examples.train(algorithm.hidden, without_validation=True)
    per_user_ndcg = [
        fold.per_user_ndcg(TwoStageScorer(first_stage, network, examples.names), algorithm.fallback_half_life)
        for fold, first_stage in zip(folds, first_stages, strict=True)
    ]
    return TwoStageTrial(np.concatenate(per_user_ndcg), examples)
