"""Each algorithm against its formula, worked out densely."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pytest import approx

import alsoliked as al
from alsoliked.data.histories import Histories
from tests.reference import least_squares
from tests.reference import neighbourhood as reference
from tests.reference.tables import DAY, by_position, dense_tables, frame, ratings, rows, tastes

counts = dense_tables(levels=["stars"])


def implicit(dense):
    data = al.read(frame(dense), feedback="implicit")
    return data, np.nan_to_num(by_position(data))


def scores(data, algorithm):
    return al.fit(data, algorithm).engine.scorer.scores(Histories.of(data))


def predictions(data, algorithm):
    users, items = np.indices((data.n_users, data.n_items)).reshape(2, -1)
    found = al.fit(data, algorithm).engine.ratings(Histories.of(data), users, items)
    return found["prediction"].to_numpy().reshape(data.n_users, -1)


def distinct(dense):
    """Values that make ties between similarities unlikely, so that rounding cannot change a neighbour."""
    return (dense - np.random.default_rng(0).uniform(0, 0.4, dense.shape)).astype(np.float32).astype(float)


@given(counts, st.sampled_from([2, 5, "all"]))
def test_knn_sums(dense, k):
    data = ratings(distinct(np.pad(dense, (0, 2), constant_values=3)))
    values, most = by_position(data), None if k == "all" else k
    added = np.nan_to_num(np.where(values <= 2, -0.5, values))
    given = {"similarity": "cosine", "k": k, "shrink": 3, "dislike_at": 2, "dislike_weight": 0.5}
    items = reference.pruned(reference.similarities(values.T, "cosine", 1, 3, True).astype("f4"), most)
    users = reference.pruned(reference.similarities(values, "cosine", 1, 3, True).astype("f4"), most)
    assert_allclose(scores(data, al.ItemKNN(**given)), added @ items, atol=1e-4)
    assert_allclose(scores(data, al.UserKNN(**given)), users @ added, atol=1e-4)


@pytest.mark.parametrize("kind", [al.ItemKNN, al.UserKNN])
@pytest.mark.parametrize("predictor", ["mean", "centered", "baseline"])
@settings(max_examples=15)
@given(counts)
def test_knn_predictors(kind, predictor, dense):
    data = ratings(distinct(dense))
    flip = np.transpose if kind is al.ItemKNN else np.asarray
    vectors, baseline = flip(by_position(data)), flip(reference.baseline(by_position(data)))
    means = np.nanmean(vectors, axis=1, keepdims=True) + np.zeros_like(baseline)
    centre = {"mean": 0 * means, "centered": means, "baseline": baseline}[predictor]
    table = reference.similarities(vectors, "euclidean", shrink=2)
    voted = centre + [[reference.vote(row, column, 3) for column in (vectors - centre).T] for row in table]
    expected = np.clip(np.where(np.isnan(voted), baseline, voted), *data.scale)
    found = predictions(data, kind(similarity="euclidean", k=3, shrink=2, predictor=predictor))
    assert_allclose(flip(found), expected, atol=1e-4)


@given(dense_tables())
def test_bias(dense):
    data = ratings(dense)
    expected = reference.baseline(by_position(data), 2, 7, 4)
    found = predictions(data, al.Bias(user_damping=2, item_damping=7, iterations=4))
    assert_allclose(found, np.clip(expected, *data.scale), atol=1e-5)


@given(counts, st.sampled_from([2.0, 300.0]))
def test_ease_is_the_closed_form(dense, penalty):
    data, table = implicit(dense)
    inverse = np.linalg.inv(table.T @ table + penalty * np.eye(data.n_items))
    weights = np.eye(data.n_items) - inverse / np.diag(inverse)
    assert_allclose(
        scores(data, al.EASE(regularization=penalty, weighting="raw")), table @ weights, atol=2e-3
    )


def test_ease_keeps_to_its_budget_and_says_so(caplog):
    data = al.read(tastes(40, 900))
    model = al.fit(data, "ease:memory_mb=1")
    assert model.contents.state["weights"].nbytes == 2**20
    assert f"the 512 most popular of {data.n_items} items" in caplog.text
    assert len(model.recommend(0, 900)) == data.n_items - data.indptr[1]


@given(counts, st.sampled_from([0.5, 1.0]), st.sampled_from([0, 0.6]), st.sampled_from([3, 1000]))
def test_rp3beta_is_three_steps(dense, alpha, beta, k):
    data, table = implicit(distinct(dense))
    to_users, to_items = (table / table.sum(axis=0)).T, table / table.sum(axis=1, keepdims=True)
    weights = to_users**alpha @ to_items**alpha / table.sum(axis=0) ** beta
    np.fill_diagonal(weights, 0)
    found = scores(data, al.RP3Beta(alpha=alpha, beta=beta, k=k, weighting="raw"))
    assert_allclose(found, table @ reference.pruned(weights, k), rtol=1e-4, atol=1e-6)


@settings(max_examples=15)
@given(counts, st.sampled_from([0.15, 0.8]), st.sampled_from([0, 0.5]))
def test_personal_rank_is_networkx_pagerank(dense, restart, discount):
    data, table = implicit(dense)
    graph = nx.Graph()
    graph.add_weighted_edges_from((("u", u), ("i", i), table[u, i]) for u, i in np.argwhere(table))
    ranks = nx.pagerank(graph, 1 - restart, {("u", 1): 1}, max_iter=1000, tol=1e-12)
    expected = np.array([ranks["i", item] for item in range(data.n_items)]) / table.sum(axis=0) ** discount
    found = scores(data, al.PersonalRank(restart=restart, discount=discount, weighting="raw"))[1]
    assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def truncated(table, rank):
    left, values, right = np.linalg.svd(table, full_matrices=False)
    return left[:, :rank] * values[:rank] @ right[:rank]


@pytest.mark.parametrize("shape", [(12, 9), (150, 60), (60, 150)])
def test_svd_is_the_dense_one(shape):
    data = al.read(tastes(*shape))
    values, algorithm = by_position(data), al.SVD(factors=4, weighting="raw")
    assert_allclose(scores(data, algorithm), truncated(np.nan_to_num(values), 4), atol=1e-3)
    baseline = reference.baseline(values)
    expected = np.clip(baseline + truncated(np.nan_to_num(values - baseline), 4), 1, 5)
    assert_allclose(predictions(data, algorithm), expected, atol=1e-3)


@pytest.mark.parametrize("cg_steps", [0, 1])
def test_plain_als_wr_ends_on_an_exact_half_step_and_reports_its_loss(cg_steps):
    data, plain = al.read(tastes()), "biases=false,constant_penalty=0,regularization=0.1"
    model = al.fit(data, f"als:factors=5,{plain},iterations=3,cg_steps={cg_steps}")
    values, (users, items) = (
        by_position(data),
        (model.contents.state[side][:, :5] for side in ("users", "items")),
    )
    per_user, per_item = (0.1 * (~np.isnan(values)).sum(axis=axis) for axis in (1, 0))
    assert_allclose(users, least_squares.explicit(values, items, 0, per_user), atol=1e-4)
    loss = (
        np.nansum((values - users @ items.T) ** 2)
        + per_user @ np.sum(users**2, 1)
        + per_item @ np.sum(items**2, 1)
    )
    assert model.losses[-1] == approx(loss / len(data), rel=1e-4)
    assert_allclose(scores(data, model.algorithm), users @ items.T, atol=1e-5)


@given(dense_tables(), st.booleans(), st.integers(0, 3))
def test_the_als_loss_never_rises(dense, biases, cg_steps):
    losses = al.fit(
        ratings(dense), al.ALS(factors=4, constant_penalty=0.5, tolerance=0, biases=biases, cg_steps=cg_steps)
    ).losses
    assert len(losses) == 15
    assert np.diff(losses).max() <= 1e-4 * max(losses[0], 1)


def test_als_with_many_factors_predicts_as_exact_half_steps_would():
    data = al.read(tastes())
    quick, exact = (predictions(data, al.ALS(factors=64, cg_steps=steps)) for steps in ("auto", 0))
    assert 0 < np.abs(quick - exact).mean() < 0.01


def test_als_stops_when_the_loss_settles_or_is_small():
    data = al.read(tastes())
    losses = al.fit(data, "als:iterations=200,tolerance=0.001").losses
    assert -np.diff(losses)[-1] < 0.001 <= -np.diff(losses)[:-1].max()
    assert len(al.fit(data, "als:tolerance=100").losses) == 1


def test_als_is_the_same_on_any_scale():
    table = tastes()
    stars = predictions(al.read(table), al.ALS())
    percent = predictions(al.read(table.with_columns(table["rating"] * 20), scale=(20, 100)), al.ALS())
    assert_allclose(percent, 20 * stars, atol=0.01)


@pytest.mark.parametrize("cg_steps", [0, 1, 3])
def test_the_ials_loss_never_rises(cg_steps):
    data, losses = al.read(tastes()), []
    for sweeps in range(1, 7):
        state = al.fit(
            data, al.ImplicitALS(factors=6, alpha=4, regularization=2, iterations=sweeps, cg_steps=cg_steps)
        ).contents.state
        losses.append(
            least_squares.implicit_loss(4 * (by_position(data) - 2) / 2, state["users"], state["items"], 2)
        )
    assert (np.diff(losses) < 0).all()


def test_bayes_mf_beats_the_baseline_from_a_file_near_the_size_of_als(tmp_path):
    table = tastes(200)
    test, train = table.gather_every(5), table.filter(np.arange(len(table)) % 5 > 0)
    errors, sizes = {}, {}
    for name in ("bias", "als", "bayes-mf"):
        model = al.fit(train, name)
        errors[name] = ((model.predict_many(test)["prediction"] - test["rating"]) ** 2).mean() ** 0.5
        model.save(tmp_path / name)
        sizes[name] = (tmp_path / name).stat().st_size
    assert errors["bayes-mf"] < 0.6 * errors["bias"]
    assert sizes["bayes-mf"] < 2 * sizes["als"]


def listed(model, user, **filters):
    return [
        (record.item, record.score if record.source == "model" else record.popularity)
        for record in model.recommend(user, **filters)
    ]


def test_popular_counts_likes_and_lets_them_age():
    data = rows(
        (1, "old", 5, 0),
        (2, "old", 4, 0),
        (1, "new", 5, 20 * DAY),
        (2, "bad", 1, 0),
        (3, "bad", 3, 0),
        scale=(1, 5),
        date_format="seconds",
    )
    assert listed(al.fit(data, "popular"), 3) == [("old", 2), ("new", 1)]
    aged = al.fit(data, "popular:half_life=10d")
    assert listed(aged, 3) == [("new", 1), ("old", 0.5)]
    assert listed(al.fit(data, "ease:half_life=10d"), "nobody") == [("new", 1), ("old", 0.5), ("bad", 0)]


def test_buy_again_counts_purchases_or_takes_a_play_count():
    bought = rows((1, "milk", 1), (1, "milk", 1), (1, "nails", 500), (2, "tea", 1), feedback="implicit")
    assert listed(al.fit(bought, "buy-again"), 1, include_seen=True) == [
        ("milk", 2),
        ("nails", 1),
        ("tea", 1),
    ]
    played = rows((1, "a", 3), (1, "b", 500), feedback="implicit")
    assert listed(al.fit(played, "buy-again"), 1, include_seen=True) == [("b", 500), ("a", 3)]


@pytest.mark.parametrize(
    ("weighting", "of"), [("binary", np.sign), ("log", lambda v: np.log2(1 + v)), ("raw", abs)]
)
def test_weighting_and_age_enter_the_fit_and_the_history(weighting, of):
    table = tastes().rename({"rating": "plays"})
    ages = 0.5 ** ((table["time"].max() - table["time"]) / (60 * DAY))
    weighed = table.with_columns(plays=of(table["plays"].to_numpy()) * ages)
    expected = scores(al.read(weighed, feedback="implicit"), "ease:regularization=5,weighting=raw")
    found = scores(
        al.read(table, feedback="implicit"), f"ease:regularization=5,weighting={weighting},half_life=60d"
    )
    assert_allclose(found, expected, atol=1e-4)


def test_counts_are_never_raw_by_default():
    data = al.read(tastes().rename({"rating": "plays"}), feedback="implicit")
    for name in ("item-knn", "user-knn", "ease", "rp3beta", "personal-rank", "ials", "svd"):
        assert al.fit(data, name).algorithm.weighting == "binary"


def test_a_blend_adds_its_parts_at_unit_length():
    data = al.read(tastes())
    parts = [scores(data, name) for name in ("ease", "ials")]
    ease, ials = (part / np.linalg.norm(part, axis=1, keepdims=True) for part in parts)
    assert_allclose(scores(data, "ease@0.7+ials@0.3"), 0.7 * ease + 0.3 * ials, atol=1e-6)
    assert_allclose(predictions(data, "ease/als"), predictions(data, "als"))
