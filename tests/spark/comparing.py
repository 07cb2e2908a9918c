"""Made-up interactions, and what it means for Spark's answers to equal one machine's."""

import numpy as np
import polars as pl

SIMILARITIES = [
    "cosine",
    "adjusted-cosine",
    "jaccard",
    "pearson",
    "spearman",
    "euclidean",
    "pearson-baseline",
]


def made_up(users=90, items=40, rows=1300, seed=0):
    """Ratings with tastes, repeated pairs and times. Everybody has item 0."""
    random = np.random.default_rng(seed)
    user = np.concatenate([np.arange(users), random.integers(users, size=rows)])
    item = np.concatenate([np.zeros(users, int), (items * random.random(rows) ** 1.7).astype(int)])
    taste = np.einsum("ij,ij->i", random.normal(size=(users, 2))[user], random.normal(size=(items, 2))[item])
    rating = np.clip(np.rint(3.4 + taste + random.normal(0, 0.6, len(user))), 1, 5)
    time = 1.6e9 + random.integers(100, size=len(user)) * 86_400.0
    frame = pl.DataFrame({"user": user * 7 + 3, "item": item * 3 + 1, "rating": rating, "timestamp": time})
    return frame.sample(fraction=1, shuffle=True, seed=seed)


def shop(seed, baskets=700, days=60):
    """Made-up order lines with returns and guests. Item 20 catches on at the end, and only guests buy 40."""
    random, lines = np.random.default_rng(seed), []
    for basket, share in enumerate(sorted(random.random(baskets).tolist())):
        user = None if random.random() < 0.2 else int(random.integers(120))
        items = (30 * random.random(random.integers(1, 6)) ** 2).astype(int).tolist()
        items += [20] * (share > 0.89) + [40] * (user is None and random.random() < 0.3)
        time = 1.6e9 + round(share * days * 86_400, 3)
        lines += [(user, item, int(random.choice([1, 1, 1, 1, 2, -1])), time, basket) for item in items]
    columns = ["user", "item", "quantity", "timestamp", "basket"]
    return pl.DataFrame(lines, columns, orient="row")


def plays_of(ratings):
    return ratings.select("user", "item", plays=pl.col("rating") ** 2, timestamp="timestamp")


def gathered(frame):
    return frame if isinstance(frame, pl.DataFrame) else pl.DataFrame(frame.toArrow())


def assert_same_lists(found, expected, tolerance=1e-4):
    """The same lengths, scores and entries, but that entries whose scores tie may change places."""
    found, owner = gathered(found), expected.columns[0]
    found, expected = found.sort(owner, "rank"), expected.sort(owner, "rank")
    assert found.schema == expected.schema
    assert found[owner, "rank"].equals(expected[owner, "rank"])
    scores = expected["score"].to_numpy()
    np.testing.assert_allclose(found["score"].to_numpy(), scores, rtol=tolerance, atol=tolerance / 10)
    if "popularity" in expected.columns:
        np.testing.assert_allclose(found["popularity"], expected["popularity"], rtol=tolerance)
    same = [found[c].eq_missing(expected[c]) for c in found.columns if c not in ("score", "popularity")]
    differs = ~np.logical_and.reduce(same)
    ties = np.isclose(scores[1:], scores[:-1], rtol=tolerance, atol=tolerance / 10)
    may_differ = (
        np.append(ties, True)
        | np.append(False, ties)
        | (expected["rank"] == expected["rank"].max()).to_numpy()
    )
    assert not (differs & ~may_differ).any()
    assert differs.mean() < 0.02


def assert_same_predictions(found, expected, tolerance=1e-4):
    assert found.drop("prediction").equals(expected.drop("prediction"))
    np.testing.assert_allclose(found["prediction"], expected["prediction"], atol=tolerance)


def shared_entries(found, expected):
    """The share of the expected (user, item) entries that were found."""
    found = gathered(found)
    assert len(found) == len(expected)
    return len(expected.join(found, on=["user", "item"], how="semi")) / len(expected)


def pairs_to_predict(ratings):
    """Known and unknown users and items, with a repeat, in no order."""
    users, items = ratings["user"].unique().sort()[::3], ratings["item"].unique().sort()
    pairs = (
        users.append(pl.Series([-5, 10**6]))
        .to_frame()
        .join(items.append(pl.Series([-1])).to_frame(), how="cross")
    )
    return pl.concat([pairs, pairs.head(3)]).sample(fraction=1, shuffle=True, seed=1)
