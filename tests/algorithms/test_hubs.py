"""A crawler, or an item that everybody has, must not make the work quadratic."""

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.algorithms.hubs import _hubs
from tests.reference.tables import tastes

PURCHASES = tastes().select("user", "item")


def work(neighbours):
    return neighbours.index.terms(neighbours.vectors).sum()


def scores(model):
    found = model.recommend_all(5, users=range(90), no_fallback=True)
    return found["score"].to_list()


@pytest.mark.parametrize("name", ["item-knn", "item-knn:similarity=jaccard,k=3", "rp3beta", "user-knn"])
def test_a_crawler_is_named_and_changes_no_list(name, caplog):
    crawled = pl.concat([PURCHASES, pl.DataFrame({"user": [999] * 6000, "item": range(6000)})])
    model = al.fit(crawled, name)
    assert "user 999 (6,000 items)" in caplog.text
    assert scores(model) == pytest.approx(scores(al.fit(PURCHASES, name)), rel=1e-5)
    assert work(model.engine.scorer.item_neighbours) < 20 * len(crawled)


def test_an_item_that_all_users_have_is_named_and_links_nobody(caplog):
    users = np.arange(6000)
    table = pl.DataFrame({"user": np.tile(users, 2), "item": np.append(users // 3, np.full(6000, -1))})
    model = al.fit(table, "user-knn")
    assert "item -1 (6,000 users)" in caplog.text
    assert {each.user for each in model.similar_users(0)} == {1, 2}
    assert work(model.engine.scorer.user_neighbours) < 20 * len(table)
    caplog.clear()
    exact = al.fit(table, "user-knn:textbook=true")
    assert [each.score for each in exact.similar_users(0, 3)] == pytest.approx([1, 1, 1 / 3])
    assert "leaves" not in caplog.text


def test_bestsellers_are_no_hubs_and_several_crawlers_are():
    bestsellers = (80_000 / (1 + np.arange(60_000) / 100) ** 1.6).astype(int) + 1
    assert bestsellers[0] ** 2 > 100 * bestsellers.sum()
    assert len(_hubs(bestsellers)) == 0
    assert len(_hubs(np.array([8_000] * 30 + [3]))) == 0  # shops that each stock thousands of items
    assert _hubs(np.array([50_000] * 10 + [30] * 20_000)).tolist() == list(range(10))
