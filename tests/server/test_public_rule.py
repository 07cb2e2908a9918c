"""A public answer rests on at least three people, or on the catalogue alone. All the data is made up."""

import json
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import alsoliked as al
from alsoliked.algorithms.algorithm import algorithm_classes
from alsoliked.data.item_side import ItemSide
from alsoliked.model.public.model import PrivateColumnError, PublicModel
from alsoliked.server import serve
from alsoliked.server.access import Access
from alsoliked.server.models.warming import warm_up_for_the_public
from alsoliked.server.routing import ROUTES
from alsoliked.testing.samples import DAY, SAMPLES, START
from tests.reference.tables import tastes

pytestmark = pytest.mark.usefixtures("few_slices")

SPECS = [*algorithm_classes(), "user-knn:rank_by=prediction", "ease@0.6+content@0.4/als", "auto:effort=0.1"]
N_ITEMS = 80
KEYS = {"key": "open-sesame-0123456789", "public_key": "for-anyone"}
PUBLIC = {"Authorization": f"Bearer {KEYS['public_key']}"}


def catalogue(seed=0):
    """The seed decides the private columns."""
    random, items = np.random.default_rng(seed), range(N_ITEMS)
    return pl.DataFrame(
        {
            "item": items,
            "title": [f"{['Red', 'Blue', 'Green', 'Tall', 'Old'][item % 5]} thing {item}" for item in items],
            "genres": [["Comedy", "Drama", "Horror"][item % 3] for item in items],
            "cost_price": random.integers(1, 500, N_ITEMS),
            "supplier": random.choice(["Hushco", "Quietly"], N_ITEMS),
        }
    )


@cache
def ratings():
    """Three groups of taste over 48 items, and 30 more items that from one to six people have had."""
    random = np.random.default_rng(0)
    tail = [
        (user, item, float(random.integers(1, 6)), START + int(random.integers(300 * DAY)))
        for item in range(48, 78)
        for user in random.choice(12, 1 + item % 6, replace=False).tolist()
    ]
    return pl.concat([tastes(), pl.DataFrame(tail, tastes().schema, orient="row")])


@cache
def people_of(item):
    return set(ratings().filter(item=item)["user"])


def people_with(*items):
    return len(set.intersection(*map(people_of, items)))


@cache
def fitted(spec):
    model = al.fit(ratings(), spec, items=catalogue(), include_seen=False)
    return model, PublicModel(model, ["genres"])


items = st.integers(0, N_ITEMS - 1)
filters = st.fixed_dictionaries(
    {},
    optional={
        "only": st.lists(items, min_size=1, max_size=30),
        "min_ratings": st.integers(0, 4),
        "where": st.just("genres=Comedy"),
        "boost": st.just("genres=Drama:3"),
        "max_per": st.just("genres=9"),
        "variety": st.just(0.5),
    },
)


@pytest.mark.parametrize("spec", SPECS)
@given(history=st.dictionaries(items, st.sampled_from([1, 4, 5]), min_size=1, max_size=3), filters=filters)
@settings(max_examples=25)
def test_a_score_is_the_models_for_items_that_three_people_have_all_had(spec, history, filters):
    model, public = fitted(spec)
    listed = public.recommend(history=history, n=N_ITEMS, explain=True, **filters)
    parts = [part for size in (1, 2, 3) for part in combinations(history, size)]
    scores = {
        part: model.score(items=range(N_ITEMS), history={item: history[item] for item in part})["score"]
        for part in parts
    }
    for entry in listed:
        assert entry.item not in history
        assert sum(reason.contribution for reason in entry.reasons) == pytest.approx(entry.score, abs=1e-3)
        assert not any(word in str(entry.reasons) for word in ("cost", "supplier", "'user'", "nobody"))
        if entry.source == "model":
            named = {reason.id for reason in entry.reasons if reason.kind == "item"}
            plain = entry.score - sum(reason.contribution for reason in entry.reasons if reason.is_boost)
            assert any(
                people_with(entry.item, *part) >= 3
                and named <= set(part)
                and scores[part][entry.item] == pytest.approx(plain, rel=1e-3, abs=1e-5)
                for part in parts
            )
        elif people_with(entry.item) < 3:
            assert (entry.source, entry.popularity or 0) == ("new", 0)
            assert not filters.get("min_ratings")
    if not filters:  # the list is full
        assert {entry.item for entry in listed} == {
            item for item in range(N_ITEMS) if people_with(item) >= 3 and item not in history
        }


