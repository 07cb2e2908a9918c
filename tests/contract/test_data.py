"""Ids, scales, repeats, predictions and data at the edges."""

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from tests.reference.tables import catalogue, fit, rows, tastes


def test_an_id_is_one_id_however_it_is_spelt(model):
    assert (
        model.recommend(19) == model.recommend("19") == model.recommend(19.0) == model.recommend(np.int32(19))
    )
    assert model.similar_items(7) == model.similar_items("7.0") == model.similar_items("made-up film 7")
    assert type(model.recommend(19)[0].item) is int


@pytest.mark.parametrize(
    "ids", [["007", "7", "NA", "null", str(2**53), str(2**53 + 1)], [2**53, 2**53 + 1, 7]]
)
def test_ids_come_back_as_they_were_given(spec, ids, tmp_path):
    fit(rows(*((each, each, 5) for each in ids), scale=(1, 5)), spec, include_seen=False).save(
        tmp_path / "model"
    )
    model = al.load(tmp_path / "model")
    for each in ids:
        assert {record.item for record in model.recommend(each)} == set(ids) - {each}
    assert set(model.recommend_all()["user"]) == set(ids)


@pytest.mark.parametrize("scale", [(-10, 10), (0, 1), (0, 100)])
def test_any_scale_works_and_zero_is_a_rating(spec, scale):
    table = tastes().with_columns(rating=scale[0] + (pl.col("rating") - 1) / 4 * (scale[1] - scale[0]))
    model, zeros = fit(table, spec, scale=scale, include_seen=False), table.filter(rating=0)
    lists = model.recommend_all(99)
    assert len(zeros) and lists.join(zeros, on=["user", "item"]).is_empty()
    assert lists["score"].is_finite().all()
    if model.algorithm.predicts_ratings:
        predicted = model.predict_many(table)["prediction"]
        assert predicted.is_between(*scale).all()
        assert np.corrcoef(predicted, table["rating"])[0, 1] > 0.15


def test_the_latest_rating_of_a_pair_is_the_one_fitted(spec, model):
    table = tastes()
    earlier = table.head(200).with_columns(rating=6 - pl.col("rating"), time=pl.col("time") - 1)
    assert (
        al.fit(pl.concat([table, earlier]), spec, items=catalogue(), include_seen=False)
        .recommend_all()
        .equals(model.recommend_all())
    )


def test_seen_but_not_rated_is_seen_and_no_rating(spec):
    table = tastes().with_columns(rating=pl.when(pl.col("time") % 3 == 0).then(0).otherwise("rating"))
    model = fit(table, spec, unrated=0, include_seen=False)
    lists = model.recommend_all(99)
    assert lists.join(table, on=["user", "item"]).is_empty()
    assert lists["score"].is_finite().all()
    if model.algorithm.predicts_ratings:
        rated = table.filter(pl.col("rating") > 0)
        assert abs(model.predict_many(rated)["prediction"].mean() - rated["rating"].mean()) < 0.25


def test_implicit_feedback_gives_lists_or_a_refusal(spec):
    plays = tastes().filter(pl.col("rating") > 2).rename({"rating": "plays"})
    if any(needs in spec for needs in ("bias", "bayes-mf", "prediction", "/als")) or spec == "als":
        with pytest.raises(al.AlsoLikedError, match="needs ratings"):
            fit(plays, spec, feedback="implicit")
        return
    model = fit(plays, spec, feedback="implicit")
    assert len(model.recommend(0)) == len(model.recommend(history=[1, 4])) == 10
    with pytest.raises(al.AlsoLikedError, match="implicit feedback"):
        model.predict(0, 1)


def test_predictions_fall_back_to_the_baseline_or_are_refused(model):
    if not model.algorithm.predicts_ratings:
        with pytest.raises(al.AlsoLikedError, match=r"cannot predict ratings.*item-knn.*als, bayes-mf"):
            model.predict(0, 1)
        return
    pairs = [(5, 999), (5, 2), (999, 2), (999, 999), (0, 3), (5, 2)]
    table, bias = model.predict_many(pairs), al.fit(tastes(), "bias")
    assert table.select("user", "item").rows() == pairs
    assert table["source"].to_list() == ["baseline", "model", "baseline", "baseline", "model", "model"]
    assert table["prediction"].to_list() == [model.predict(*pair) for pair in pairs]
    assert model.predict(5, 999) == bias.predict(5, 999) != bias.predict(6, 999)
    assert model.predict(999, 999) == pytest.approx(tastes()["rating"].mean())
    assert model.predict(item="Made-up Film 2", history={5: 5, 8: 5}) > model.predict(
        item=2, history={5: 1, 8: 1}
    )


EDGES = {
    "one row": [(1, 1, 4)],
    "one user": [(1, item, 1 + item % 5) for item in range(6)],
    "one item": [(user, 1, 1 + user % 5) for user in range(6)],
    "identity": [(each, each, 5) for each in range(10)],
    "all equal": [(user, item, 3) for user in range(6) for item in range(user + 1)],
    "all dislikes": [(user, item, 1) for user in range(6) for item in range(user + 1)],
}
STRAINED = {
    "als": "als:factors=15,iterations=100,tolerance=0,regularization=0,constant_penalty=0",
    "ials": "ials:factors=15,iterations=100,regularization=0",
    "svd": "svd:factors=15",
    "ease": "ease:regularization=0.001",
}


@pytest.mark.parametrize("edge", EDGES)
def test_data_at_the_edges_gives_finite_results(spec, edge):
    for settings in {spec, STRAINED.get(spec, spec)}:
        with np.errstate(divide="raise", invalid="raise"):
            model = fit(rows(*EDGES[edge], scale=(1, 5)), settings)
            found = [record.score for record in (*model.similar_items(1), *model.similar_users(1))]
            found += [*model.recommend_all(include_seen=True)["score"], model.explain(1, 1).score]
            found += [record.score for record in model.recommend(history=[1], include_seen=True)]
            found += [model.predict(1, 1)] if model.algorithm.predicts_ratings else []
        assert found and np.isfinite(found).all()
        assert all(np.isfinite(array).all() for array in model.contents.state.values())
