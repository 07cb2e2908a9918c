"""The second stage's learner and its compiled forward pass, against plain references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alsoliked.kernels.two_stage.network import squash
from alsoliked.ranking.two_stage.network import (
    Examples,
    Network,
    Parameters,
    Scaling,
    fit_network,
    loss_and_gradient,
)


def random_network(random, inputs, units=8):
    arrays = random.uniform(0.1, 3, inputs), *(random.normal(size=s) for s in ((units, inputs), units, units))
    return Network(*(array.astype(np.float32) for array in arrays))


def plain_squash(values):
    size = 1 + np.abs(np.nan_to_num(values))
    whole = np.floor(np.log2(size))
    return np.sign(np.nan_to_num(values)) * (whole + size / 2**whole - 1)


def plain_logits(network, squashed):
    return network.outputs @ np.maximum(network.weights @ squashed + network.biases[:, None], 0)


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_equals_finite_differences(seed):
    random = np.random.default_rng(seed)
    labels = np.array([1, 0, 0, 1, 1, 0, 0, 1, 1.0])
    batch = Examples(np.array([0, 3, 8, 9]), random.normal(size=(9, 4)), labels, random.normal(size=9))
    parameters = Parameters(*(random.normal(size=shape) for shape in ((4, 5), 5, 5)))
    for values, slopes in zip(parameters, loss_and_gradient(parameters, batch)[1], strict=True):
        for place in np.ndindex(values.shape):
            losses = []
            for step in (1e-6, -2e-6):
                values[place] += step
                losses.append(loss_and_gradient(parameters, batch)[0])
            values[place] += 1e-6
            assert slopes[place] == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-6)


@given(st.integers(0, 10_000), st.integers(0, 9), st.integers(0, 80))
def test_the_kernel_equals_the_formula_whatever_the_batch(seed, inputs, columns):
    random = np.random.default_rng(seed)
    network = random_network(random, inputs)
    features = (random.normal(size=(inputs, columns)) ** 5).astype(np.float32)
    features[random.random(features.shape) < 0.05] = np.nan
    squashed = plain_squash(features.astype(float) * network.inverse_scales[:, None])
    assert squash(features, network.inverse_scales) == pytest.approx(squashed, abs=1e-5)
    assert network.logits(features) == pytest.approx(plain_logits(network, squashed), abs=1e-3)
    assert np.array_equal(network.logits(features[:, 3:].copy()), network.logits(features)[3:])


def test_attributions_add_up_to_the_lead_over_the_average_candidate():
    random = np.random.default_rng(0)
    network, features = random_network(random, 6), random.normal(size=(6, 20)).astype(np.float32)
    average = plain_logits(network, squash(features, network.inverse_scales).mean(axis=1, keepdims=True))
    assert network.attributions(features).sum(axis=0) == pytest.approx(
        network.logits(features) - average, abs=1e-4
    )


def test_it_learns_a_rule_that_is_not_linear_and_ignores_a_feature_that_never_varied():
    random = np.random.default_rng(0)
    raw = random.normal(size=(3, 5 * 4000)).astype(np.float32) * np.float32([[100], [0.01], [0]])
    best = (raw[0] * raw[1]).reshape(-1, 5).argmax(axis=1)
    labels = (np.arange(5) == best[:, None]).ravel().astype(np.float32)
    scaling = Scaling.of([raw])
    examples = Examples(np.arange(4001) * 5, scaling.apply(raw), labels, np.zeros_like(labels))
    network = fit_network(examples, np.arange(3000), scaling, hidden=64, seed=0)
    assert np.mean(network.logits(raw).reshape(-1, 5).argmax(axis=1)[3000:] == best[3000:]) > 0.85
    assert np.array_equal(network.logits(raw + np.float32([[0], [0], [7]])), network.logits(raw))
