import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from alsoliked.algorithms.shared.neighbour_index import Comparison, Neighbours
from alsoliked.algorithms.shared.weighting import Weighting
from alsoliked.kernels.similarity.neighbours import mutual_nearest, nearest, votes
from alsoliked.kernels.similarity.rows import Grid, SimilarityIndex, Vectors
from alsoliked.kernels.similarity.selection import best_of
from alsoliked.kernels.similarity.strips import Strips
from tests.reference import neighbourhood as reference
from tests.reference.tables import LEVELS, by_position, dense_tables, ratings, sparse

KINDS = ["cosine", "adjusted-cosine", "jaccard", "pearson", "spearman", "euclidean"]


def compared(dense, kind, of_users=False, **settings):
    data = ratings(dense)
    neighbours = Neighbours(
        data, Comparison(kind, Weighting("raw", data.scale), **settings), of_users=of_users
    )
    return neighbours, by_position(data) if of_users else by_position(data).T


def as_dense(table):
    dense = np.full((table.n_rows, table.n_cols), np.nan)
    dense[table.spread(np.arange(table.n_rows)), table.indices] = table.values
    return dense


def walked(index, queries, k):
    """`nearest` by the sparse walk alone."""
    return nearest(SimilarityIndex(index.by_dimension, index.sizes, index.measure), queries, k)


def all_of(neighbours):
    return as_dense(nearest(neighbours.index, neighbours.vectors, None))


@pytest.mark.parametrize("kind", KINDS)
@given(dense_tables(), st.booleans(), st.integers(1, 4), st.sampled_from([0, 2.5]), st.booleans())
def test_agrees_with_pandas_and_scikit_learn(kind, dense, of_users, min_overlap, shrink, positive_only):
    settings = {"min_overlap": min_overlap, "shrink": shrink, "positive_only": positive_only}
    neighbours, vectors = compared(dense, kind, of_users, **settings)
    assert_allclose(all_of(neighbours), reference.similarities(vectors, kind, **settings), atol=1e-5)


@pytest.mark.parametrize("kind", [*KINDS, "pearson-baseline"])
@given(dense_tables(30, 300), st.sampled_from([1, 3, 20, 400]), st.booleans())
def test_pruning_early_and_measuring_each_pair_once_lose_nothing(monkeypatch, kind, dense, k, positive_only):
    monkeypatch.setattr("alsoliked.kernels.similarity.neighbours._TERMS_PER_NEIGHBOUR", 0)
    neighbours, _ = compared(dense, kind, positive_only=positive_only)
    expected = [reference.best(row, k) for row in all_of(neighbours)]
    for find in (nearest, mutual_nearest):
        found = find(neighbours.index, neighbours.vectors, k)
        assert [found.row(row)[0].tolist() for row in range(found.n_rows)] == expected


@pytest.mark.parametrize("kind", ["cosine", "adjusted-cosine", "jaccard", "pearson", "euclidean"])
@given(dense_tables(30, 200), st.sampled_from([64, 128, 1000]), st.sampled_from([2, 30]), st.booleans())
def test_the_dense_head_changes_no_bit(monkeypatch, kind, dense, head, k, positive_only):
    monkeypatch.setattr(Strips, "head_size", lambda strips, terms: min(head, len(terms)) * strips._serves)
    monkeypatch.setattr("alsoliked.kernels.similarity.strips._ROWS", 24)
    monkeypatch.setattr("alsoliked.kernels.similarity.neighbours._TERMS_PER_NEIGHBOUR", 0)
    neighbours, _ = compared(dense, kind, shrink=2, min_overlap=1 + (k > 2), positive_only=positive_only)
    found, expected = (find(neighbours.index, neighbours.vectors, k) for find in (mutual_nearest, walked))
    assert_array_equal(as_dense(found), as_dense(expected))


@pytest.mark.parametrize("kind", ["cosine", "jaccard", "pearson", "euclidean"])
@given(dense_tables(30, 200), st.sampled_from([1, 0.25, 0.3]), st.sampled_from([2, 30, 500]))
def test_strips_of_any_queries_change_no_bit(monkeypatch, kind, dense, factor, k):
    monkeypatch.setattr(Strips, "are_quicker", lambda strips, _: strips._serves)
    neighbours, _ = compared(dense, kind, shrink=2, positive_only=k == 2)
    table, sizes, own = neighbours.vectors.take(
        np.random.default_rng(k).integers(0, neighbours.index.size, 70)
    )
    own[::2] = -1
    queries = Vectors(table.with_values(table.values * factor), sizes, own)
    for found, expected in zip(
        *(find(neighbours.index, queries, k) for find in (nearest, walked)), strict=True
    ):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("kind", ["cosine", "pearson"])
