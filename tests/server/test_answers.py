"""The API answers as the library and the command line do."""

import json
import re
from dataclasses import replace

import pytest
from pydantic import TypeAdapter

import alsoliked as al
from alsoliked.cli import run
from alsoliked.data.item_side import ItemSide
from alsoliked.server.schemas import responses


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("/v1/users/1/recommendations", "recommend --user 1"),
        ("/v1/users/1.0/recommendations?n=3", "recommend --user 1 -n 3"),
        ("/v1/users/nobody/recommendations", "recommend --user nobody"),
        ("/v1/users/99999/recommendations", "recommend --user 99999"),
        ("/v1/users/2/recommendations?where=genres=Horror", "recommend --user 2 --where genres=Horror"),
        ("/v1/items/5/similar?min_ratings=60", "similar --item 5 --min-ratings 60"),
        ("/v1/users/5/similar?n=4", "similar --user 5 -n 4"),
    ],
)
def test_objects_are_those_of_the_command_line(movies, capsys, path, command):
    name, *options = command.split()
    assert run([name, str(movies.model_file), *options, "--format", "json"]) == 0
    answer = movies.http.get(path).json()
    assert answer
    assert answer == json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    "options",
    [
        {"n": 1000},
        {"min_ratings": 80},
        {"include_seen": True},
        {"active_within": "1d", "n": 50},
        {"exclude": [1, 2, "Captain Merchandise"], "n": 126},
        {"only": [3, 40, 77]},
        {"where": ["genres=Comedy", "genres=Western"]},
    ],
)
def test_filters(movies, movies_model, as_served, options):
    expected = as_served(7, movies_model.recommend(7, **options))
    assert expected != movies.list_of(7)
    assert movies.list_of(7, **options) == expected


def test_a_history_in_each_form(movies, movies_model, as_served):
    rated = as_served(None, movies_model.recommend(history={1: 5, 30: 1}, n=4))
    title = movies_model.engine.names.titles[movies_model.engine.names.find(1)]
    for history in ({"1": 5, "30": 1}, {title: None, "30": 1}, [1, {"item": "30", "value": 1}]):
        assert movies.post("/v1/recommendations", {"history": history, "n": 4}) == rated
        assert movies.post("/v1/recommendations?n=4", {"history": history}) == rated
    assert {each["source"] for each in movies.post("/v1/recommendations", {"history": []})} == {"popular"}


def test_the_client_and_not_the_log_hears_of_unknown_items(movies):
    logged = movies.log
    response = movies.http.post("/v1/recommendations", json={"history": [1, 99999]})
    assert response.json() == movies.post("/v1/recommendations", {"history": [1]})
    assert response.headers["x-unknown-items"] == "[99999]"
    assert (
        movies.http.get("/v1/users/x/recommendations?only=1&only=888").headers["x-unknown-items"] == "[888]"
    )
    movies.post("/v1/predictions", [{"user": "x", "item": 777}])
    assert movies.log == logged


def test_predictions_come_in_the_order_asked(movies, movies_model):
    pairs = [(9, 3), (2, 99999), (88888, 4), (2, 3), (9, 3)]
    answer = movies.post("/v1/predictions", [{"user": user, "item": item} for user, item in pairs])
    assert answer == movies_model.predict_many(pairs).to_dicts()
    assert answer[1]["source"] == "baseline"
    assert movies.post("/v1/predictions", []) == []


def test_reasons_add_up_to_the_score(movies, movies_model):
    top = movies.list_of(3, explain=True)[0]
    whole = movies.get("/v1/users/3/explanations/{}", top["title"])
    assert whole["reasons"] == [each._asdict() for each in movies_model.explain(3, top["item"])]
    assert len(top["reasons"]) <= 12 < len(whole["reasons"])
    for each in (top, whole):
        assert sum(reason["contribution"] for reason in each["reasons"]) == pytest.approx(top["score"], 1e-4)


def test_other_users_are_never_named(shop, shop_model):
    user = "secret-1/é"
    top = shop.list_of(user, explain=True)[0]
    assert {reason.kind for reason in shop_model.explain(user, top["item"])} == {"user"}
    explained = shop.get("/v1/users/{}/explanations/{}", user, top["item"])
    assert re.fullmatch(r"\d+ similar users", explained["reasons"][0]["title"])
    assert explained["reasons"][0]["contribution"] == pytest.approx(top["score"], 1e-4)
    visitor = shop.post("/v1/recommendations", {"history": ["7"], "explain": True})
    assert "secret" not in json.dumps([top["reasons"], explained["reasons"], visitor])
    near_miss = shop.http.get("/v1/users/secret-1/similar")
    assert near_miss.status_code == 404
    assert near_miss.text.count("secret") == 1
    assert "secret" not in shop.http.get("/metrics").text


