"""next-item, sparse-ease and spectral against their formulas, worked out densely."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import alsoliked as al
from alsoliked.algorithms.methods import next_item, sparse_ease
from tests.reference.sequences import chains
from tests.reference.tables import tastes


def dense_weights(model):
    return model.engine.scorer.weights.to_dense()


def plain_weights(data, window, reverse, hop, popularity):
    events, size = data.events, data.n_items
    counts = np.zeros((size, size))
    for user in range(data.n_users):
        own = events.part(user, user + 1)
        for a, b in permutations(range(len(own)), 2):
            distance = own.steps[b] - own.steps[a]
            if 0 < distance <= window and own.items[a] != own.items[b]:
                baskets = np.sum(own.steps == own.steps[a]) * np.sum(own.steps == own.steps[b])
                counts[own.items[a], own.items[b]] += 1 / distance / np.sqrt(baskets)
    users = data.item_counts
    direct = ((1 - reverse) * counts + reverse * counts.T) / np.sqrt(np.outer(users + 3, users + 3))
    direct *= (users + 1) ** popularity
    weights = direct + hop * (direct / np.maximum(direct.sum(axis=1, keepdims=True), 1e-30)) @ direct
    return weights * (1 - np.eye(size))


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 7), st.integers(1, 6)), min_size=1, max_size=40),
    st.integers(1, 4),
    st.sampled_from([0, 0.33, 1]),
    st.sampled_from([0, 0.7]),
)
def test_next_item_follows_its_formula_with_repeats_and_baskets(rows, window, reverse, hop):
    frame = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
    data = al.read(frame.with_columns(pl.col("time") + 1_600_000_000))
    model = al.fit(data, al.NextItem(window=window, reverse=reverse, hop=hop))
    assert dense_weights(model) == pytest.approx(plain_weights(data, window, reverse, hop, 0.25), rel=1e-4)


def test_counting_in_rounds_changes_nothing(monkeypatch):
    data = al.read(chains(), ordered=True)
    whole = dense_weights(al.fit(data, "next-item:k=10"))
    monkeypatch.setattr(next_item, "_COUNTS_AT_ONCE", 200)
    assert np.array_equal(dense_weights(al.fit(data, "next-item:k=10")), whole)


def test_the_latest_item_decides_and_the_reason_says_so():
    model = al.fit(chains(), "next-item", ordered=True)
    forwards, backwards = (model.recommend(history=h, explain=True)[0] for h in ([10, 40], [40, 10]))
    assert (forwards.item, backwards.item) == (41, 11)
    assert forwards.reasons[0].phrase == "often follows 40"


def test_a_history_is_scored_with_weights_that_fall_with_each_step():
    model = al.fit(chains(), "next-item:memory=2", ordered=True)
    weights, at = dense_weights(model), model.data.items.position
    expected = np.exp(-1) * weights[at(5)] + np.exp(-0.5) * weights[at(20)] + weights[at(5)]
    for record in model.recommend(history=[5, 20, 5]):
        assert record.score == pytest.approx(expected[at(record.item)], rel=1e-5)


def test_it_says_what_it_needs_where_there_is_no_order():
    with pytest.raises(al.AlsoLikedError, match=r"next-item needs the order.*ordered="):
        al.fit(chains(), "next-item")


def test_sparse_ease_converges_on_the_ridge_regression_among_the_neighbours(monkeypatch):
    monkeypatch.setattr(sparse_ease, "_SWEEPS", 200)
    data = al.read(tastes().select("user", "item"))
    table = al.Histories.of(data).table.to_dense().astype(float)
    user_degrees, item_scales = table.sum(axis=1) + 1, (table.sum(axis=0) + 1) ** -0.4
    scaled = table * ((user_degrees / user_degrees.mean()) ** -0.15)[:, None] * item_scales
    found = dense_weights(al.fit(data, "sparse-ease:k=8"))
    near = dense_weights(al.fit(data, "rp3beta:alpha=0.5,beta=0.3,k=8")) > 0
    for item in range(data.n_items):
        others = scaled[:, near[item]]
        ridge = np.linalg.solve(others.T @ others + 4 * np.eye(8), others.T @ scaled[:, item])
        assert found[near[item], item] == pytest.approx(
            ridge * item_scales[near[item]] / item_scales[item], abs=1e-5
        )
        assert not found[~near[item], item].any()


def test_spectral_projects_a_history_on_the_leading_directions_of_the_normalised_graph():
    data = al.read(tastes(300).filter(pl.col("rating") > 3).select("user", "item"))
    table = al.Histories.of(data).table.to_dense().astype(float)
    roots = np.sqrt(table.sum(axis=0) + 1)
    directions = np.linalg.svd(table / roots / np.sqrt(table.sum(axis=1, keepdims=True) + 1))[2][:3]
    scorer = al.fit(data, "spectral:factors=3").engine.scorer
    expected = (table / roots) @ directions.T @ directions * roots
    assert scorer.scores(al.Histories.of(data)) == pytest.approx(expected, abs=1e-3)
