"""Made-up data with a known order."""

import numpy as np
import polars as pl

from tests.reference.tables import DAY

N_ITEMS = 60


def chains(users=300, length=12, seed=0):
    """Clicks in order. Item i is usually followed by item i + 1, so a history's direction matters."""
    random = np.random.default_rng(seed)
    moves = random.choice([1, 2, 17], (users, length), p=[0.8, 0.1, 0.1])
    items = (random.integers(N_ITEMS, size=(users, 1)) + moves.cumsum(axis=1)) % N_ITEMS
    return pl.DataFrame({"user": np.arange(users).repeat(length), "item": items.ravel()})


def shop(users=120, seed=0):
    """Timed views and purchases. Each user buys item `user % 10` every 14 days, among random others."""
    random = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        for day in range(user % 7, 210, 7):
            items = [*(10 + random.zipf(1.3, 2) % 50), *[user % 10] * (day // 7 % 2 == user % 2)]
            rows += [
                (user, int(item), 1.6e9 + day * DAY, "buy" if item % 3 or item < 10 else "view")
                for item in dict.fromkeys(items)
            ]
    return pl.DataFrame(rows, ["user", "item", "time", "event"], orient="row")
