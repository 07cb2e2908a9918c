"""Each kind of event means the same in a file, an update, a history and an event database."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import alsoliked as al
from alsoliked.data.splits.by_last_step import ByNext
from alsoliked.errors import AlsoLikedError

pytestmark = pytest.mark.usefixtures("few_slices")

START, DAY = 1.7e9, 86_400
ITEMS = "abcdef"


def frame(rows):
    return pl.DataFrame(rows, ["user", "item", "event", "time"], orient="row")


def shop():
    """Made-up customers, who each view one item, and then buy the next two."""
    return [
        (f"u{user}", ITEMS[(user + step) % 6], "buy" if step else "view", START + step * DAY)
        for user in range(18)
        for step in range(3)
    ]


def of_ann(kinds, item="a"):
    return [("ann", item, kind, START + DAY * place) for place, kind in enumerate(kinds)]


def listed(model, **question):
    return [entry.item for entry in model.recommend(n=6, **question)]


@pytest.mark.parametrize("algorithm", ["item-knn", "ials", "two-stage"])
@pytest.mark.parametrize(
    ("kinds", "is_listed", "is_listed_among_seen", "value"),
    [
        ("view product_view add_to_cart", True, True, 3),
        ("view Orders", False, True, 2),
        ("impression", True, True, None),
        ("view view dislike", False, False, None),
        ("buy not_interested", False, False, None),
        ("buy refund", False, False, None),
        ("view buy return", False, False, 1),
        ("buy buy return", False, True, 1),
        ("cart remove_from_cart", True, True, None),
        ("view remove_from_cart", True, True, 1),
        ("buy remove_from_cart", False, True, 1),
        ("remove_from_cart cart", True, True, 1),
        ("return buy", False, True, 1),
        ("return buy buy return", False, True, 1),
        ("buy return return buy", False, True, 1),
        ("view dislike buy", False, True, 1),
        ("dislike view", False, False, None),
        ("dislike view buy return", False, False, None),
    ],
)
def test_what_a_kind_does_to_its_item(algorithm, kinds, is_listed, is_listed_among_seen, value):
    own = of_ann(kinds.split())
    trained, base = al.fit(frame(shop() + own), algorithm), al.fit(frame(shop()), algorithm)
    values = trained.data.to_frame().filter(user="ann")["value"].to_list()
    assert values == ([] if value is None else [value])
    history = [(item, None, time, kind) for _, item, kind, time in own]
    for model, question in ((trained, {"user": "ann"}), (base, {"history": history})):
        assert ("a" in listed(model, **question)) == is_listed
        assert ("a" in listed(model, **question, include_seen=True)) == is_listed_among_seen
    assert ("a" in trained.recommend_all(6, users=["ann"])["item"]) == is_listed


KINDS = st.sampled_from(["view", "cart", "buy", "shown", "dislike", "return", "remove_from_cart"])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(ITEMS), KINDS), max_size=8), st.integers(0, 8))
def test_an_update_and_a_history_agree_with_one_training(events, cut):
    own = [("u0", item, kind, START + DAY * (3 + at)) for at, (item, kind) in enumerate(events)]
    own.append(("u0", "f", "view", START + 20 * DAY))
    earlier, later = own[: min(cut, len(events))], own[min(cut, len(events)) :]
    whole, model = al.fit(frame(shop() + own), "popular"), al.fit(frame(shop() + earlier), "popular")
    history = [(item, None, time, kind) for _, item, kind, time in later]
    assert set(listed(model, user="u0", history=history)) == set(listed(whole, user="u0"))
    updated = model.update(al.read(frame(later)))
    assert set(listed(updated, user="u0")) == set(listed(whole, user="u0"))
    assert sorted(updated.data.to_frame().rows()) == sorted(whole.data.to_frame().rows())


@pytest.mark.parametrize(
    ("kinds", "options", "is_listed"),
    [
        (["view"], {"goal": "view"}, False),
        (["cart"], {"goal": "View"}, False),
        (["look"], {}, False),
        (["look"], {"event_kinds": "look=view"}, True),
        (["look"], {"goal": "purchase"}, True),
        (["nope"], {"event_weights": "view=1,buy=5,nope=-1"}, False),
        (["buy", "refund"], {"event_weights": "view=1,buy=5"}, False),
        (["buy"], {"event_weights": "view=5,buy=1"}, True),
    ],
)
def test_options_choose_the_goal_and_outlast_saving(kinds, options, is_listed, tmp_path):
    al.fit(frame(shop() + of_ann(kinds)), "item-knn", **options).save(tmp_path / "m")
    model = al.load(tmp_path / "m")
    assert ("a" in listed(model, user="ann")) == is_listed
    assert ("a" in listed(model, history=[("a", None, None, kind) for kind in kinds])) == is_listed


def test_the_goal_is_the_heaviest_kind_or_else_a_purchase():
    viewed = [("a", None, None, "view")]
    assert "a" not in listed(al.fit(frame(shop()).filter(event="view"), "popular"), history=viewed)
    assert "a" in listed(al.fit(frame(shop()).drop("event"), "popular"), history=viewed)


@pytest.mark.parametrize(
    ("options", "message"), [({"goal": "crat"}, "goal 'crat'"), ({"event_kinds": "a=b"}, "kinds among")]
)
def test_a_goal_or_a_meaning_that_does_not_exist_is_refused(options, message):
    with pytest.raises(AlsoLikedError, match=message):
        al.read(frame(shop()), **options)


def test_a_disliked_item_that_only_the_catalogue_has_is_not_listed():
    items = pl.DataFrame({"item": list("abcdefyz"), "title": [f"The {item}" for item in "abcdefyz"]})
    model = al.fit(frame(shop() + of_ann(["dislike"], "z")), "item-knn", items=items)
    assert listed(model, user="ann", only=["y", "z"]) == ["y"]
    assert listed(model, user="ann", history=["a"], only=["y", "z"]) == ["y"]


def test_a_return_with_a_negative_quantity_is_still_a_return():
    rows = frame(shop() + of_ann(["buy", "return"]))
    data = al.read(rows.with_columns(quantity=pl.when(event="return").then(-2).otherwise(2)))
    assert "ann" not in data.to_frame()["user"]


def test_only_the_goal_is_due_or_bought_together():
    own = of_ann(["view"] * 4, "a") + of_ann(["buy"] * 4, "d")
    alongside = [(user, "view-only", "view", time) for user, _, _, time in shop()]
    model = al.fit(frame(shop() + own + alongside), "popular")
    assert [entry.item for entry in model.due("ann")] == ["d"]
    assert not model.together("view-only")


def test_a_split_holds_out_the_sitting_of_the_last_goal_and_tests_on_the_goal_alone(monkeypatch):
    monkeypatch.undo()  # of `few_slices`, since the only user may fall in any slice
    day_two = [("a", "cart"), ("b", "view"), ("a", "buy")]
    later = [("ann", item, kind, START + DAY + 60 * at) for at, (item, kind) in enumerate(day_two)]
    data = al.read(frame([*of_ann(["view"]), *later, ("ann", "c", "view", START + 2 * DAY)]))
    (fold,) = ByNext().folds(data)
    assert (fold.train.to_event_frame()["kind"].to_list(), fold.test["item"].to_list()) == (["view"], ["a"])
    cases = [each.cases for each in ByNext().slices(data, 100)]
    assert np.concatenate([each.cuts for each in cases]).tolist() == [1]


def test_among_ratings_a_dislike_is_the_lowest_rating_and_an_impression_is_no_rating():
    ratings = [(user, item, 1 + place % 5) for place, (user, item, _, _) in enumerate(shop())]
    model = al.fit(ratings, "item-knn")
    history = [("b", 5), ("a", None, None, "dislike"), ("c", None, None, "shown")]
    expected = {entry.item: entry.score for entry in model.recommend(history=[("b", 5), ("a", 1)])}
    expected["c"] *= 0.8  # it was ignored once
    assert {entry.item: entry.score for entry in model.recommend(history=history)} == pytest.approx(expected)


@pytest.mark.parametrize("returned_at", [None, 20_000 * DAY, 20_000 * DAY + 3600])
def test_a_return_that_may_have_followed_the_purchase_takes_it_back(returned_at):
    own = [("ann", "a", "return", returned_at), ("ann", "a", "buy", 20_000 * DAY + 3600)]
    assert "ann" not in al.read(frame(shop() + own)).to_frame()["user"]


def test_a_negative_quantity_with_no_kind_is_subtracted_whenever_it_came():
    rows = frame(shop() + of_ann([None, None]))
    rows = rows.with_columns(quantity=pl.when(user="ann", time=START).then(-1).otherwise(1))
    for each in (rows, rows.drop("event")):
        assert "ann" not in al.read(each, feedback="implicit").to_frame()["user"]


@pytest.mark.parametrize("words", [("paid", "purchase"), ("purchase", "paid"), ("look", "view")])
def test_an_event_counts_once_under_the_shops_word_and_the_usual_one(words, tmp_path):
    first, second, path = tmp_path / "first.csv", tmp_path / "second.csv", tmp_path / "m"
    frame(shop() + of_ann(words[:1])).write_csv(first)
    frame(of_ann(words[1:])).write_csv(second)
    options = {"event_kinds": "paid=purchase,look=view"}
    model = al.fit(first, "popular", **options)
    posted = model.engine.history_of("ann", [("a", None, START, words[1])])
    assert posted.table.values.tolist() == [1]
    (updated := model.update(second)).save(path)
    for data in (al.read([first, second], **options), updated.data, al.retrain(path).data):
        assert data.to_frame().filter(user="ann")["value"].to_list() == [1]


@pytest.mark.parametrize("algorithm", ["item-knn", "ials"])
def test_an_audience_has_those_who_showed_interest_and_not_those_who_rejected_the_item(algorithm):
    people = ["view", "cart", "buy", "dislike", "buy return"]
    own = [(name, *row[1:]) for name in people for row in of_ann(name.split()) + of_ann(["buy"], "f")]
    audience = al.fit(frame(shop() + own), algorithm).audience("a", 100)
    assert {entry.user for entry in audience} & set(people) == {"view", "cart"}


def test_retraining_takes_up_a_heavier_kind_that_an_update_brought(tmp_path):
    views, purchases, path = tmp_path / "views.csv", tmp_path / "purchases.csv", tmp_path / "m"
    frame(shop()).filter(event="view").write_csv(views)
    frame(shop()).filter(event="buy").write_csv(purchases)
    al.fit(views, "popular").update(purchases).save(path)
    retrained, whole = al.retrain(path), al.fit([views, purchases], "popular")
    assert retrained.data.event_kinds == whole.data.event_kinds
    assert "a" in listed(retrained, user="u0") == listed(whole, user="u0")


@pytest.mark.parametrize("algorithm", ["item-knn", "two-stage", "auto"])
def test_the_goal_may_be_a_usual_kind_that_has_not_occurred_yet(algorithm):
    views = frame(shop()).with_columns(event=pl.lit("view"))
    assert "a" in listed(al.fit(views, algorithm, goal="purchase"), user="u0")


@pytest.mark.parametrize("kinds", [["dislike"], ["buy", "return"]])
def test_rank_puts_a_rejected_item_last(kinds):
    popular = [(f"fan{fan}", "a", "buy", START) for fan in range(9)]
    model = al.fit(frame(shop() + popular + of_ann(kinds) + of_ann(["buy"], "b")), "popular")
    assert model.rank(["a", "b", "c", "new"], "u1")[0].item == "a"
    for question in ({"user": "ann"}, {"history": [("a", None, None, kind) for kind in kinds]}):
        ranked = model.rank(["a", "b", "c", "new"], **question)
        assert [entry.item for entry in ranked][2:] == ["new", "a"]
        assert (np.diff([entry.score for entry in ranked]) <= 0).all()


def test_a_forked_child_lists_for_somebody_who_disliked_a_cold_item(in_a_fork):
    items = pl.DataFrame({"item": list("abcdefyz"), "title": [f"The {item}" for item in "abcdefyz"]})
    model = al.fit(frame(shop() + of_ann(["dislike"], "z")), "item-knn", items=items)
    assert in_a_fork(lambda: listed(model, user="ann", only=["y", "z"])) == ["y"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("ab"), KINDS), max_size=12))
def test_the_values_are_those_of_taking_the_events_one_at_a_time(events):
    expected = {}
    for item in "ab":
        counts, is_disliked = {"view": 0, "cart": 0, "buy": 0}, False
        for kind in (kind for each, kind in events if each == item):
            if kind == "dislike":
                counts, is_disliked = dict.fromkeys(counts, 0), True
            elif undone := {"return": "buy", "remove_from_cart": "cart"}.get(kind):
                counts[undone] = max(0, counts[undone] - 1)
            elif kind != "shown":
                counts[kind] += 1
        if counts["buy"] or (any(counts.values()) and not is_disliked):
            expected[item] = sum(counts.values())
    own = [("ann", item, kind, START + DAY * at) for at, (item, kind) in enumerate(events)]
    found = al.read(frame(shop() + own[::-1])).to_frame().filter(user="ann")
    assert dict(found["item", "value"].rows()) == expected
