"""Made-up ratings for the benchmarks: `python -m benchmarks.synthetic 20m -o 20m.parquet` (or `.csv`).

No real person or item is in these tables. They have what makes real ratings costly: a few items that very
many users have, a few users who have very many items, and tastes. Each item belongs to one of 64 tastes and
each user has three, from which they take most of their items and to which they give higher ratings.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

TASTES, TASTES_PER_USER = 64, 3
WITHIN_TASTE = 0.6  # the share of a user's draws that come from their own tastes
FIRST_TIME, LAST_TIME = 1_104_537_600, 1_420_070_400  # 2005 to 2014
HEAD = 450  # about how many items are nearly as popular as the first
ROWS_AT_ONCE = 1_000_000


class Shape(NamedTuple):
    ratings: int
    users: int
    items: int
    steepness: float = 2.3
    """The power of an item's rank by which popularity falls, past the HEAD."""


SHAPES = {
    "1m": Shape(1_000_000, 6_040, 3_706),
    "2m": Shape(2_000_000, 13_850, 26_744),
    "20m": Shape(20_000_000, 138_500, 26_744),
    "wide": Shape(17_000_000, 360_000, 290_000, steepness=1.15),
    "100m": Shape(100_000_000, 480_000, 17_770),
}


class Items:
    """Each item's id, taste and quality, and a way to draw items by popularity."""

    def __init__(self, count, steepness, random):
        self.ids = random.permutation(count).astype(np.int32) + 1
        self.tastes = np.sort(random.permutation(count) % min(TASTES, count))
        self.quality = random.normal(0, 0.4, count)
        # The Zipf-Mandelbrot law: a flat head, and then a power of the rank.
        popularity = (random.permutation(count) + HEAD) ** -steepness
        # The items of a taste are adjacent, so one running total serves to draw from a taste or from all.
        self._running = np.append(0, popularity.cumsum()) / popularity.sum()
        self._taste_edges = self._running[np.searchsorted(self.tastes, np.arange(self.tastes[-1] + 2))]

    def __len__(self):
        return len(self.ids)

    def draw_tastes(self, size, random):
        return self.tastes[self._at(random.random(size))]

    def draw(self, tastes, random):
        """An item for each of `tastes`. Most are of that taste, and the others of any."""
        is_own = random.random(len(tastes)) < WITHIN_TASTE
        low = np.where(is_own, self._taste_edges[tastes], 0)
        high = np.where(is_own, self._taste_edges[tastes + 1], 1)
        return self._at(low + (high - low) * random.random(len(tastes)))

    def _at(self, shares):
        return np.minimum(np.searchsorted(self._running, shares, "right") - 1, len(self) - 1)


def history_lengths(shape, random):
    """How many items each user has: a least number plus a log-normal one, and at most half of the items."""
    mean, most = shape.ratings / shape.users, shape.items // 2
    if not 1 <= mean <= most / 2:
        raise ValueError("the average user must have at least one item, and at most a quarter of the items")
    least, more = max(1, mean / 7), random.lognormal(0, 1.23, shape.users)
    for _ in range(10):  # what the limit takes from the longest is shared among the others
        more = np.minimum(more * (mean - least) / max(more.mean(), 1e-9), most - least)
    return (least + more + random.random(shape.users)).astype(np.int64).clip(max=most)


def distinct_pairs(lengths, tastes, items, random):
    """The user and item of `lengths[user]` distinct pairs for each user, sorted by user."""
    waiting = np.arange(len(lengths))
    keys, finished = np.empty(0, np.int64), []
    missing = lengths
    while len(waiting):  # an item that is drawn twice counts once, so some users need several rounds
        users = waiting.repeat(missing)
        drawn = items.draw(tastes[users, random.integers(TASTES_PER_USER, size=len(users))], random)
        keys = np.sort(np.append(keys, users * len(items) + drawn))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        missing = lengths - np.bincount(owners := keys // len(items), minlength=len(lengths))
        finished.append(keys[missing[owners] == 0])
        keys, waiting = keys[missing[owners] > 0], waiting[missing[waiting] > 0]
        missing = missing[waiting]
    return np.divmod(np.sort(np.concatenate(finished)), len(items))


def ratings_of_users(first_user, lengths, items, random):
    """The rows of the users from `first_user` on, who have these `lengths`."""
    count = len(lengths)
    tastes = items.draw_tastes((count, TASTES_PER_USER), random)
    users, chosen = distinct_pairs(lengths, tastes, items, random)
    is_own_taste = (tastes[users] == items.tastes[chosen, None]).any(axis=1)
    stars = random.normal(3.1, 0.4, count)[users] + items.quality[chosen] + 0.8 * is_own_taste
    stars += random.normal(0, 0.7, len(users))
    # Most users are active for a small part of the time that is left after they join.
    joined = random.uniform(FIRST_TIME, LAST_TIME, count)
    active = (LAST_TIME - joined) * random.random(count) ** 2
    return pl.DataFrame(
        {
            "user": (first_user + users + 1).astype(np.int32),
            "item": items.ids[chosen],
            "rating": (np.round(2 * stars).clip(1, 10) / 2).astype(np.float32),
            "timestamp": (joined[users] + active[users] * random.random(len(users))).astype(np.int32),
        }
    ).sort("user", "item")


def table(shape, seed=0):
    """A frame of user, item, rating and timestamp, by user and item. The rarest items may not occur."""
    random = np.random.default_rng(seed)
    items, lengths = Items(shape.items, shape.steepness, random), history_lengths(shape, random)
    cuts = np.flatnonzero(np.diff(lengths.cumsum() // ROWS_AT_ONCE)) + 1
    return pl.concat(
        ratings_of_users(first, part, items, random)
        for first, part in zip([0, *cuts], np.split(lengths, cuts), strict=True)
    )


def main(arguments=None):
    writers = {".parquet": pl.DataFrame.write_parquet, ".csv": pl.DataFrame.write_csv}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .parquet or .csv file")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if options.output.suffix not in writers:
        parser.error(f"the output's name must end in {' or '.join(writers)}")
    frame = table(SHAPES[options.shape], options.seed)
    writers[options.output.suffix](frame, options.output)
    users, items = frame["user"].n_unique(), frame["item"].n_unique()
    print(f"Wrote {options.output}: {len(frame):,} made-up ratings, {users:,} users, {items:,} items.")


if __name__ == "__main__":
    main()
