import numpy as np
import pytest
from scipy.sparse import csr_array

from alsoliked.algorithms.shared.embeddings import column_embeddings
from alsoliked.algorithms.shared.user_table import TableInMemory
from alsoliked.kernels.dense import padded
from alsoliked.kernels.factorisation.ridge import ridge_regression
from alsoliked.kernels.sparse import Sparse


def table_of(dense):
    matrix = csr_array(dense)
    return Sparse.of(matrix.indptr, matrix.indices, matrix.data, dense.shape[1])


@pytest.mark.parametrize("seed", range(4))
def test_ridge_regression_reaches_the_closed_form(seed):
    random = np.random.default_rng(seed)
    features = random.random((40, 25)) * (random.random((40, 25)) < 0.2)
    targets = random.normal(size=(40, 3))
    exact = np.linalg.solve(features.T @ features + 1.5 * np.eye(25), features.T @ targets)
    found = ridge_regression(table_of(features), padded(targets), 1.5, steps=30)
    np.testing.assert_allclose(found[:, :3], exact, atol=1e-4)
    assert not found[:, 3:].any()


@pytest.mark.parametrize(("shape", "count"), [((80, 60), 5), ((3, 50), 3), ((50, 2), 2)])
def test_embeddings_give_the_best_approximation_of_the_columns_products(shape, count):
    random = np.random.default_rng(0)
    dense = random.normal(size=(shape[0], 5)) @ random.normal(size=(5, shape[1])) + 0.05 * random.random(
        shape
    )
    _, values, rows = np.linalg.svd(dense, full_matrices=False)
    exact = rows[:count].T * values[:count]
    found = column_embeddings(TableInMemory(table_of(dense)), count, seed=0)
    np.testing.assert_allclose(found @ found.T, exact @ exact.T, atol=0.05)
