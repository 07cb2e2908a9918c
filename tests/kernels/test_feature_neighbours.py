import numpy as np
import pytest
from scipy.sparse import csr_array

from alsoliked.kernels.similarity.feature_neighbours import nearest_neighbours
from alsoliked.kernels.sparse import Sparse


def table_of(dense):
    matrix = csr_array(dense)
    return Sparse.of(matrix.indptr, matrix.indices, matrix.data, dense.shape[1])


def all_products(dense):
    products = dense @ dense.T
    np.fill_diagonal(products, 0)
    return products


@pytest.mark.parametrize("seed", range(8))
def test_small_tables_get_exactly_their_nearest(seed):
    random = np.random.default_rng(seed)
    size, k = random.integers(1, 120), random.integers(1, 12)
    dense = random.integers(-1, 4, (size + 5, 20)) * (random.random((size + 5, 20)) < 0.15)
    found = nearest_neighbours(table_of(dense), k, size)
    for item, products in enumerate(all_products(dense[:size])):
        best = [other for other in np.argsort(-products, kind="stable")[:k] if products[other] > 0]
        assert found.row(item)[0].tolist() == best
        assert found.row(item)[1].tolist() == products[best].tolist()


def test_common_features_are_searched_in_part_with_little_loss(monkeypatch):
    random = np.random.default_rng(0)
    dense = random.normal(size=(30, 16))[random.integers(30, size=2000)] + 0.3 * random.normal(
        size=(2000, 16)
    )
    dense /= np.linalg.norm(dense, axis=1, keepdims=True)
    products = all_products(dense)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr("alsoliked.kernels.runtime.threads.thread_count", lambda threads=threads: threads)
        results.append(nearest_neighbours(table_of(dense), 5, visits=16 * 200).to_dense())
    np.testing.assert_array_equal(*results)
    found = results[0]
    np.testing.assert_allclose(found[found > 0], products[found > 0], atol=1e-5)
    assert found.sum() > 0.98 * np.sort(products)[:, -5:].sum()