@pytest.mark.parametrize("spec", SPECS)
@given(item=items, filters=filters)
@settings(max_examples=25)
def test_a_neighbour_is_shared_by_three_people_or_described_alike(spec, item, filters):
    for entry in fitted(spec)[1].similar_items(item, N_ITEMS, **filters):
        if entry.source == "model":
            assert people_with(item, entry.item) >= 3
            assert entry.overlap in (None, people_with(item, entry.item))
        else:
            assert "genres" in entry.because or "title" in entry.because


@pytest.mark.parametrize("spec", ["item-knn", "ease", "ials", "two-stage"])
def test_where_enough_people_agree_the_public_gets_the_models_own_lists(spec):
    model, public = fitted(spec)
    for ask in (lambda m: m.similar_items(0, 5), lambda m: m.recommend(history=[3, 0], n=5)):
        assert [each.item for each in ask(public)] == [each.item for each in ask(model)]


@pytest.mark.parametrize("sample", ["implicit", "ordered"])
@pytest.mark.parametrize("spec", ["next-item", "two-stage"])
def test_order_and_kinds_reach_the_model(sample, spec):
    rows, options = SAMPLES[sample]()
    model = al.fit(rows, spec, **options)
    history = [(3, None, None, "view"), (6, None, None, "buy"), (3, None, None, "view")]
    scores = dict(model.score(items=range(48), history=history).select("item", "score").rows())
    listed = [each for each in PublicModel(model).recommend(history=history) if each.source == "model"]
    assert listed and [each.score for each in listed] == pytest.approx([scores[e.item] for e in listed])


def test_two_items_that_one_person_shares_do_not_single_them_out():
    rows = [(user, "bread") for user in range(40)]
    rows += [(user, "left") for user in range(6)] + [(user, "right") for user in range(5, 11)]
    rows += [(user, "telling") for user in (5, 20, 21, 22)]
    model = al.fit(pl.DataFrame(rows, ["user", "item"], orient="row"), "user-knn:k=1")
    history = ["bread", "left", "right"]  # bread goes with everything, and must not let it in
    assert [(each.item, each.source) for each in model.recommend(history=history)] == [("telling", "model")]
    assert [each.source for each in PublicModel(model).recommend(history=history)] == ["popular"]


def test_an_item_is_active_once_three_people_have_had_it_lately():
    public = fitted("popular")[1]
    for days in (5, 30, 120):
        recent = ratings().filter(pl.col("time") >= pl.col("time").max() - days * DAY)
        expected = recent.group_by("item").len().filter(pl.col("len") >= 3)["item"]
        listed = public.recommend(history=[], n=N_ITEMS, active_within=f"{days}d")
        assert {each.item for each in listed} == set(expected) != set(recent["item"])


def test_the_models_own_rules_on_private_columns_hold_and_cannot_be_lifted():
    model = al.fit(ratings(), "item-knn", items=catalogue(), where=["supplier=Hushco", "genres=Drama"])
    public, hushco = PublicModel(model, ["GENRES"]), catalogue().filter(supplier="Hushco")
    assert {each.item for each in public.recommend(history=[0], n=99, where=[])} == set(hushco["item"]) - {0}
    with pytest.raises(PrivateColumnError):
        public.recommend(history=[0], where="supplier=Quietly")


