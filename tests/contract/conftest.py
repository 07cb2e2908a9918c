"""Every test in this folder runs on every registered algorithm, and on the other ways to score."""

from functools import cache

import pytest

import alsoliked as al
from alsoliked.algorithms.algorithm import algorithm_classes
from tests.reference.tables import catalogue, tastes

OTHER_WAYS = [
    "item-knn:rank_by=prediction",
    "user-knn:rank_by=prediction",
    "ease@0.6+ials@0.4/als",
    "auto:effort=0.1",
]


@pytest.fixture(params=[*algorithm_classes(), *OTHER_WAYS])
def spec(request):
    return request.param


@cache
def _fitted(spec):
    return al.fit(tastes(), spec, items=catalogue(), include_seen=False)


@pytest.fixture
def model(spec):
    return _fitted(spec)


@pytest.fixture
def personal_model(spec, model):
    if spec in ("popular", "bias", "buy-again"):
        pytest.skip("a baseline knows nothing of taste")
    if "rank_by=prediction" in spec:
        pytest.skip("ranking by predicted rating is the textbook's way, not a good one")
    return model
