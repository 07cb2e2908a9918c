"""A history may hold cold items. Each scorer is shown as much of it as it can take. The shop is made up."""

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.model.public.model import PublicModel

WARM, COLD = "i1", "i38"


@pytest.fixture(scope="module")
def shop():
    random = np.random.default_rng(0)
    rows = [
        (user, f"i{item}", float(random.integers(1, 6)), 1.7e9 + random.integers(10**6))
        for user in range(120)
        for item in random.choice(15, 6, replace=False) * 2 + user % 2
    ]
    catalogue = [(f"i{item}", "ab"[item % 2] + "|" + "xyz"[item % 3]) for item in range(40)]
    return al.read(
        pl.DataFrame(rows, ["user", "item", "rating", "time"], orient="row"),
        items=pl.DataFrame(catalogue, ["item", "genre"], orient="row"),
    )


def scores(model, history):
    return {entry.item: entry.score for entry in model.recommend(history=history, n=5)}


@pytest.mark.parametrize("spec", ["item-knn", "als", "next-item", "item-knn+popular"])
def test_a_cold_item_changes_no_score_of_a_scorer_that_cannot_take_it(shop, spec):
    model = al.fit(shop, spec)
    assert scores(model, [WARM, COLD]) == scores(model, [WARM])


@pytest.mark.parametrize("spec", ["content", "item-knn@0.2+content@0.8", "content/als"])
def test_content_goes_by_a_cold_item_even_as_a_part_of_another_model(shop, spec):
    model = al.fit(shop, spec)
    for history in ([WARM, COLD], [COLD]):
        best = model.recommend(history=history, n=1, explain=True)[0]
        assert best.source == "model" and COLD in [reason.id for reason in best.reasons]
        assert sum(reason.contribution for reason in best.reasons) == pytest.approx(best.score, rel=1e-4)


def test_the_public_model_of_timed_data_takes_cold_items(shop):
    public = PublicModel(al.fit(shop, "item-knn"))
    assert len(scores(public, [WARM, COLD])) == 5
    assert scores(public, [WARM, COLD]) == scores(public, [WARM])


def test_a_blend_scores_a_batch_with_cold_items_as_it_does_single_histories(shop):
    model = al.fit(shop, "item-knn@0.2+content@0.8")
    histories = {"both": [WARM, COLD], "cold": [COLD], "warm": [WARM]}
    rows = [(user, item, 5.0) for user, items in histories.items() for item in items]
    lists = model.recommend_all(5, histories=pl.DataFrame(rows, ["user", "item", "rating"], orient="row"))
    for user, items in histories.items():
        expected = list(scores(model, dict.fromkeys(items, 5)).values())
        assert lists.filter(user=user)["score"].to_list() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("candidates", ["content;item-knn", "item-knn;content;als"])
def test_content_goes_by_a_cold_item_as_a_child_of_a_two_stage_model(shop, candidates):
    model = al.fit(shop, f"two-stage:candidates=[{candidates}]")
    assert scores(model, [WARM, COLD]) != scores(model, [WARM])
    entries = model.recommend(history=[WARM, COLD], n=30, explain=True)
    assert COLD in [reason.id for entry in entries for reason in entry.reasons]
    for entry in entries:
        assert sum(reason.contribution for reason in entry.reasons) == pytest.approx(entry.score, rel=1e-3)


def test_a_cold_item_changes_no_score_of_a_two_stage_model_without_content(shop):
    model = al.fit(shop, "two-stage")
    assert scores(model, [WARM, COLD]) == scores(model, [WARM])