@pytest.mark.parametrize("titles", [None, catalogue()], ids=["no catalogue", "catalogue"])
def test_a_shop_with_two_customers_tells_nothing(titles):
    rows = pl.DataFrame({"user": [1, 1, 2, 2], "item": [1, 2, 1, 3]})
    public = PublicModel(al.fit(rows, "item-knn", items=titles))
    warm_up_for_the_public(public)
    assert public.recommend(history=[1], min_ratings=1, only=[2]) == []
    if titles is None:
        assert public.recommend(history=[1], explain=True, variety=0.5) == []
        with pytest.raises(al.AlsoLikedError, match="unknown item 1"):
            public.similar_items(1)
    else:
        assert public.together(1) == []


@pytest.mark.parametrize("n_common", [0, 2])
@pytest.mark.parametrize("filters", [{}, {"variety": 0.5}, {"explore": 2}, {"boost": "genres=Drama:3"}])
def test_a_small_shop_gets_full_lists_that_do_not_depend_on_its_rare_sales(n_common, filters):
    def lists(rare_sales):
        rows = [(user, item) for user in range(4) for item in range(n_common)] + rare_sales
        model = al.fit(pl.DataFrame(rows, ["user", "item"], orient="row"), "item-knn", items=catalogue())
        public = PublicModel(model, ["genres"])
        asked = [public.recommend(history=history, explain=True, **filters) for history in ([], [0], [5])]
        return [*asked, public.similar_items(0), public.similar_items(5)]

    found = lists([(8, 5), (8, 6), (9, 5), (9, 6)])
    assert found == lists([(8, 40), (8, 41), (9, 7)])
    assert [len({each.item for each in listed}) for listed in found] == [10] * 5


def test_a_model_without_histories_gives_the_public_none_of_its_own_scores():
    model = fitted("item-knn")[0]
    data = ItemSide.of(model.data, model.data.items, model.stats.resized(model.data.n_items).as_totals())
    public = PublicModel(al.Model(replace(model.contents, data=data)))
    assert {each.source for each in public.recommend(history=[0], n=99)} <= {"content", "popular"}
    assert {each.source for each in public.similar_items(0)} == {"content"}


def test_a_mistyped_public_column_is_refused(tmp_path, monkeypatch):
    monkeypatch.delenv("ALSOLIKED_API_KEY", raising=False)
    fitted("item-knn")[0].save(tmp_path / "a.model")
    with pytest.raises(al.AlsoLikedError, match=r"public_column.*did you mean genres"):
        serve(tmp_path / "a.model", port=0, allow_origin="*", public_column="genre")


def shop_of(seed):
    """The seed decides the private columns, and who has had the items from 70 on: nobody, or one or two.

    The item 99 is not in the catalogue.
    """
    random = np.random.default_rng(seed)
    rows = tastes().select("user", "item", "time")
    rare = [
        (user, item, rows["time"].min())
        for item in [*range(70, N_ITEMS), 99]
        for user in random.choice(90, (item + seed) % 3, replace=False).tolist()
    ]
    users = pl.DataFrame({"user": range(90), "income": ["low", "high", "middling"] * 30})
    rows = pl.concat([rows, pl.DataFrame(rare, rows.schema, orient="row")])
    return al.fit(rows, "item-knn:similarity=cosine,weighting=binary", items=catalogue(seed), users=users)


QUESTIONS = {
    "/v1/items": ["n=100", "q=thing&n=100", "q=red", "id=70&id=71&id=72&id=99", "q=99"],
    "/v1/items/{id}/similar": ["n=100", "where=genres=Drama&n=100", "only=70&only=71&min_ratings=1"],
    "/v1/items/{id}/together": ["", "item=1", "only=70&only=71"],
    "/v1/trending": ["", "segment=income=low", "segment=incom=low"],
    "/v1/recommendations": [
        "explain=true&n=25",
        "explore=9&n=25",
        "only=70&only=71&only=72&only=99&explain=true",
        "only=70&only=71&only=72&active_within=9999d",
        "segment=income=low&where=genres=Drama&n=100",
    ],
    "/v1/rank": [""],
    "/v1/page": [""],
}
SHELVES = ["similar", "together", "trending", "recommend", "popular"]


