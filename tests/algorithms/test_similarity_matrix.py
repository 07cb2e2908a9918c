import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import cosine_similarity

import alsoliked as al
from alsoliked.cli import run
from tests.reference.tables import dense_tables, ratings, rows


@pytest.mark.parametrize("measure", ["pearson", "spearman"])
@given(dense_tables(12, 12), st.sampled_from(["users", "items"]), st.integers(1, 4))
def test_correlations_are_those_of_pandas(measure, dense, of, min_overlap):
    found = al.similarity(ratings(dense), of=of, measure=measure, min_overlap=min_overlap)
    expected = pd.DataFrame(dense.T if of == "users" else dense).corr(measure, min_periods=min_overlap)
    assert found["id"].to_list() == list(map(int, found.columns[1:])) == list(expected.index)
    assert_allclose(found.drop("id").to_numpy(), expected, atol=1e-5)


@given(dense_tables(12, 12, levels=["stars"]))
def test_cosine_and_jaccard_are_those_of_scikit_learn(dense):
    expected = {
        "cosine": cosine_similarity(np.nan_to_num(dense)),
        "jaccard": 1 - pairwise_distances(~np.isnan(dense), metric="jaccard"),
    }
    for measure, matrix in expected.items():
        found = al.similarity(ratings(dense), of="users", measure=measure)
        assert_allclose(found.drop("id").to_numpy(), matrix, atol=1e-5)


def test_a_matrix_that_cannot_fit_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr("alsoliked.machine.memory_limit", lambda: 1 << 30)
    with pytest.raises(al.AlsoLikedError, match=r"20,000 × 20,000 items needs about 4\.0 GB"):
        al.similarity(rows(*((item % 7, item) for item in range(20_000))))


def test_an_item_may_be_called_id():
    assert al.similarity(rows((1, "id"), (1, "a"), (2, "a"))).columns == ["id_", "a", "id"]


def test_the_command(tmp_path, capfd):
    (path := tmp_path / "stars.csv").write_text(
        "user,item,rating\nAnn,x,1\nAnn,y,5\nBo,x,4\nBo,y,2\nCy,z,3\n"
    )
    assert run(["similarity", str(path), "--of", "users", "--format", "json"]) == 0
    assert json.loads(capfd.readouterr().out)[0] == {"id": "Ann", "Ann": 1, "Bo": -1, "Cy": None}
    assert run(["similarity", str(path), "--measure", "pearsen"]) == 1
    assert "did you mean pearson" in capfd.readouterr().err