def test_awkward_ids(shop, shop_model, as_served):
    assert shop.list_of("secret-4/é") == as_served("secret-4/é", shop_model.recommend("secret-4/é"))
    for item in shop_model.data.items.values:
        found = shop.get("/v1/items/{}/similar", item)
        assert [each["neighbor"] for each in found] == [each.item for each in shop_model.similar_items(item)]
        assert found[0]["item"] == item
        assert shop.get("/v1/users/{}/explanations/{}", "a/explanations/b", item)["item"] == item
    assert shop.http.get("/v1/items/AC/DC/similar").json()[0]["item"] == "AC/DC"


def test_search(movies, shop):
    found = movies.get("/v1/items", q="llama ORBIT")
    assert [(each["title"], each["attributes"]) for each in found] == [
        ("Space Llamas in Orbit", {"genres": "Sci-Fi|Adventure"})
    ]
    assert movies.get("/v1/items", id=[99999, found[0]["item"]]) == found
    assert movies.get("/v1/items", q="(no such .* film") == []
    for query in ({}, {"q": "llama"}):
        pages = [movies.get("/v1/items", n=3, offset=offset, **query) for offset in (0, 3, 10**30)]
        assert pages[0] + pages[1] + pages[2] == movies.get("/v1/items", n=6, **query) != pages[0]
    assert [each["item"] for each in shop.get("/v1/items", q="creme")] == ["100%"]


def test_a_history_is_listed_latest_first(movies, movies_model):
    rows = movies_model.data.to_frame().filter(user=4).sort("time", descending=True)
    history = movies.get("/v1/users/4/history", n=5)
    assert history["total"] == len(rows)
    assert [(e["item"], e["value"], e["time"]) for e in history["items"]] == rows.drop("user").head(5).rows()


def test_a_history_is_paged_and_tells_what_its_events_did(shop):
    user = "secret-29/é"
    before = shop.get("/v1/users/{}/history", user)["items"]
    most, least, now = before[0], before[-1], 1.75e9
    events = [(most["item"], -1), (least["item"], -least["value"]), ("launched", 1290), ("launched", 6)]
    shop.post(
        "/v1/events",
        [{"user": user, "item": i, "value": v, "time": now + at} for at, (i, v) in enumerate(events)],
    )
    found = shop.get("/v1/users/{}/history", user)
    live = {"live": True, "returned": 1}
    assert found["items"] == [
        {"item": "launched", "title": None, "value": 1296, "time": now + 3, "live": True, "unknown": True},
        least | live | {"value": 0, "time": now + 1},
        most | live | {"value": most["value"] - 1, "time": now},
        *before[1:-1],
    ]
    pages = [shop.get("/v1/users/{}/history", user, n=2, offset=offset) for offset in (0, 2, 4, 6)]
    assert [entry for page in pages for entry in page["items"]] == found["items"]
    assert {page["total"] for page in pages} == {5}


def test_the_card_gives_the_newest_time_after_an_update(changing, movies_model):
    late = movies_model.data.clock.newest + 400 * 86_400
    changing.swap_to(movies_model.update([(1, 9, 5, late)]))
    card = changing.get("/v1/model")
    assert (card["latest"], card["saved_at"]) == (late, changing.model_file.stat().st_mtime)


def test_the_card(movies, movies_model, shop):
    card = TypeAdapter(responses.ModelStatus).validate_python(movies.get("/v1/model"), strict=True)
    assert (card["spec"], card["notes"], card["users"]) == (movies_model.spec, movies_model.notes, 400)
    assert "Western" in card["facets"]["genres"]
    assert shop.get("/v1/model")["scale"] is None
    refused = shop.http.post("/v1/predictions", json=[{"user": 1, "item": "7"}])
    assert (refused.status_code, "implicit feedback" in refused.text) == (422, True)


def test_metrics(movies):
    def counted():
        route = "/v1/users/{id}/recommendations"
        return [
            movies.metric("requests_total", route=route, status="200"),
            movies.metric("request_duration_seconds_bucket", route=route, le="+Inf"),
        ]

    before = counted()
    movies.list_of(1)
    movies.list_of(1, explain=True)
    assert counted() == [count + 2 for count in before]
    assert movies.metric("model_users") == 400


def test_a_model_without_users_or_titles(changing, sample_files, as_served):
    fitted = al.fit(sample_files[0], "item-knn")
    nobody = ItemSide.of(fitted.data, fitted.data.items, fitted.engine.stats.as_totals())
    model = al.Model(replace(fitted.contents, data=nobody))
    changing.swap_to(model)
    changing.post("/v1/events", [{"user": 5001, "item": 9, "value": 5}])
    assert changing.list_of(5001) == as_served(5001, model.recommend(history=[9]), titled=False)
    assert changing.list_of(1)[0]["source"] == "popular"
    assert changing.get("/v1/model")["example_user"] is None
    assert changing.http.get("/v1/users/1/similar").status_code == 404
