"""A made-up newspaper's log, in which articles come and go within hours."""

import numpy as np
import polars as pl

START, HOUR = 1_600_000_000, 3_600


def reads(days=6, seed=0):
    """An article appears every half hour. Readers choose among the last eight, and favour every other one."""
    random, size = np.random.default_rng(seed), 600 * days
    times = np.sort(random.choice(days * 24 * HOUR, size, replace=False))
    age = random.integers(8, size=size)
    items = times // (HOUR // 2) + 8 - age
    items -= (items % 2) * (random.random(size) < 0.5)
    users = random.integers(100 + times // HOUR)  # some are new every day
    return pl.DataFrame({"user": users, "item": items, "time": START + times})
