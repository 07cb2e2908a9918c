"""Trying the two-stage model on `auto`'s held-out lists."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from alsoliked.algorithms.methods.content_knn import ContentKNN
from alsoliked.data.splits.block_slices import of_one_block
from alsoliked.data.user_blocks import OneBlock
from alsoliked.kernels.runtime.jit import Array
from alsoliked.ranking.two_stage.algorithm import TwoStage
from alsoliked.ranking.two_stage.features import SEGMENT_GROUP
from alsoliked.ranking.two_stage.scorer import TwoStageScorer
from alsoliked.ranking.two_stage.training import TrainingSet
from alsoliked.tuning.validation import Validation, leads


@dataclass(frozen=True, eq=False)
class TwoStageTrial:
    """How the two-stage model did on the validation lists."""

    per_user_ndcg: Array
    """The NDCG of each judged list, from a network that was trained without those lists."""
    examples: TrainingSet
    """All the examples, on which the final network can be trained."""
    uses_attributes: bool


def try_two_stage(algorithm: TwoStage, validation: Validation) -> TwoStageTrial:
    """Train and judge `algorithm`, whose parameters are resolved for `validation.data`.

    If it is to use the users' attributes, it is judged without them too, and keeps them only for a gain.
    """
    folds = validation.folds
    slices = of_one_block(algorithm.training_split, validation.slices)
    examples, first_stages = algorithm.collect_examples(
        OneBlock(validation.data), slices, [(fold.train, fold.n_cases) for fold in folds]
    )

    def judged() -> Array:
        network = examples.train(algorithm.hidden, without_validation=True)
        scorers = [TwoStageScorer(each, network, examples.names) for each in first_stages]
        half_life = algorithm.fallback_half_life
        return np.concatenate([f.per_user_ndcg(s, half_life) for f, s in zip(folds, scorers, strict=True)])

    trial = TwoStageTrial(judged(), examples, algorithm.attributes)
    if not algorithm.attributes:
        return trial
    with_attributes = copy(examples)
    examples.drop_group(SEGMENT_GROUP)
    plain = TwoStageTrial(judged(), examples, uses_attributes=False)
    gains = leads(trial.per_user_ndcg, plain.per_user_ndcg, errors=1)
    return replace(trial, examples=with_attributes) if gains else plain


def catalogue_helps(validation: Validation, seed: int) -> bool:
    """Whether items that are described like a history's are liked more often than random ones are."""
    if not ContentKNN.can_compare(validation.data):
        return False
    described: list[Array] = []
    by_chance: list[Array] = []
    for fold in validation.folds:
        algorithm = ContentKNN().resolved(fold.train)
        state = algorithm.learn(fold.train)
        # The same table with its items relabelled has the same shape, and knows nothing.
        relabelled = np.random.default_rng(seed).permutation(fold.train.n_items)[state["indices"]]
        for found, each in ((described, state), (by_chance, state | {"indices": relabelled})):
            found.append(fold.per_user_ndcg(algorithm.scorer(each, fold.train), None))
    return leads(np.concatenate(described), np.concatenate(by_chance), errors=3)
