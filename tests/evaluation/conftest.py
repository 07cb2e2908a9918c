"""Made-up data for the tests of evaluation."""

import numpy as np
import polars as pl
import pytest

DAY = 86_400
START = 1_600_000_000


def _tastes(seed, repeats):
    """120 users in four groups, each of which keeps mostly to its own 15 of 60 items, over 100 days."""
    random, rows = np.random.default_rng(seed), []
    for user in range(120):
        own = np.arange(60) % 4 == user % 4
        chances = np.where(own, 12, 1) / np.where(own, 12, 1).sum()
        for item in random.choice(60, random.integers(8, 20), replace=repeats, p=chances).tolist():
            value = random.integers(1, 4) if repeats else random.integers(*((3, 6) if own[item] else (1, 4)))
            rows.append((f"person-{user}", item, float(value), START + int(random.integers(100 * DAY))))
    return pl.DataFrame(rows, ["user", "item", "quantity" if repeats else "rating", "time"], orient="row")


@pytest.fixture(scope="session")
def ratings():
    return _tastes(1, repeats=False)


@pytest.fixture(scope="session")
def purchases():
    return _tastes(2, repeats=True)


@pytest.fixture(scope="session")
def halves(ratings):
    """A test side with a user and an item that training lacks."""
    held = (pl.int_range(pl.len()) % 4 == 0) | (pl.col("user") == "person-7") | (pl.col("item") == 13)
    return ratings.filter(~held), ratings.filter(held)
