"""`evaluate --split replay` scores the lists that a server would have given. The data is made up."""

import math
from collections import defaultdict

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.data.splits.choosing import choose_split
from alsoliked.data.splits.replay import Replay
from alsoliked.evaluation.default_models import with_defaults
from tests.reference.news import DAY, HOUR, START, newspaper

LIVE = "popular:half_life=1h"
LATER = START + 10 * DAY + HOUR


@pytest.fixture(scope="module")
def news():
    """No pair or time is repeated, and a few of the last day's readers are new."""
    is_new = (pl.col("time") > START + 5.5 * DAY) & (pl.col("user") < 5)
    rows = newspaper().with_columns(pl.col("user") + 1000 * is_new).unique("time", keep="first")
    return rows.sort("time").unique(["user", "item"], keep="first", maintain_order=True)


@pytest.fixture(scope="module")
def report(news):
    def first_is_right(recommended, relevant):
        return recommended[0] in relevant

    return al.evaluate(news, [LIVE, "item-knn"], metrics=first_is_right, real_examples=True)


def lists_of(report, algorithm=LIVE):
    return report.per_user().filter(pl.col("algorithm") == algorithm)


def sides(rows):
    is_later = pl.col("time") > pl.col("time").max() - DAY
    return rows.filter(~is_later), rows.filter(is_later)


def test_each_list_is_that_of_a_plain_count_of_all_earlier_events(news, report):
    counts, had, expected, cut_off = defaultdict(float), defaultdict(set), [], news["time"].max() - DAY
    for user, item, time in news.iter_rows():
        if time > cut_off:
            listed = sorted(counts.keys() - had[user], key=counts.get, reverse=True)[:10]
            gain = 1 / math.log2(listed.index(item) + 2) if item in listed else 0
            expected.append((user, time, len(had[user]), gain, listed[0] == item))
        counts[item] += 2 ** ((time - cut_off) / HOUR)
        had[user].add(item)
    found = lists_of(report).select(
        "user", pl.col("asked_at").dt.epoch("s"), "history", "ndcg", "first_is_right"
    )
    np.testing.assert_allclose(found.to_numpy(), np.array(expected), rtol=0, atol=1e-9)
    assert (found["history"] == 0).any()  # newcomers
    assert found["ndcg"].mean() > 0.3


def test_fast_data_is_replayed_by_default_against_live_bestsellers(news, report):
    assert "replayed event by event" in report.notes[0]
    assert "popular:half_life=10min" in [row["algorithm"] for row in report]
    frozen = al.evaluate(news, LIVE, split="time", test_period="1d", folds=1)
    assert report.rows[0]["ndcg"] > 3 * frozen.rows[0]["ndcg"]
    assert not any("misses" in note or "Left out" in note for note in report.notes)
    assert any("raises Novelty and Variety" in note for note in report.notes)
    assert all(0 < row["coverage"] <= 1 for row in report)


def test_the_page_shows_lists_from_the_replay(report):
    page = report.to_html()
    assert "just before one of their steps" in page
    assert 'class="hit"' in page


def test_a_sample_has_the_same_lists_as_the_whole(news, report):
    few = al.evaluate(news.sample(fraction=1, shuffle=True, seed=0), LIVE, max_users=40)
    columns = "user", "asked_at", "history", "ndcg"
    assert len(lists_of(few)) == 40
    assert set(lists_of(few)[columns].rows()) < set(lists_of(report)[columns].rows())
    assert any("a random 40 of" in note for note in few.notes)


def test_saved_models_are_replayed_on_a_test_file(news, report):
    train, test = sides(news)
    models = [al.fit(train, LIVE), al.fit(train.filter(pl.col("item") > 20), "popular:half_life=2h")]
    given = al.evaluate(model=models, test=test, split="replay")
    assert lists_of(given)["ndcg"].to_list() == lists_of(report)["ndcg"].to_list()
    assert lists_of(given, models[1].spec)["ndcg"].mean() > 0.3
    assert "at the cut-off" in given.to_html()
    with pytest.raises(al.AlsoLikedError, match="needs times"):
        al.evaluate(model=models, test=test.drop("time"), split="replay")


def shop(*later):
    """Ten days in which people view and buy, and then the `later` rows, a minute apart."""
    rows = [
        (user, (user + day) % 30, kind, START + day * DAY + user + delay)
        for day in range(10)
        for user in range(20)
        for delay, kind in ((0, "view"), (60, "purchase"))
    ]
    rows += [(*row, LATER + 60 * at) for at, row in enumerate(later)]
    return pl.DataFrame(rows, ["user", "item", "event", "time"], orient="row")