@pytest.mark.parametrize("largest", [1, 63 / 16, 63, 64])
def test_long_sums_of_bytes_do_not_overflow(monkeypatch, kind, largest):
    monkeypatch.setattr(Strips, "head_size", lambda strips, terms: len(terms) * strips._serves)
    random = np.random.default_rng(0)
    dense = random.choice([-largest, largest, 0, np.nan], (1500, 1), p=[0.3, 0.6, 0.05, 0.05]).repeat(
        70, axis=1
    )
    dense[random.random(dense.shape) < 0.1] = largest
    neighbours, _ = compared(dense, kind, shrink=2)
    found, expected = (find(neighbours.index, neighbours.vectors, 5) for find in (mutual_nearest, walked))
    assert len(found.values) == 70 * 5
    assert_array_equal(as_dense(found), as_dense(expected))


@pytest.mark.parametrize(
    ("values", "grid"),
    [([], (1, 0)), ([0, 4, -6], (1, 6)), ([0.5, 5], (0.5, 10)), ([1 / 16, -1], (1 / 16, 16))],
)
def test_the_grid_of_stars_and_their_halves(values, grid):
    assert Grid.of(np.array(values, np.float32)) == grid
    for other in (0.1, 1 / 32, 1e12):
        assert Grid.of(np.array([*values, other], np.float32)).largest == np.inf


@given(dense_tables(12, 300), st.sampled_from([1, 2, 7, 100, 1000]))
def test_the_best_of_each_row_are_those_of_a_sort(dense, k):
    found = best_of(sparse(dense), k)
    for row, values in enumerate(dense.astype(np.float32)):
        assert found.row(row)[0].tolist() == reference.best(values, k)
        assert_array_equal(found.row(row)[1], values[found.row(row)[0]])


@given(dense_tables())
def test_pearson_baseline_is_the_cosine_of_co_rated_residuals(dense):
    neighbours, vectors = compared(dense, "pearson-baseline", positive_only=False)
    residuals, present = np.nan_to_num(vectors - reference.baseline(vectors.T).T), ~np.isnan(vectors)
    squares = residuals**2 @ present.T
    clear = (np.minimum(squares, squares.T) > 1e-4) & ~np.eye(len(vectors), dtype=bool)
    expected = (residuals @ residuals.T)[clear] / np.sqrt(squares * squares.T)[clear]
    assert_allclose(all_of(neighbours)[clear], expected, atol=1e-3)


def test_sums_too_large_for_float32_stay_exact():
    random = np.random.default_rng(0)
    dense = 100_000 + LEVELS["stars"](random, (400, 4))
    neighbours, vectors = compared(dense, "pearson", positive_only=False)
    assert_allclose(all_of(neighbours), reference.similarities(vectors, "pearson"), atol=1e-6)


def test_more_similarities_than_one_block_holds():
    dense = LEVELS["stars"](np.random.default_rng(0), (6, 700))
    for kind in ("cosine", "spearman"):
        neighbours, vectors = compared(dense, kind, positive_only=False)
        assert_allclose(all_of(neighbours), reference.similarities(vectors, kind), atol=1e-5)


@given(dense_tables(), st.sampled_from([1, 3, None]), st.booleans())
def test_votes(dense, k, positive_only):
    neighbours, vectors = compared(dense, "pearson", positive_only=positive_only)
    items, users = (each.ravel() for each in np.indices(vectors.shape)[:, ::-1])
    found = votes(neighbours.index, neighbours.vectors, items, sparse(vectors.T), users, k)
    table = all_of(neighbours)
    assert_allclose(
        found,
        [reference.vote(table[i], vectors[:, u], k) for i, u in zip(items, users, strict=True)],
        atol=1e-9,
    )


@given(dense_tables())
def test_an_index_of_some_vectors_gives_their_similarities(dense):
    neighbours, vectors = compared(dense, "spearman")
    wanted = np.arange(len(vectors)) % 2 == 0
    found = as_dense(nearest(neighbours.index.among(wanted), neighbours.vectors, None))
    assert_array_equal(found, np.where(wanted, all_of(neighbours), np.nan))
