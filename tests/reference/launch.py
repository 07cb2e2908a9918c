"""A made-up shop in which each customer keeps to one of four brands, and a new line that nobody has had."""

import numpy as np
import polars as pl

SOLD, NEW = range(80), range(80, 96)
BRANDS = ["Acme", "Bolt", "Core", "Dune"]
COLOURS = ["red", "blue", "green", "black"]

ITEMS = pl.DataFrame(
    {
        "item": item,
        "title": f"{BRANDS[item % 4]} product {item}",
        "brand": BRANDS[item % 4],
        "colour": COLOURS[item // 4 % 4],
        "line": "new" if item in NEW else "classic",
    }
    for item in [*SOLD, *NEW]
)
_random = np.random.default_rng(0)
ORDERS = pl.DataFrame(
    {"user": user, "item": int(item)}
    for user in range(200)
    for item in _random.choice(SOLD[user % 4 :: 4], 6, replace=False)
)
