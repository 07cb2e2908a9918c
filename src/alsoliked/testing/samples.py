"""Small made-up tables with a known structure: user u likes the items of group u % 3."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

N_USERS, N_ITEMS, N_GROUPS = 90, 48, 3
START, DAY = 1_600_000_000, 86_400
PERIOD = 300 * DAY
EVENT_WEIGHTS = {"view": 1, "buy": 20}

Sample = tuple[pl.DataFrame, dict[str, Any]]
"""Rows, and the input options that read them."""


def ratings(users: int = N_USERS, items: int = N_ITEMS, seed: int = 0) -> pl.DataFrame:
    """Ratings with times. A user also dislikes the items of the next group."""
    random = np.random.default_rng(seed)
    relation = (np.arange(items) - np.arange(users)[:, None]) % N_GROUPS
    draws = random.random((users, items))
    seen = draws < np.choose(relation, [0.6, 0.15, 0.1]) * random.uniform(0.6, 1.3, items)
    stars = np.clip(np.choose(relation, [4.6, 1.3, 3]) + random.normal(0, 0.5, seen.shape), 1, 5).round()
    user, item = np.nonzero(seen)
    time = START + random.integers(PERIOD, size=len(user))
    return pl.DataFrame({"user": user, "item": item, "rating": stars[seen], "time": time})


def events() -> pl.DataFrame:
    """Views and purchases with times. Everything is viewed, and about half is bought a day later."""
    views = ratings().filter(pl.col("rating") > 2).select("user", "item", "time", event=pl.lit("view"))
    purchases = views.filter(pl.col("time") % 2 == 0).with_columns(pl.col("time") + DAY, event=pl.lit("buy"))
    return pl.concat([views, purchases])


def clicks() -> pl.DataFrame:
    """Clicks in order, with no times. A click usually leads to the next item of its group."""
    random = np.random.default_rng(0)
    steps = random.choice([N_GROUPS, 2 * N_GROUPS, 0, 1], (N_USERS, 12), p=[0.7, 0.2, 0.07, 0.03])
    first = np.arange(N_USERS) % N_GROUPS + N_GROUPS * random.integers(N_ITEMS // N_GROUPS, size=N_USERS)
    item = (first[:, None] + steps.cumsum(axis=1)) % N_ITEMS
    return pl.DataFrame({"user": np.tile(np.arange(N_USERS), steps.shape[1]), "item": item.T.ravel()})


def catalogue(items: int = N_ITEMS) -> pl.DataFrame:
    """A title and genres for each item. The genres follow the groups."""
    genres = [["Comedy", "Drama|War", "Comedy|Horror"][item % N_GROUPS] for item in range(items)]
    titles = [f"Made-up Film {item}" for item in range(items)]
    return pl.DataFrame({"item": range(items), "title": titles, "genres": genres})


SAMPLES: dict[str, Callable[[], Sample]] = {
    "ratings": lambda: (ratings(), {}),
    "implicit": lambda: (events(), {"event_weights": EVENT_WEIGHTS}),
    "ordered": lambda: (clicks(), {"ordered": True}),
}
