"""Filters, order, the fallback and explanations."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import alsoliked as al
from tests.reference.tables import DAY, catalogue, fit, rows, tastes

TABLE = tastes()
COUNTS = dict(TABLE["item"].value_counts().iter_rows())


def items(records):
    return [record.item for record in records]


def history_of(user):
    return TABLE.filter(user=user).select("item", "rating", "time").rows()


def seen_by(user):
    return {item for item, *_ in history_of(user)}


def test_ties_go_to_the_smaller_id_whatever_n_is(spec):
    model = fit(
        rows(*[(1, item, 5) for item in range(20)], (2, 0, 5), scale=(1, 5)), spec, include_seen=False
    )
    records = model.recommend(2, 19)
    assert model.recommend(2, 3) == records[:3]
    order = [(record.source != "model", -record.score, record.item) for record in records]
    assert order == sorted(order)


def test_a_batch_holds_the_single_lists(model):
    table = model.recommend_all(5, min_ratings=20)
    assert table.columns == ["user", "rank", "item", "score", "source", "title", "popularity"]
    assert table["user"].n_unique() == 90
    for user in (0, 17, 89):
        single = [
            (r.item, r.score, r.source, r.title, r.popularity)
            for r in model.recommend(user, 5, min_ratings=20)
        ]
        assert table.filter(user=user).drop("user", "rank").rows() == single
    some = model.recommend_all(5, users=["17", "nobody", 0], min_ratings=20)
    assert some["item"].to_list() == [
        i for u in (17, "nobody", 0) for i in items(model.recommend(u, 5, min_ratings=20))
    ]


def test_too_few_items_give_a_short_list(spec):
    model = fit(
        rows((1, "a", 5), (1, "b", 4), (2, "b", 5), (2, "c", 4), scale=(1, 5)), spec, include_seen=False
    )
    assert items(model.recommend(1, 10)) == ["c"]
    assert model.recommend_all(10).select("user", "item").rows() == [(1, "c"), (2, "a")]


def last_seen(item):
    return TABLE["time"].max() - TABLE.filter(item=item)["time"].max()


@pytest.mark.parametrize(
    ("filters", "passes"),
    [
        ({"min_ratings": 26}, lambda item: COUNTS[item] >= 26),
        ({"exclude": [3, "Made-up Film 6", "9"]}, lambda item: item not in (3, 6, 9)),
        ({"only": range(12)}, lambda item: item < 12),
        ({"only": []}, lambda item: False),
        ({"where": "genres=comedy"}, lambda item: item % 3 != 1),
        (
            {"where": ["genres=Comedy", "genres=Horror"], "exclude": 2},
            lambda item: item % 3 == 2 and item != 2,
        ),
        ({"active_within": "8d"}, lambda item: last_seen(item) <= 8 * DAY),
    ],
)
def test_filters_remove_and_never_reorder(model, filters, passes):
    assert not all(map(passes, COUNTS))
    for question in ({"user": 0}, {"user": "nobody"}, {"history": [1, 4]}):
        expected = [record for record in model.recommend(**question, n=99) if passes(record.item)]
        assert model.recommend(**question, n=8, **filters) == expected[:8]
    expected = [record for record in model.similar_items(0, 99) if passes(record.item)]
    assert model.similar_items(0, 8, **filters) == expected[:8]


def test_only_does_not_bring_a_seen_item_back(model):
    seen, unseen = min(seen_by(0)), min(set(COUNTS) - seen_by(0))
    assert items(model.recommend(0, 5, only=[seen, unseen])) == [unseen]
    assert set(items(model.recommend(0, 5, only=[seen, unseen], include_seen=True))) == {seen, unseen}


def test_an_unknown_user_gets_the_liked_items_marked_and_filtered(model):
    records = model.recommend("nobody", 5)
    assert {record.source for record in records} == {"popular"}
    if model.algorithm.fallback_half_life is None:
        likes = TABLE.filter(pl.col("rating") >= 4)["item"].value_counts(sort=True)["count"]
        assert [record.popularity for record in records] == likes.head(5).to_list()
    assert items(model.recommend("nobody", 4, exclude=[records[0].item])) == items(records)[1:]


def test_an_unknown_item_in_a_history_is_left_out_with_a_notice(model, caplog):
    assert model.recommend(history={0: 5, 10**9: 4}) == model.recommend(history=[0])
    assert "1000000000" in caplog.text
    assert model.recommend(history=[10**9]) == model.recommend(history=[]) == model.recommend("nobody")


def test_similar_never_lists_the_thing_itself_or_fills_in(model):
    for asked, records in ((3, model.similar_items(3, 99)), (5, model.similar_users(5, 99))):
        assert records
        assert asked not in items(records)
        assert [record.score for record in records] == sorted((r.score for r in records), reverse=True)
        assert records[-1].score > 0
    assert model.similar_all(4).filter(item=3)["neighbor"].to_list() == items(model.similar_items(3, 4))


def test_lists_and_neighbours_follow_taste(personal_model):
    model = personal_model
    lists = model.recommend_all(3)
    assert (lists["item"] % 3 == lists["user"] % 3).mean() > 0.8
    assert np.mean([item % 3 == 1 for item in items(model.recommend(history=[1, 4, 7, 10], n=5))]) >= 0.6


def test_a_dislike_does_not_promote_its_neighbours(personal_model):
    liked, disliked = dict.fromkeys([0, 3, 6], 5), dict.fromkeys([1, 4, 7], 1)

    def place_of_their_group(history):
        order = items(personal_model.recommend(history=history, n=99, exclude=list(disliked)))
        return np.mean([place for place, item in enumerate(order) if item % 3 == 1])

    assert place_of_their_group(liked | disliked) >= place_of_their_group(liked) - 1
    assert place_of_their_group(liked | disliked) > place_of_their_group(liked | dict.fromkeys(disliked, 5))
    alone = personal_model.recommend(history=disliked, n=5)
    assert sum(record.item % 3 == 1 and record.source == "model" for record in alone) <= 1


def test_one_shared_item_rated_1_and_5_is_no_perfect_match(spec):
    model = fit(rows((1, "a", 1), (2, "a", 5), scale=(1, 5)), spec, include_seen=False)
    assert all(record.score < 0.5 for record in model.similar_users(1))


def test_reasons_add_up_to_the_score(model):
    for question in ({"user": 2}, {"history": {0: 5, 3: 4, 1: 1}}, {"user": "nobody"}):
        records = model.recommend(**question, n=99, explain=True, include_seen=True)
        for record in records[:2] + records[-1:]:
            explanation = model.explain(item=record.item, **question)
            assert (explanation.score, explanation.source) == (record.score, record.source)
            assert tuple(explanation.reasons) == record.reasons
            assert sum(reason.contribution for reason in explanation) == approx(
                record.score, rel=1e-4, abs=1e-7
            )
            rest = sum(reason.contribution for reason in explanation if reason.title == "approximation")
            assert abs(rest) <= 0.02 * abs(records[0].score)


def test_reasons_name_the_history_or_users_who_have_the_item(personal_model):
    record = personal_model.recommend(2, 1, explain=True)[0]
    reasons = [reason for reason in record.reasons if reason.kind != "other"]
    assert reasons
    for reason in reasons:
        user, item = (2, reason.id) if reason.kind == "item" else (reason.id, record.item)
        assert TABLE.filter(user=user, item=item)["rating"].to_list() == [reason.value]


def test_folding_in_a_users_history_gives_nearly_their_own_list(model):
    shared = [
        set(items(model.recommend(u))) & set(items(model.recommend(history=history_of(u)))) for u in range(10)
    ]
    assert np.mean(list(map(len, shared))) >= 9


def test_filters_given_to_fit_are_the_defaults(spec, tmp_path):
    al.fit(TABLE, spec, items=catalogue(), exclude=[0, 1], where={"genres": "Comedy"}).save(
        tmp_path / "model"
    )
    model = al.load(tmp_path / "model")
    assert set(items(model.recommend("nobody", 99, exclude=[2]))) == {i for i in range(3, 48) if i % 3 != 1}
    assert len(model.recommend("nobody", 99, exclude=[], where=[])) == 48
