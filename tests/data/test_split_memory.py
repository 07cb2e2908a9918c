"""A split's working arrays are as large as the data, so they must be gone while a fold is in use."""

import tracemalloc

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.data.splits.choosing import choose_split


@pytest.mark.parametrize("kind", ["next", "last", "time", "items", "users"])
def test_only_the_fold_is_held_while_it_is_in_use(kind):
    random, size = np.random.default_rng(0), 40_000
    users, items, times = random.integers([2000, 5000, 10**7], size=(size, 3)).T
    rows = pl.DataFrame({"user": users, "item": items, "time": 1.7e9 + times}).unique(["user", "item"])
    data = al.read(rows, items=pl.DataFrame({"item": range(5000), "genre": ["a", "b"] * 2500}))
    folds = choose_split(data, kind).folds(data)
    tracemalloc.start()
    try:
        fold = next(folds)
        held = tracemalloc.get_traced_memory()[0]
        del folds
        assert len(fold.test) and held - tracemalloc.get_traced_memory()[0] < size
    finally:
        tracemalloc.stop()
