"""The learner: a network with one hidden layer, trained with a softmax over each list of candidates."""

from typing import NamedTuple

import numpy as np

from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import run
from alsoliked.kernels.sparse import entries_of
from alsoliked.kernels.two_stage import network as kernels
from alsoliked.progress import task

# Networks are trained side by side and averaged. Few lists leave more to chance, and get twice as many.
_MEMBERS, _FEW_LISTS = 2, 10_000
_LISTS_PER_STEP = 64
_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 6, 16, 1200
_LEARNING_RATE, _WARM_UP = 1e-2, 50
_DECAY_TIMES_LISTS, _MOST_DECAY = 3000, 1.5  # the fewer the lists, the faster the weights decay
_ROWS_FOR_SCALES = 40_000
_SHRINKAGE = 0.5  # of the covariance towards the identity, so that whitening does not blow noise up


class Examples(NamedTuple):
    """Lists of candidates, each with at least one target."""

    indptr: Array
    """Where each list starts."""
    features: Array
    """A row for each candidate."""
    labels: Array
    """1 for a target, and 0 for a negative."""
    offsets: Array
    """What is added to each candidate's logit before the softmax."""


class Parameters(NamedTuple):
    """logit = outputs · relu(features × weights + biases)."""

    weights: Array
    biases: Array
    outputs: Array


class Network(NamedTuple):
    """A trained network, which takes raw features."""

    inverse_scales: Array
    """For `kernels.network.squash`."""
    weights: Array
    """A row for each hidden unit."""
    biases: Array
    outputs: Array

    def logits(self, features: Array) -> Array:
        """A logit for each column of `features`."""
        return kernels.logits(features, *self)

    def attributions(self, features: Array) -> Array:
        """What each feature adds to each column's logit, beyond that of the average column.

        A hidden unit's change is shared among the features as its input's change is, so the parts add up.
        """
        squashed = kernels.squash(features, self.inverse_scales)
        average = squashed.mean(axis=1, keepdims=True)
        changes = squashed - average
        before = self.weights @ average + self.biases[:, None]
        moved = self.weights @ changes
        gained = np.maximum(before + moved, 0) - np.maximum(before, 0)
        slopes = np.divide(gained, moved, out=np.zeros_like(moved), where=moved != 0)
        return changes * (self.weights.T @ (slopes * self.outputs[:, None]))  # type: ignore[no-any-return]


class Scaling(NamedTuple):
    """Brings raw features to a mean of 0 and a spread of about 1, with their long tails squashed."""

    inverse_scales: Array
    means: Array
    spreads: Array

    @classmethod
    def of(cls, blocks: list[Array]) -> "Scaling":
        """From blocks of raw features, each with a row for each feature."""
        every = 1 + sum(block.shape[1] for block in blocks) // _ROWS_FOR_SCALES
        sample = np.nan_to_num(np.concatenate([block[:, ::every] for block in blocks], axis=1))
        typical = [np.median(np.abs(row[row != 0])) if row.any() else 1 for row in sample]
        inverse_scales = (1 / np.maximum(typical, 1e-30)).astype(np.float32)
        squashed = kernels.squash(sample, inverse_scales)
        # A feature that never varied gets an infinite spread, and so no weight when it does vary.
        spreads = np.where(np.ptp(squashed, axis=1) > 1e-4, squashed.std(axis=1) + 0.02, np.inf)
        return cls(inverse_scales, squashed.mean(axis=1), spreads.astype(np.float32))

    def apply(self, block: Array) -> Array:
        """A block of raw features, scaled, with a row for each candidate."""
        return (kernels.squash(block, self.inverse_scales).T - self.means) / self.spreads  # type: ignore[no-any-return]


