"""Lists for somebody with attributes and no history, in a made-up shop where each country has its brand."""

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from tests.reference.launch import ITEMS, ORDERS

COUNTRIES = ["France", "Japan", "Peru", "Kenya"]
USERS = pl.DataFrame({"user": user, "country": COUNTRIES[user % 4]} for user in range(204))


def fit(users=USERS, orders=ORDERS):
    return al.fit(orders, "item-knn", users=users, items=ITEMS)


def items(records):
    return [record.item for record in records]


def test_a_newcomer_gets_what_their_segment_likes(caplog):
    model = fit()
    records = model.recommend(201, explain=True)
    assert {(record.item % 4, record.source) for record in records} == {(1, "segment")}
    assert [sum(reason.contribution for reason in r.reasons) for r in records] == [r.score for r in records]
    assert "unknown" not in caplog.text
    for segment in ("COUNTRY = japan", {"country": "Japan"}):
        assert model.recommend(segment=segment, explain=True) == records
    lists = model.recommend_all(users=[0, 201, "nobody"])
    assert lists.filter(user="201")["item"].to_list() == items(records)
    assert lists["source"].unique(maintain_order=True).to_list() == ["model", "segment", "popular"]
    assert records[0].score < lists.filter(source="model")["score"].min()


def test_filters_and_histories_come_first():
    model = fit()
    whole = model.recommend(201, 999)
    assert len(whole) == 80
    assert model.recommend(201, 5, exclude=items(whole)[:2]) == whole[2:7]
    assert model.recommend(201, history=[2]) == model.recommend(history=[2])
    assert model.recommend(2, segment="country=Japan") == model.recommend(2)


def test_an_attribute_that_says_nothing_leaves_the_popular_list():
    random = np.random.default_rng(0)
    weights = 1 / np.arange(1, 81)
    orders = pl.DataFrame(
        {"user": np.arange(8000) % 800, "item": random.choice(80, 8000, p=weights / weights.sum())}
    )
    model = fit(pl.DataFrame({"user": range(800), "star_sign": [f"s{n % 12}" for n in range(800)]}), orders)
    assert items(model.recommend(segment="star_sign=s3")) == items(model.recommend("nobody"))


def test_a_tiny_segment_is_left_out_with_a_notice(caplog):
    model = fit(
        USERS.with_columns(country=pl.when(pl.col("user") < 4).then(pl.lit("Fiji")).otherwise("country"))
    )
    assert model.recommend(segment="country=Fiji") == model.recommend("nobody")
    assert "country='Fiji' is left out: fewer than 5 users" in caplog.text
    model.recommend(segment="country=Fijii")
    assert "Did you mean" not in caplog.text  # that would give away a rare value
    model.recommend(segment=f"country={USERS['country'][-1]}x")
    assert f"Did you mean {USERS['country'][-1].casefold()!r}?" in caplog.text


def test_a_list_does_not_show_whether_one_member_has_an_item():
    """A Japanese and a French customer each buy one of two items that are otherwise sold alike."""
    elsewhere = [(user, item) for user in (2, 6, 10) for item in (500, 501)]
    extra = pl.DataFrame([*elsewhere, (1, 500), (0, 501)], ["user", "item"], orient="row")
    scores = {r.item: r.score for r in fit(orders=pl.concat([ORDERS, extra])).recommend(201, 999)}
    assert scores[500] == scores[501]


def test_a_number_is_compared_by_range():
    ages = pl.DataFrame({"user": user, "age": 20 + 15 * (user % 4) + user % 7} for user in range(200))
    assert {item % 4 for item in items(fit(ages).recommend(segment={"age": 80}))} == {3}


def test_a_forgotten_newcomer_is_a_stranger():
    assert fit().forget([201]).recommend(201)[0].source == "popular"


@pytest.mark.parametrize(
    ("segment", "message"),
    [("land=Peru", "country"), ("Peru", "COLUMN=VALUE"), (["country=Peru", "country=Japan"], "two values")],
)
def test_a_mistaken_segment_is_refused(segment, message):
    with pytest.raises(al.AlsoLikedError, match=message):
        fit().recommend(segment=segment)


def test_segments_need_attributes():
    with pytest.raises(al.AlsoLikedError, match="users="):
        al.fit(ORDERS, "popular").recommend(segment="country=Peru")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_ask_about_newcomers_and_new_items(in_a_fork):
    users = USERS.with_columns(age=20 + pl.col("user") % 40)
    model = fit(users)
    assert in_a_fork(lambda: items(model.recommend(201, explore=2))) == items(
        fit(users).recommend(201, explore=2)
    )


@pytest.mark.parametrize(
    ("spell", "low", "high"),
    [
        (lambda n: f"{n * 1000 + 500:,}", "900", "45,000"),
        (lambda n: ["no", "0", "true", "yes"][n // 13], "false", "1"),
    ],
    ids=["thousands", "booleans"],
)
def test_a_segment_goes_by_what_its_value_means(spell, low, high):
    rows = [(user, "tea" if user < 26 else "gin") for user in range(52)]
    users = {"user": list(range(52)), "income": [spell(user) for user in range(52)]}
    model = al.fit(rows, "popular", users=users)
    best = [model.recommend(segment={"income": value})[0] for value in (low, high)]
    assert [(each.item, each.source) for each in best] == [("tea", "segment"), ("gin", "segment")]
