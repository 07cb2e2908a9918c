"""Textbook results, through the ordinary code path."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import alsoliked as al
from tests.reference.tables import rows

PURCHASES = {1: "ACD", 2: "ADE", 3: "AC", 4: "BDE", 5: "ABCE"}
RATINGS = {1: [5, 3, 4, 4], 2: [3, 1, 2, 3, 3], 3: [4, 3, 4, 3, 5], 4: [3, 3, 1, 5, 4], 5: [1, 5, 5, 2, 1]}
JACCARD = "textbook=true,k=2"
TEXTBOOK = "textbook=true"


def purchases():
    return rows(*((user, item) for user, items in PURCHASES.items() for item in items))


def stars():
    return rows(
        *((u, i, r) for u, given in RATINGS.items() for i, r in zip("ABCDE", given, strict=False)),
        scale=(1, 5),
    )


def scores(records):
    return {record.item: record.score for record in records}


def own(model, user):
    return "".join(sorted(record.item for record in model.recommend(user) if record.source == "model"))


def test_jaccard_between_users():
    model = al.fit(purchases(), f"user-knn:{JACCARD}")
    assert scores(model.similar_users(1)) == approx({2: 0.5, 3: 0.666667, 4: 0.2, 5: 0.4}, abs=1e-6)
    assert [own(model, user) for user in PURCHASES] == ["E", "BC", "BDE", "AC", "D"]


def test_jaccard_between_items():
    model = al.fit(purchases(), f"item-knn:{JACCARD}")
    assert scores(model.similar_items("A")) == approx({"B": 0.2, "C": 0.75, "D": 0.4, "E": 0.4}, abs=1e-6)
    # Ties go to the more popular item, then to the smaller id: A keeps D, and B keeps C.
    assert [own(model, user) for user in PURCHASES] == ["BE", "BC", "BD", "AC", "D"]


def test_pearson_similarities():
    signed = f"{TEXTBOOK},positive_only=false"
    users = scores(al.fit(stars(), f"user-knn:{signed}").similar_users(1))
    assert users == approx({2: 0.8528, 3: 0.7071, 4: 0.0, 5: -0.7921}, abs=1e-4)
    items = scores(al.fit(stars(), f"item-knn:{signed}").similar_items("E"))
    assert items == approx({"A": 0.9695, "B": -0.4781, "C": -0.4276, "D": 0.5817}, abs=1e-4)


def test_textbook_stands_for_six_parameters_and_yields_to_any_that_is_given():
    six = "similarity=pearson,k=all,min_overlap=1,shrink=0,predictor=mean,rank_by=prediction"
    short, long = (al.fit(stars(), f"user-knn:{each}") for each in (TEXTBOOK, six))
    assert short.recommend_all(include_seen=True).equals(long.recommend_all(include_seen=True))
    given = al.UserKNN(textbook=True, rank_by="sum", predictor="baseline")
    for spec in (given.spec(), al.fit(stars(), given).spec):
        algorithm = al.fit(stars(), spec).algorithm
        assert (algorithm.rank_by, algorithm.predictor, algorithm.shrink) == ("sum", "baseline", 0)


def test_a_shrunk_score_comes_with_the_plain_similarity_and_the_overlap():
    nearest = al.fit(stars(), "user-knn:similarity=pearson").similar_users(1)[0]
    assert (nearest.score, nearest.similarity, nearest.overlap) == approx((0.0328, 0.8528, 4), abs=1e-4)


def test_the_matrices():
    users = al.similarity(stars(), of="users")
    assert users.columns == ["id", "1", "2", "3", "4", "5"]
    assert users.row(0) == approx((1, 1, 0.8528, 0.7071, 0, -0.7921), abs=1e-4)
    assert al.similarity(purchases(), of="items").row(0) == approx(("A", 1, 0.2, 0.75, 0.4, 0.4))
    assert al.similarity(purchases(), of="users")["3"][3] == 0


def test_a_correlation_of_zero_is_not_positive():
    assert set(scores(al.fit(stars(), f"user-knn:{TEXTBOOK}").similar_users(1))) == {2, 3}


@pytest.mark.parametrize(("name", "expected"), [("user-knn", 3.9066), ("item-knn", 4.6250)])
def test_textbook_prediction(name, expected):
    model = al.fit(stars(), f"{name}:{TEXTBOOK}")
    assert model.predict(1, "E") == approx(expected, abs=1e-4)
    assert scores(model.recommend(1)) == approx({"E": expected}, abs=1e-4)
    assert sum(reason.contribution for reason in model.explain(1, "E")) == approx(expected, abs=1e-4)


def test_a_rated_pair_is_predicted_from_the_others_alone():
    expected = (0.8528 * 3 + 0.7071 * 4) / (0.8528 + 0.7071)
    assert al.fit(stars(), f"user-knn:{TEXTBOOK}").predict(1, "A") == approx(expected, abs=1e-4)


def test_a_pair_with_no_variance_has_no_correlation():
    data = rows((1, "a", 3), (1, "b", 3), (2, "a", 1), (2, "b", 5), scale=(1, 5))
    assert al.fit(data, "user-knn:similarity=pearson,positive_only=false").similar_users(1) == []


@pytest.mark.parametrize(
    ("kind", "expected"), [("cosine", 0.9778), ("adjusted-cosine", -1), ("euclidean", 0.1907)]
)
def test_two_users_and_two_films(kind, expected):
    data = rows((1, "a", 1), (1, "b", 2), (2, "a", 4), (2, "b", 5), scale=(1, 5))
    model = al.fit(data, al.UserKNN(similarity=kind, shrink=0, positive_only=False))
    assert model.similar_users(1)[0].score == approx(expected, abs=1e-4)


def check_list(records, expected):
    items, values = zip(*(entry.split() for entry in expected.split(";")), strict=True)
    assert [record.item for record in records] == list(map(int, items))
    np.testing.assert_allclose([record.score for record in records], list(map(float, values)), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "predictions", "first_five"),
    [
        ("user-knn", [3.8723, 3.3807], "1041 4.7624; 714 4.7169; 80906 4.6950; 3030 4.6345; 1235 4.6307"),
        (
            "item-knn",
            [4.3912, 4.3525],
            "3285 4.6595; 65088 4.6403; 41571 4.6337; 111113 4.6003; 52435 4.5992",
        ),
    ],
)
def test_ml_latest_small(public_data, name, predictions, first_five):
    model = al.fit(public_data / "ml-latest-small/ratings.csv", f"{name}:{TEXTBOOK}")
    assert [model.predict(1, 1), model.predict(1, 2)] == approx(predictions, abs=1e-4)
    check_list(model.recommend(1, 5, min_ratings=11), first_five)


STAR_WARS_FAN = {
    "similarity=pearson,min_overlap=100,dislike_at=none": "181 7.178172; 174 5.519700; 210 3.488028; "
    "199 3.366616; 204 3.357941; 194 3.329843; 418 3.245412; 215 3.222311; 132 3.200268; 501 2.981645",
    "similarity=spearman,min_overlap=100,dislike_at=1,dislike_weight=0": "181 6.407001; 174 4.528739; "
    "210 3.299785; 194 3.273064; 403 3.012647; 705 2.952571; 215 2.945751; 501 2.894872; 234 2.867804; "
    "228 2.859166",
    "similarity=pearson,min_overlap=80,dislike_at=1,dislike_weight=0": "181 6.968925; 174 5.373883; "
    "199 3.366616; 210 3.316717; 418 3.245412; 194 3.209627; 1016 3.204525; 204 3.100622; 429 3.087913; "
    "215 3.068508",
    "similarity=pearson,min_overlap=100,dislike_at=1,dislike_weight=0.5": "181 6.864302; 174 5.300974; "
    "199 3.366616; 418 3.245412; 210 3.231061; 194 3.149519; 215 2.991607; 501 2.981645; 204 2.971963; "
    "228 2.968080",
}


@pytest.mark.parametrize("settings", STAR_WARS_FAN)
def test_ml_100k(public_data, settings):
    table = al.read(public_data / "ml-100k/u.data").to_frame().drop("time")
    fan = pl.DataFrame({"user": 0, "item": [50, 172, 133], "value": [5, 5, 1]}, table.schema)
    spec = f"item-knn:textbook=true,positive_only=false,rank_by=sum,{settings}"
    check_list(al.fit(pl.concat([table, fan]), spec, scale=(1, 5)).recommend(0), STAR_WARS_FAN[settings])
