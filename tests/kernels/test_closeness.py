"""The cosines between a history's items and its candidates, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alsoliked.kernels.sparse import Sparse, starts
from alsoliked.kernels.two_stage.closeness import closeness
from alsoliked.kernels.two_stage.views import ViewedEvents


@given(st.integers(0, 10_000), st.integers(1, 40))
def test_it_equals_the_formula_for_any_lengths_and_for_vectors_of_zeros(seed, factors):
    random = np.random.default_rng(seed)
    vectors = random.standard_normal((20, factors), np.float32)
    vectors[0] = 0
    norms = np.linalg.norm(vectors, axis=1)
    indptr, lists = starts(random.integers(11, size=4)), starts(random.integers(70, size=4))
    items, asked = (random.integers(20, size=ends[-1], dtype=np.uint32) for ends in (indptr, lists))
    weights = random.random((3, len(items)), np.float32) * (random.random((3, len(items))) < 0.4)
    unused = np.zeros(len(items), np.float32)
    events = ViewedEvents(indptr, items, unused.astype(np.int32), unused, unused, weights)
    found = np.full((7, len(asked)), np.nan, np.float32)
    closeness(vectors, norms, events, Sparse.of(lists, asked, np.ones(len(asked)), 20), found)

    units = vectors / np.maximum(norms, 1e-20)[:, None]
    for row in range(4):
        own, columns = slice(*indptr[row : row + 2]), slice(*lists[row : row + 2])
        cosines = units[items[own]] @ units[asked[columns]].T
        shares = weights[:, own] / (weights[:, own].sum(axis=1, keepdims=True) + 1e-20)
        highest = cosines[shares.any(axis=0)].max(axis=0, initial=0)
        expected = np.vstack([shares @ cosines, shares @ np.maximum(cosines, 0) ** 4, highest])
        assert found[:, columns] == pytest.approx(expected, abs=1e-5)
