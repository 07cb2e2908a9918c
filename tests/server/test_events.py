"""Posted events: in the next list, and later in `update` and `train`, once each."""

import pytest

import alsoliked as al
from alsoliked.server.schemas.requests import NewEvent


def scored(entries):
    return {str(each["item"]): pytest.approx(each["score"], rel=1e-4) for each in entries}


def test_a_new_user_gets_a_list_of_their_own(movies, movies_model, as_served):
    assert movies.list_of("ann")[0]["source"] == "popular"
    events = [
        {"user": "ann", "item": 9, "value": 5, "id": "ann-1"},
        {"user": "ann", "item": "30.0", "value": 1},
    ]
    assert movies.post("/v1/events", events) == {"stored": 2, "duplicates": 0, "unknown_items": []}
    history = {9: 5, 30: 1}
    assert movies.list_of("ann") == as_served("ann", movies_model.recommend(history=history))
    assert (
        movies.get("/v1/users/ann/explanations/10")["score"]
        == movies_model.explain(None, 10, history=history).score
    )
    (predicted,) = movies.post("/v1/predictions", [{"user": "ann", "item": 10}])
    assert predicted["prediction"] == movies_model.predict(item=10, history=history)
    retried = [
        events[0] | {"value": 1},
        {"user": "bob", "item": 9, "id": 7},
        {"user": "bob", "item": 9, "id": "7"},
        {"user": "bob", "item": 8, "id": "7"},
    ]
    assert movies.post("/v1/events", retried) == {"stored": 2, "duplicates": 2, "unknown_items": []}
    assert movies.list_of("ann") == as_served("ann", movies_model.recommend(history=history))


def test_a_list_that_was_just_given_still_follows_the_next_event(movies):
    before = movies.list_of(301)
    assert movies.list_of(301) == before != movies.list_of(301, min_ratings=120)
    movies.post("/v1/events", [{"user": 301, "item": before[0]["item"], "value": 1}])
    assert before[0]["item"] not in [each["item"] for each in movies.list_of(301)]


def test_an_event_item_is_an_id_and_never_a_title(movies):
    names = ["Space Llamas in Orbit", "Space Lamas in Orbit", 4040]
    receipt = movies.post("/v1/events", [{"user": "cy", "item": name, "value": 5} for name in names])
    assert receipt == {"stored": 3, "duplicates": 0, "unknown_items": names}
    assert movies.list_of("cy")[0]["source"] == "popular"


def test_without_a_value_an_item_is_seen_and_keeps_its_rating(movies):
    rated = movies.get("/v1/users/300/history")["items"][0]
    fresh = movies.list_of(300)[0]["item"]
    movies.post("/v1/events", [{"user": 300, "item": item} for item in (rated["item"], fresh)])
    live = {
        each["item"]: each["value"] for each in movies.get("/v1/users/300/history")["items"] if each["live"]
    }
    assert live == {rated["item"]: rated["value"], fresh: None}
    assert fresh not in [each["item"] for each in movies.list_of(300, n=126)]


def test_times_in_any_usual_form(movies):
    forms = [1_700_000_000, 1_700_000_000_000, "2023-11-14T22:13:20", "2023-11-14T23:13:20+01:00"]
    movies.post("/v1/events", [{"user": "di", "item": item, "time": t} for item, t in enumerate(forms, 1)])
    assert [each["time"] for each in movies.get("/v1/users/di/history")["items"]] == [1.7e9] * 4


def test_more_events_than_are_folded_in_on_the_spot(movies, movies_model, as_served):
    history = [(1 + number % 60, 1 + number % 5 + (number % 5 < 4) / 2) for number in range(500)]
    movies.post("/v1/events", [{"user": "keen", "item": item, "value": value} for item, value in history])
    assert movies.list_of("keen") == as_served("keen", movies_model.recommend(history=dict(history)))


@pytest.mark.parametrize(
    ("spec", "feedback"), [("ease", "ratings"), ("als", "ratings"), ("item-knn:weighting=raw", "implicit")]
)
def test_live_lists_are_those_of_update_before_and_after_it(changing, sample_files, spec, feedback):
    model = al.fit([sample_files[0]], spec, feedback=feedback)
    model = model.update(changing.events_file)  # what other tests have posted
    changing.swap_to(model)
    users = [21, f"new to {spec}"]
    rows = [(5, 5, None), (60, 1, None), (5, 2, 1.5e9), (77, None, None), (90, 4, None), (90, 3, None)]
    if feedback == "implicit":
        rows += [(60, -1, None)]
    changing.post(
        "/v1/events", [{"user": u, "item": i, "value": v, "time": t} for u in users for i, v, t in rows]
    )
    live = [scored(changing.list_of(user)) for user in users]
    updated = model.update(changing.events_file)
    assert [{str(e.item): e.score for e in updated.recommend(user)} for user in users] == live
    changing.swap_to(updated)
    assert [{str(e["item"]): e["score"] for e in changing.list_of(user)} for user in users] == live
    assert not any(each["live"] for each in changing.get("/v1/users/21/history", n=1000)["items"])


@pytest.mark.parametrize(
    "time", [20240131, "20240131", 202401310000, "2024-01-31", 1706659200, 1706659200000]
)
def test_a_time_is_read_as_in_a_file(time):
    assert NewEvent.model_validate({"user": 1, "item": 1, "time": time}).time == 1706659200