def fit_network(
    examples: Examples, lists: Array, scaling: Scaling, hidden: int, seed: int, caution: float = 1.0
) -> Network:
    """Train on some of the examples.

    Args:
        examples: Their features have been through `scaling`.
        lists: The numbers of the lists to train on.
        scaling: It becomes part of the network.
        hidden: About how many hidden units there are in all.
        seed: Seed of the first weights and of the order of the lists.
        caution: Multiplies the decay of the weights.
    """
    n_members = _MEMBERS * (2 if len(lists) < _FEW_LISTS else 1)
    units = -(-hidden // (n_members * kernels.GROUP)) * kernels.GROUP
    per_epoch = -(-len(lists) // _LISTS_PER_STEP)
    epochs = int(np.clip(_FEWEST_STEPS // max(per_epoch, 1), _EPOCHS, _MOST_EPOCHS))
    decay = min(caution * _DECAY_TIMES_LISTS / max(len(lists), 1), _MOST_DECAY)
    whitening = _whitening(examples.features)
    members = [
        _Learner(whitening, units, epochs * per_epoch, decay, np.random.default_rng([seed, member]))
        for member in range(n_members)
    ]
    with task("Training the second stage", epochs * per_epoch) as advance:
        for _ in range(epochs):
            orders = [member.random.permutation(lists) for member in members]
            # In short runs, so that Ctrl-C is prompt.
            for start in range(0, len(lists), stride := 100 * _LISTS_PER_STEP):
                shares = [order[start : start + stride] for order in orders]
                run(
                    lambda member, _, shares=shares: members[member].learn(examples, shares[member]),  # type: ignore[misc]
                    [(member, member + 1) for member in range(n_members)],
                )
                advance(-(-len(shares[0]) // _LISTS_PER_STEP))
    weights, biases, outputs = (
        np.hstack(each) for each in zip(*(m.parameters for m in members), strict=True)
    )
    weights = np.ascontiguousarray(weights.T / scaling.spreads)
    return Network(scaling.inverse_scales, weights, biases - weights @ scaling.means, outputs / n_members)


def loss_and_gradient(parameters: Parameters, batch: Examples) -> tuple[float, Parameters]:
    """The mean cross-entropy of the lists' softmaxes, and its gradient.

    A list with n targets counts √n times, between one vote for each user and one for each target.
    """
    firsts, lengths = batch.indptr[:-1], np.diff(batch.indptr)
    hidden = batch.features @ parameters.weights
    hidden += parameters.biases
    np.maximum(hidden, 0, out=hidden)
    logits = hidden @ parameters.outputs + batch.offsets
    logits -= np.maximum.reduceat(logits, firsts).repeat(lengths)
    logits -= np.log(np.add.reduceat(np.exp(logits), firsts)).repeat(lengths)
    roots = np.sqrt(np.add.reduceat(batch.labels, firsts)).repeat(lengths)
    targets = batch.labels / roots / len(lengths)
    slopes = np.exp(logits) * roots / len(lengths) - targets
    outputs = slopes @ hidden
    # `outputs` scales whole columns of the other two gradients, so it is applied after their products.
    active = np.multiply(hidden > 0, slopes[:, None], out=hidden)
    weights = (batch.features.T @ active) * parameters.outputs
    biases = (np.ones_like(slopes) @ active) * parameters.outputs
    return -float(targets @ logits), Parameters(weights, biases, outputs)


def _whitening(features: Array) -> Array:
    """The symmetric matrix that takes most of the correlation out of scaled `features` (ZCA whitening)."""
    sample = features[:: 1 + len(features) // _ROWS_FOR_SCALES].astype(np.float64)
    variances, directions = np.linalg.eigh(sample.T @ sample / len(sample))
    spreads = np.sqrt((1 - _SHRINKAGE) * variances + _SHRINKAGE)
    whitening: Array = directions / spreads @ directions.T
    return whitening.astype(np.float32)


class _Learner:
    """One network's parameters, as AdamW moves them under a rate that rises and then falls.

    Many features nearly repeat each other, and what counts is how they differ. That takes long to learn from
    the features as they are, so the weights that AdamW moves are those of the whitened features.
    """

    def __init__(
        self, whitening: Array, units: int, steps: int, decay: float, random: np.random.Generator
    ) -> None:
        self.random, self._steps, self._decay, self._step = random, steps, decay, 0
        self._whitening, inputs = whitening, len(whitening)
        self._whitened = Parameters(
            random.standard_normal((inputs, units), np.float32) * np.float32(inputs**-0.5),
            np.zeros(units, np.float32),
            # Nearly 0, so that with few examples the candidates keep the order of their votes.
            random.standard_normal(units, np.float32) * np.float32(0.1 * units**-0.5),
        )
        self._moments = [(np.zeros_like(each), np.zeros_like(each)) for each in self._whitened]

    @property
    def parameters(self) -> Parameters:
        """The parameters for the features as the examples have them."""
        return self._whitened._replace(weights=self._whitening @ self._whitened.weights)

    def learn(self, examples: Examples, lists: Array) -> None:
        for start in range(0, len(lists), _LISTS_PER_STEP):
            indptr, entries = entries_of(examples.indptr, lists[start : start + _LISTS_PER_STEP])
            batch = Examples(indptr, *(array[entries] for array in examples[1:]))
            gradient = loss_and_gradient(self.parameters, batch)[1]
            self._descend(gradient._replace(weights=self._whitening @ gradient.weights))

    def _descend(self, gradient: Parameters) -> None:
        step = self._step = self._step + 1
        rate = _LEARNING_RATE * min(1, step / _WARM_UP, 1.5 * (1 - step / self._steps) + 0.01)
        unbiased = (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for values, slope, (mean, square) in zip(self._whitened, gradient, self._moments, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.001 * (slope * slope - square)
            values -= rate * (unbiased * mean / (np.sqrt(square) + 1e-8) + self._decay * values)