def public_answers(server):
    answers = {}
    for path, queries in QUESTIONS.items():
        for query in queries:
            for item in (None, 0, 70, 71, 72, 99, 98, "Red thin"):
                history = {"history": [] if item is None else [item]}
                to_rank = history | {"items": [99, 98, *range(N_ITEMS)]}
                page = history | {"placements": SHELVES, "item": item}
                body = {"/v1/recommendations": history, "/v1/rank": to_rank, "/v1/page": page}.get(path)
                url = f"{path.format(id=item)}?{query}"
                answer = server.http.request("POST" if body else "GET", url, json=body, headers=PUBLIC)
                assert answer.status_code in (200, 404, 422), answer.text
                found = answer.json()
                if path == "/v1/page":  # each list's id is random
                    found = [found[shelf]["items"] for shelf in SHELVES]
                answers[url, item] = found, answer.headers.get("x-unknown-items")
    return answers


@pytest.fixture(scope="module")
def server(server_for):
    with server_for(shop_of(0), "--public-column", "genres", "--public-rate", "1e9", **KEYS) as running:
        yield running


def test_no_public_route_depends_on_rare_purchases_or_private_columns(server):
    public_routes = {route.path for route in ROUTES if route.access is Access.PUBLIC}
    assert QUESTIONS.keys() == public_routes - {"/v1/visitors"}  # which gives a random id, and reads no model
    for shelf in SHELVES:
        settings = {"shelf": shelf, "n": 12, "explore": 2, "fields": ["genres"]}
        assert server.http.put(f"/v1/placements/{shelf}", json=settings).status_code == 200
    server.swap_to(shop_of(1))
    before, secret = public_answers(server), server.get("/v1/items/70/similar")
    server.swap_to(shop_of(2))
    assert server.get("/v1/items/70/similar") != secret
    for question, answer in public_answers(server).items():
        assert answer == before[question], question
    assert not any(
        word in json.dumps(list(before.values())) for word in ("cost", "supplier", "Hush", "income")
    )


def test_the_search_shows_only_public_columns(server):
    assert server.http.get("/v1/items?id=0", headers=PUBLIC).json()[0]["attributes"] == {"genres": "Comedy"}
    assert list(server.get("/v1/items", id=0)[0]["attributes"]) == ["genres", "cost_price", "supplier"]


@pytest.mark.parametrize(
    "rule", ["where={}>3", "where={}=Hushc", "boost={}>3:2", "max_per={}=1", "weigh_by={}"]
)
@pytest.mark.parametrize("path", ["/v1/items/0/similar", "/v1/items/0/together", "/v1/trending", None])
def test_a_private_column_is_refused_as_one_that_does_not_exist(server, path, rule):
    refusals = set()
    for column in ("cost_price", "SUPPLIER", "cost_pric", "nothing"):
        url, body = (
            f"{path or '/v1/recommendations'}?{rule.format(column)}",
            None if path else {"history": [0]},
        )
        answer = server.http.request("GET" if path else "POST", url, json=body, headers=PUBLIC)
        refusals.add((answer.status_code, answer.json()["detail"].replace(column, "X")))
    ((status, detail),) = refusals
    assert status == 403 and "--public-column" in detail and "cost" not in detail


def test_a_private_column_may_differ_from_a_public_one_by_its_capitals_alone():
    columns = {"item": list("abc"), "title": list("ABC"), "price": [10, 20, 30], "Price": [1, 2, 3]}
    rows = [(user, item) for user in range(5) for item in "abc"]
    model = al.fit(rows, "popular", items=pl.DataFrame(columns), where="Price<3")
    public = PublicModel(model, ["price"])
    with pytest.raises(PrivateColumnError):
        public.recommend(history=[], where="Price<2")
    assert [each.item for each in public.recommend(history=[], where="price<99")] == ["a", "b"]
