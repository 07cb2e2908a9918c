"""The fit of a whole model on Spark."""

from typing import NamedTuple

from alsoliked.algorithms.algorithm import Algorithm, storable_state
from alsoliked.algorithms.scorers.base import State
from alsoliked.algorithms.shared.alternating_least_squares import Alternating
from alsoliked.progress import task
from alsoliked.spark.input.blocks import Block
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.runtime.cluster import require_broadcastable
from alsoliked.spark.runtime.lazy_rdd import LazyRDD
from alsoliked.spark.training.factorising import factorised_with_users


class Trained(NamedTuple):
    """The result of a fit on Spark."""

    state: State
    """The model's state, without anything that has a row for each user."""
    blocks: LazyRDD[Block] | None = None
    """New blocks, if the fit added the users' vectors to them."""


def train(algorithm: Algorithm, dataset: Dataset, *, has_everyone: bool = True) -> Trained:
    """Fit the resolved `algorithm` to `dataset`. It gives new blocks only if that `has_everyone`."""
    # `als` and `ials` keep their users' vectors in the blocks, unless a subclass has a fit of its own.
    if (
        has_everyone
        and isinstance(algorithm, Alternating)
        and type(algorithm).learn_over is Alternating.learn_over
    ):
        return Trained(*factorised_with_users(dataset, algorithm.objective(dataset)))
    with task("Fitting"):
        state = storable_state(algorithm, algorithm.learn_over(dataset))
    size = sum(array.nbytes for array in state.values())
    require_broadcastable(size, dataset.cluster.broadcast_limit, "the model", "set a smaller k or max_items")
    return Trained(state)
