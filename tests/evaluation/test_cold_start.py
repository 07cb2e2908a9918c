"""Holding out whole items and whole users."""

from math import log2

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.data.splits.choosing import SPLITS
from alsoliked.evaluation.metrics import random_ndcg


def ndcg_of(records, relevant, n):
    gain = sum(1 / log2(rank + 2) for rank, record in enumerate(records) if record.item in relevant)
    return gain / sum(1 / log2(rank + 2) for rank in range(min(n, len(relevant))))


@pytest.fixture(scope="module")
def catalogue():
    """An item's category is its group of users."""
    return pl.DataFrame({"item": range(60), "category": [f"group {item % 4}" for item in range(60)]})


@pytest.mark.parametrize("source", ["ratings", "purchases"])
def test_newcomers_score_as_their_first_rows_do_in_recommend(request, source):
    rows = request.getfixturevalue(source).sort("time")
    held = next(SPLITS["users"]().folds(al.read(rows))).newcomers.users.values
    model = al.fit(rows.filter(~pl.col("user").is_in(held.implode())), "rp3beta")
    report = al.evaluate(rows, "rp3beta", split="users", n=5)
    row = next(row for row in report if row["algorithm"] == "rp3beta")
    for given in (0, 1, 5):
        scores = []
        for user in held:
            own = rows.filter(user=user).drop("user").rows()
            liked = {item for item, value, _ in own if source == "purchases" or value >= 4}
            if relevant := liked - {item for item, *_ in own[:given]}:
                scores.append(ndcg_of(model.recommend(history=own[:given], n=5), relevant, 5))
        assert row[f"ndcg_given_{given}"] == pytest.approx(np.mean(scores))
    assert len(held) == 24 and row["ndcg_given_5"] > row["ndcg_given_0"]
    assert "Newcomers: rp3beta has NDCG@5" in repr(report) and "Given 5" in report.to_html()


@pytest.mark.parametrize("kind", ["items", "users"])
def test_nothing_of_what_is_held_out_is_trained_on_and_row_order_changes_nothing(purchases, catalogue, kind):
    column = kind.removesuffix("s")
    fold, other = (
        next(SPLITS[kind]().folds(al.read(rows, items=catalogue), seed=3))
        for rows in (purchases, purchases.reverse())
    )
    assert fold.test.equals(other.test)
    rest = purchases.filter(~pl.col(column).is_in(fold.test[column].implode()))
    assert fold.train.to_event_frame().equals(al.read(rest).to_event_frame())
    assert fold.test[column].n_unique() == purchases[column].n_unique() / 5


def test_the_expected_ndcg_of_a_random_order():
    hits = np.random.default_rng(0).random((20_000, 12)).argsort(axis=1)[:, :5] < 3
    discounts = 1 / np.log2(np.arange(5) + 2)
    simulated = (hits @ discounts).mean() / discounts[:3].sum()
    assert random_ndcg(np.array([3]), 12, 5) == pytest.approx([simulated], abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "items", "items": None}, "needs a catalogue"),
        ({"split": "items", "only": [1]}, "leave out only="),
        ({"split": "users", "folds": 3}, "one random fold"),
        ({"split": "user"}, "did you mean users"),
    ],
)
def test_mistakes_are_named(ratings, catalogue, options, message):
    with pytest.raises(al.AlsoLikedError, match=message):
        al.evaluate(ratings, **{"items": catalogue} | options)


def test_new_items_score_as_they_do_in_recommend_under_only(purchases, catalogue):
    held = next(SPLITS["items"]().folds(al.read(purchases, items=catalogue))).new_items.values
    is_held = pl.col("item").is_in(held.implode())
    model = al.fit(purchases.filter(~is_held), "content", items=catalogue)
    scores = [
        ndcg_of(model.recommend(user, 3, only=held), set(rows["item"]), 3)
        for (user,), rows in purchases.filter(is_held).group_by("user")
    ]
    users = purchases.filter(is_held)["user"].unique()
    listed = set(model.recommend_all(3, users=users, only=held)["item"])
    report = al.evaluate(purchases, items=catalogue, split="items", n=3, real_examples=True)
    rows = {row["algorithm"]: row for row in report}
    assert rows["content"]["ndcg"] == pytest.approx(np.mean(scores))
    assert rows["content"]["lead_low"] > 0 and rows["content"]["coverage"] == len(listed) / 12
    assert "New items: ranking the 12 " in repr(report) and "✓" in report.to_html()


def test_the_gain_from_a_newcomers_attributes_shows_against_the_baseline(purchases):
    rows = pl.concat(
        [
            purchases.with_columns(
                pl.col("user") + f"0{copy}", group=pl.col("user").str.slice(7).cast(int) % 4
            )
            for copy in range(3)
        ]
    )
    found = {
        row["algorithm"]: row for row in al.evaluate(rows, "rp3beta", split="users", segment_col="group")
    }
    assert found["rp3beta"]["ndcg_given_0"] > 1.5 * found["popular"]["ndcg_given_0"]


def test_the_report_spells_out_rules_and_counts_listed_items(purchases, catalogue):
    rules = {"max_per": "category=2", "exclude": [1, 2]}
    text = repr(al.evaluate(purchases, "popular", items=catalogue, **rules))
    assert "Filters: exclude 2 items; max-per category=2." in text
