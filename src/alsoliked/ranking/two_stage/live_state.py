"""The live state as a two-stage model stores it: counted in a fit, and again in each update."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.composite import child_state
from alsoliked.algorithms.scorers.base import State
from alsoliked.data.interactions import Interactions
from alsoliked.data.live.activity import Activity, usual_gap
from alsoliked.data.rows import Rows
from alsoliked.data.user_blocks import Remembered, UserBlocks, added
from alsoliked.kernels.dense import padded
from alsoliked.kernels.runtime.jit import Array

_TASTE_STEPS = 127
_ABSENT = "absent activity"


def learn_activity(
    children: Sequence[Algorithm], state: State, blocks: UserBlocks, pace: float, showings: Rows | None
) -> State:
    """The live state at the end of the data. Tastes come from the first of `children` with factors.

    A user's taste is how their direction differs from that of the average reader, in whole numbers.
    """

    @Remembered
    def directions(block: Interactions, _number: int) -> Array:
        scorers = (child.scorer(child_state(state, n), block) for n, child in enumerate(children))
        vectors = next((found for scorer in scorers if (found := scorer.user_vectors()) is not None), None)
        if vectors is None:
            return np.zeros((block.n_users, 0), np.float32)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)  # type: ignore[no-any-return]

    def read_by(block: Interactions, number: int) -> tuple[Array, Array]:
        lengths = np.diff(block.indptr).astype(np.float32)
        return lengths @ directions(block, number), lengths.sum()

    def counted(block: Interactions, number: int) -> Activity:
        own = directions(block, number) - np.outer(np.diff(block.indptr) > 0, total / max(n_pairs, 1))
        tastes = padded(own * _TASTE_STEPS).round().clip(-127, 127).astype(np.int8)
        activity = Activity.of(block, pace, gap, tastes, showings)
        return activity if holds_users else replace(activity, tastes=tastes[:0])

    (total, n_pairs), gap, holds_users = blocks.reduced(read_by, added), usual_gap(blocks), blocks.is_local
    return _as_state(blocks.reduced(counted, Activity.merged))


def updated_activity(activity: Activity, state: State, data: Interactions) -> State:
    """The part of `state` that changes once an update has made `data` of the model's data.

    A model that does not hold its training rows cannot count them again. So its first update sets their
    `activity` aside, and each update adds to that the rows that the model does hold.
    """
    recounted = activity.recounted(data)
    if not len(data.absent_totals.counts):
        return _as_state(recounted)
    absent = Activity.from_arrays(arrays, data) if (arrays := child_state(state, _ABSENT)) else activity
    return _as_state(recounted.merged(absent)) | _as_state(absent, _ABSENT)


def _as_state(activity: Activity, prefix: str = "activity") -> State:
    return {f"{prefix}/{name}": array for name, array in activity.to_arrays().items()}
