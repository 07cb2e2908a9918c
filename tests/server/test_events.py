"""Posted events: in the next list, and later in `update` and `train`, once each."""

import shutil
import sqlite3
from contextlib import closing

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import alsoliked as al
from alsoliked.cli import run
from alsoliked.data.scale import Scale
from alsoliked.io.event_store import Event, EventDatabase, PendingEvents, StorageError
from alsoliked.server.requests import NewEvent

RATINGS, IMPLICIT = PendingEvents("ratings", Scale(1, 5)), PendingEvents("implicit")


def write(path, view, *events):
    with closing(EventDatabase(path, create_with_mode=0o600)) as database:
        database.prepare_for(view)
        database.add([Event(*event) for event in events], view.feedback)
    return path


def pairs(data, user):
    frame = data.to_frame().filter(pl.col("user").cast(pl.String) == user)
    return dict(frame.select("item", "value").rows())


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
        {"user": "bob", "item": 8, "id": "7"},
    ]
    assert movies.post("/v1/events", retried) == {"stored": 1, "duplicates": 2, "unknown_items": []}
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


@pytest.fixture
def plays(tmp_path):
    (tmp_path / "plays.csv").write_text("listener;song;plays\na;x;3\na;y;1\nb;x;2\nb;z;7\n")
    return tmp_path / "plays.csv"


@settings(max_examples=8)
@given(st.lists(st.sampled_from(["post", "update", "train", "anew"]), min_size=3, max_size=8))
def test_each_event_counts_once_whatever_the_order(plays, steps):
    path = plays.with_name("events.db")
    path.unlink(missing_ok=True)
    write(path, IMPLICIT)
    model, event_offsets, unlearnt, in_database = al.fit(plays, "popular"), 0, 0, 0
    for moment, step in enumerate([*steps, "update"]):
        if step == "post":
            write(path, IMPLICIT, ("a", "x", None, 1e9 + moment))
            unlearnt, in_database = unlearnt + 1, in_database + 1
        elif step == "update":
            model, event_offsets, unlearnt = model.update(path), event_offsets + unlearnt, 0
        elif step == "train":
            model, event_offsets, unlearnt = al.fit([path, plays], "popular"), in_database, 0
        else:
            path.unlink()
            write(path, IMPLICIT)
            unlearnt = in_database = 0
        assert pairs(model.data, "a") == {"x": 3 + event_offsets, "y": 1}


def test_a_restored_backup_does_not_hide_new_events(plays, tmp_path):
    path = write(tmp_path / "events.db", IMPLICIT, ("c", "x", 1, 1e9))
    shutil.copy(path, tmp_path / "backup.db")
    write(path, IMPLICIT, ("c", "y", 1, 1e9))
    model = al.fit([plays, tmp_path / "backup.db", path], "popular")
    assert pairs(model.data, "c") == {"x": 1, "y": 1}
    shutil.copy(tmp_path / "backup.db", path)
    (last,) = model.data.event_offsets.values()
    write(path, IMPLICIT._replace(after=last), ("c", "z", 1, 1e9))
    assert pairs(model.update(path).data, "c") == {"x": 1, "y": 1, "z": 1}


def test_options_for_the_file_do_not_touch_the_events(tmp_path):
    (tmp_path / "wide.csv").write_text("who,x,y,z\na,5,0,3\nb,0,4,1\n")
    path = write(tmp_path / "events.db", RATINGS, ("a", "x", 2, 1e9), ("1e+05", "y", None, 20240131.0))
    data = al.read([path, tmp_path / "wide.csv"], layout="wide", missing=0)
    assert (pairs(data, "a"), pairs(data, "1e+05")) == ({"x": 2, "z": 3}, {"y": None})
    assert data.to_frame()["time"].min() == 20240131.0


def test_a_database_alone_says_what_it_holds(tmp_path, capsys):
    rated = al.read(write(tmp_path / "r.db", PendingEvents("ratings", Scale(0, 100)), ("a", "x", 1, 1e9)))
    assert (rated.feedback, rated.scale, pairs(rated, "a")) == ("ratings", (0, 100), {"x": 1})
    bought = write(tmp_path / "i.db", IMPLICIT, ("a", "x", 4, 1e9), ("a", "x", 5, 1e9))
    assert pairs(al.read(bought), "a") == {"x": 9}
    assert pairs(al.read(bought, value_col="none"), "a") == {"x": 2}
    assert al.read(bought, time_col="none").times is None
    assert run(["inspect", str(bought)]) == 0
    assert "2 events" in capsys.readouterr().err
    with pytest.raises(al.AlsoLikedError, match="is empty"):
        al.read(write(tmp_path / "empty.db", IMPLICIT))


def test_values_for_another_model_are_ignored_with_a_warning(movies_model, tmp_path, caplog):
    path = write(tmp_path / "events.db", IMPLICIT, ("e", "1", 1, 1e9))
    write(path, PendingEvents("ratings", Scale(1, 10)), ("e", "2", 9, 1e9), ("e", "3", 4, 1e9))
    assert pairs(movies_model.update(path).data, "e") == {1: None, 2: None, 3: 4}
    assert "The value of 2 of the events" in caplog.text


def test_another_sqlite_file_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE orders (user, item)")
    with pytest.raises(al.AlsoLikedError, match="export its table as CSV"):
        al.read(tmp_path / "shop.db")


def test_a_batch_that_fails_halfway_leaves_nothing(tmp_path):
    with closing(EventDatabase(tmp_path / "events.db", create_with_mode=0o600)) as database:
        with pytest.raises(StorageError):
            database.add([Event("a", "x", 1, 1e9), Event("a", None, 1, 1e9)], "implicit")
        assert database.add([Event("a", "y", 1, 1e9)], "implicit") == 1
        assert database.of_user("a", IMPLICIT, 10) == [("y", 1, 1e9)]


@pytest.mark.parametrize(
    "time", [20240131, "20240131", 202401310000, "2024-01-31", 1706659200, 1706659200000]
)
def test_a_time_is_read_as_in_a_file(time):
    assert NewEvent.model_validate({"user": 1, "item": 1, "time": time}).time == 1706659200