def test_a_purchase_is_foreseen_from_the_views_before_it_and_never_from_itself():
    rows = shop((0, 25, "view"), (0, 25, "purchase"), (0, 25, "purchase"), (1, 99, "purchase"))
    report = al.evaluate(rows, "popular", split="replay", test_period="1d")
    assert lists_of(report, "buy-again")["user", "ndcg"].rows() == [(0, 1.0), (1, 0.0)]
    again = al.evaluate(rows, "popular", split="replay", test_period="1d", include_seen=True)
    assert lists_of(again, "buy-again")["user"].to_list() == [0, 0, 1]


def test_dislikes_and_impressions_reach_the_lists():
    def listed(*before):
        lists = []
        rows = shop(*before, (0, 24, "view"), (0, 25, "purchase"))
        al.evaluate(
            rows, "popular", split="replay", test_period="1d", metrics={"kept": lambda x, _: lists.append(x)}
        )
        return lists[-1]

    first = listed()[0]
    assert first not in listed((0, first, "dislike"))
    assert listed((0, first, "shown"))[0] != first


def test_events_are_replayed_as_they_would_be_posted():
    rows = shop((0, 25, "purchase"), (0, 26, "purchase"), (0, 25, "return")).with_columns(
        quantity=2, order_id=pl.col("time") // 1000 + pl.col("user") * 10**7
    )
    data = al.read(rows, event_weights={"view": 1, "purchase": 5})
    (fold,) = Replay(period="1d").folds(data)
    assert fold.events["kind", "value"].rows() == [("purchase", 2), ("purchase", 2), ("return", 2)]
    assert fold.events["step"].to_list() == [LATER, LATER, None]
    assert fold.steps(None, include_seen=False).rows() == [("0", LATER, ["26"])]


def test_only_liked_ratings_get_lists_and_all_are_predicted(ratings):
    report = al.evaluate(ratings, "bias", split="replay", test_period="7d")
    later = ratings.filter(pl.col("time") > pl.col("time").max() - 7 * DAY)
    assert lists_of(report, "popular")["relevant"].sum() == (later["rating"] >= 4).sum()
    assert f"Predicted: {len(later)} held-out ratings." in report.notes


def test_a_period_with_nothing_relevant_is_one_clear_error():
    with pytest.raises(al.AlsoLikedError, match="nothing to evaluate on"):
        al.evaluate(shop((0, 25, "view")), "popular", split="replay", test_period="1d")


def test_rows_from_before_the_end_of_training_are_not_replayed(news, report, caplog):
    train, test = sides(news)
    is_withheld = (pl.col("time") > train["time"].max() - HOUR) & (pl.col("user") < 60)
    is_withheld &= pl.col("time") < train["time"].max()
    model, earlier = al.fit(train.filter(~is_withheld), LIVE), train.filter(is_withheld)
    given = al.evaluate(model=model, test=pl.concat([earlier, test]), split="replay")
    assert lists_of(given)["asked_at"].equals(lists_of(report)["asked_at"])
    assert f"Left out {len(earlier)} events of" in caplog.text
    with pytest.raises(al.AlsoLikedError, match="from before the end of the training data"):
        al.evaluate(model=model, test=earlier, split="replay")


def test_by_default_fast_data_is_spared_the_methods_that_cannot_list_new_items(news):
    def tried(rows):
        entries = with_defaults([], al.read(rows), Replay(period="1d"), include_seen=False, seed=0)
        return {entry.algorithm.name for entry in entries}

    assert tried(news) == {"popular", "two-stage"}
    assert tried(shop()) >= {"popular", "buy-again", "two-stage", "item-knn", "ials"}


def test_naming_the_replay_that_is_the_default_changes_nothing():
    """`evaluate` names the split to what it fits, which must then be the model that `train` gives."""
    random = np.random.default_rng(0)
    columns = {
        "user": random.integers(1000, size=12_000),
        "item": random.integers(200, size=12_000),
        "event": random.choice(["view", "purchase"], 12_000, p=[0.8, 0.2]),
        "time": START + random.uniform(0, 50 * DAY, 12_000),
    }
    data = al.read(pl.DataFrame(columns))
    usual, named = choose_split(data), choose_split(data, "replay")
    assert (named.kind, named.period) == (usual.kind, usual.period)
