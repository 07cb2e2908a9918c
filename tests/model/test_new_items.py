"""Items that only the catalogue has, under several kinds of algorithm."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from pytest import approx

import alsoliked as al
from alsoliked.model.file import saving
from tests.reference.launch import BRANDS, ITEMS, NEW, ORDERS, SOLD

OLD_ITEMS = ITEMS.filter(line="classic")
QUESTIONS = [{"user": 1}, {"history": [2, 6]}, {"history": [81]}, {"history": [3, 83]}, {"user": "nobody"}]


@cache
def fitted(spec):
    return al.fit(ORDERS, spec, items=ITEMS)


@pytest.fixture(params=["item-knn", "ials:factors=4", "content", "ease@0.5+content@0.5", "two-stage"])
def model(request):
    return fitted(request.param)


def items(records):
    return [record.item for record in records]


def test_a_default_list_holds_no_new_item(model):
    for question in QUESTIONS:
        assert set(items(model.recommend(**question, n=999))) <= set(SOLD)
    assert set(model.similar_all(999)["neighbor"]) <= set(SOLD)


def test_a_filter_that_asks_for_new_items_gets_them_ranked_for_the_user(model):
    for user in range(4):
        records = model.recommend(user, 99, where="line=new")
        assert records == model.recommend(user, 99, only=NEW)
        assert sorted(items(records)) == list(NEW)
        assert {item % 4 for item in items(records)[:4]} == {user % 4}
        assert {record.source for record in records} == {"new"}
    lists = model.recommend_all(4, only=NEW)
    assert lists.filter(user=3)["item", "score", "source"].rows() == [
        (record.item, record.score, "new") for record in records[:4]
    ]
    assert not model.recommend(0, where="line=new", min_ratings=1)


def test_scores_depend_on_neither_the_length_nor_the_filters(model):
    for question in QUESTIONS:
        whole = model.recommend(**question, n=999, only=ITEMS["item"])
        assert len(set(items(whole))) == len(whole) > 85
        assert (np.diff([record.score for record in whole]) <= 0).all()
        assert model.recommend(**question, n=7) == [r for r in whole if r.item in SOLD][:7]
        assert (
            model.recommend(**question, n=22, where="brand=Bolt")
            == [r for r in whole if r.item % 4 == 1][:22]
        )
        expected = [(record.item, record.score, record.source) for record in whole[::-3]]
        assert model.score(items=items(whole[::-3]), **question).rows() == expected


def test_the_fallback_scores_below_every_new_item_of_any_user(model):
    lists = model.recommend_all(999, users=[0, 1, "nobody"], only=ITEMS["item"])
    is_fallback = lists["popularity"].is_not_null()
    assert lists.filter(is_fallback)["score"].max() < lists.filter(~is_fallback)["score"].min()


@pytest.mark.parametrize("places", [1, 3])
def test_explore_gives_places_to_the_users_best_new_items(model, places):
    usual, best = model.recommend(1), model.recommend(1, places, only=NEW)
    records = model.recommend(1, explore=places)
    assert records == usual[:1] + best + usual[1 : 10 - places]
    assert model.recommend(1, 3, explore=places) == records[:3]
    assert model.recommend_all(explore=places).filter(user=1)["item"].to_list() == items(records)
    assert best[0].item not in items(model.recommend(1, explore=places, exclude=best[0].item))
    narrow = items(model.recommend(1, 99, explore=places, where="brand=Bolt"))
    assert sorted(narrow) == sorted(items(model.recommend(1, 99, where="brand=Bolt")))


def test_a_history_may_hold_a_new_item(model):
    records = model.recommend(history=["Bolt product 81"], n=5, explain=True)
    assert {item % 4 for item in items(records)} == {1}
    assert records[0].reasons[0].id == 81
    assert 81 not in items(model.recommend(history=[81], n=99, only=NEW))
    table = model.recommend_all(5, histories=pl.DataFrame({"user": ["a", "b"], "item": [81, 2]}))
    assert table.filter(user="a")["item"].to_list() == items(records)


def test_reasons_name_what_is_shared_and_add_up(model):
    for question in QUESTIONS:
        for record in model.recommend(**question, explore=3, explain=True):
            assert sum(reason.contribution for reason in record.reasons) == approx(record.score, abs=1e-4)
    explanation = model.explain(history=[5], item=81)
    assert explanation.source == "new"
    assert explanation.reasons[0].text == "similar title to Bolt product 5"


def test_a_new_item_has_neighbours_with_a_reason():
    model = al.fit(
        ORDERS, "ials:factors=4", items=ITEMS.select("item", "brand", title=pl.format("P{}", "item"))
    )
    neighbours = model.similar_items("P81", 5)
    assert [(each.item % 4, each.because) for each in neighbours] == [(1, "same brand as P81")] * 5
    assert model.similar_all(5).filter(item=81)["neighbor"].to_list() == items(neighbours)
    assert sorted(items(model.similar_items(1, only=NEW))) == [81, 85, 89, 93]


def test_a_rare_item_gets_its_neighbours_by_content():
    orders = pl.concat([ORDERS, pl.DataFrame({"user": [0], "item": [81]})])  # an Acme customer's present
    catalogue = ITEMS.filter((pl.col("line") == "classic") | (pl.col("item") == 81))
    neighbours = al.fit(orders, "ials:factors=4", items=catalogue).similar_items(81, 5)
    assert {(each.item % 4, each.source) for each in neighbours} == {(1, "content")}
    neighbours = al.fit(orders, "item-knn", items=catalogue).similar_items(81, 8)
    assert [each.source for each in neighbours] == ["model"] * 6 + ["content"] * 2


@pytest.mark.parametrize("spec", ["item-knn", "content", "ease@0.5+content@0.5"])
def test_an_update_adds_and_changes_items_and_no_other_score(spec, tmp_path):
    first = al.fit(ORDERS, spec, items=ITEMS.filter(pl.col("item") < 88))
    renamed = ITEMS.filter(item=82).with_columns(item=pl.lit(80, pl.Int64))
    first.update(items=pl.concat([ITEMS.filter(pl.col("item") >= 88), renamed])).save(tmp_path / "model")
    model = al.load(tmp_path / "model")
    assert model.recommend_all().equals(first.recommend_all())
    assert model.score(1, [81, 85]).equals(first.score(1, [81, 85]))
    assert set(items(model.recommend(2, 5, where="line=new"))) == {80, 82, 86, 90, 94}
    assert {item % 4 for item in items(model.similar_items(95, 5))} == {3}


def test_the_first_catalogue_may_come_with_an_update():
    model = al.fit(ORDERS, "item-knn").update(items=ITEMS)
    assert model.recommend(1, only=NEW) == fitted("item-knn").recommend(1, only=NEW)


def test_a_new_item_keeps_its_place_after_its_first_sale():
    before = fitted("item-knn")
    after = before.update(pl.DataFrame({"user": [500], "item": [89]}))
    was, now = (each.recommend(1, 99, where="line=new") for each in (before, after))
    assert {record.item: record.score for record in now} == {record.item: record.score for record in was}
    assert {record.item for record in now if record.source == "content"} == {89}
    assert {item % 4 for item in items(after.recommend(500, 5))} == {1}


def test_ratings_of_a_new_item_come_from_the_baseline():
    rated = ORDERS.with_columns(rating=1 + (pl.col("item") // 4) % 5)
    model = al.fit(rated, "als:factors=2", items=ITEMS)
    assert model.predict_many([(0, 81), (0, 1)])["item", "source"].rows() == [(81, "baseline"), (1, "model")]
    assert model.predict(0, "Bolt product 81") == model.predict(0, 10**6)
    liked, disliked = (model.score(history={0: 5, 1: stars}, items=[81])["score"][0] for stars in (5, 1))
    assert liked > disliked
    reasons = {reason.id: reason for reason in model.explain(history={0: 5, 1: 1}, item=84)}
    assert reasons[1].contribution > 0 and reasons[1].text == "nothing like Bolt product 1"


def test_text_ids_in_the_catalogue_leave_the_type_of_a_default_list_alone():
    voucher = pl.DataFrame({"item": ["GIFT"], "brand": [BRANDS[1]]})
    model = al.fit(ORDERS, "item-knn", items=pl.concat([ITEMS.cast(pl.String), voucher], how="diagonal"))
    assert model.recommend_all()["item"].dtype == pl.Int64
    assert set(model.recommend_all(only=["GIFT", 81])["item"]) == {"GIFT", "81"}


def test_a_title_means_the_item_that_people_have_had():
    twin = ITEMS.filter(item=5).with_columns(item=pl.lit(500, pl.Int64))
    model = al.fit(ORDERS, "item-knn", items=pl.concat([OLD_ITEMS, twin]))
    assert model.explain(1, "Bolt product 5").item == 5


def test_only_a_model_that_needs_the_content_model_stores_it(tmp_path):
    al.fit(ORDERS, "item-knn", items=OLD_ITEMS).save(tmp_path / "model")
    assert al.load(tmp_path / "model").contents.content is None
    model = fitted("item-knn")
    saving.save(
        tmp_path / "without", replace(model.contents, content=None), model.engine.stats
    )  # as in format 1
    assert al.load(tmp_path / "without").recommend(1, only=NEW) == model.recommend(1, only=NEW)


def test_a_saved_model_answers_without_scikit_learn(tmp_path):
    model = fitted("item-knn")
    model.save(tmp_path / "model")
    program = (
        "import sys, alsoliked as al; model = al.load(sys.argv[1]); model.similar_items(81); "
        "print([r.score for r in model.recommend(1, explore=2, explain=True)], 'sklearn' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "model"], text=True)
    assert printed.strip() == f"{[each.score for each in model.recommend(1, explore=2)]} False"
