"""The shelves follow the live state. All the data is made up."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.errors import NotFoundError
from alsoliked.events.log import Event
from alsoliked.model import posted
from alsoliked.model.live.state import LiveState
from alsoliked.model.shelves.purchases import Purchases
from tests.reference.shop import opened

START, HOUR = 1_700_000_000, 3600
COUNTRIES = pl.DataFrame({"user": [f"u{n}" for n in range(500)], "country": ["Peru", "Chad"] * 250})


def reads(seed, hours, n_users):
    """Each hour brings an article, which is read for about three hours. Some people read it twice."""
    random, rows = np.random.default_rng(seed), []
    for hour in hours:
        for second in np.sort(random.integers(HOUR, size=120)).tolist():
            item = f"a{max(0, hour - random.choice(3, p=[0.6, 0.3, 0.1]))}"
            rows.append((f"u{random.integers(n_users)}", item, START + hour * HOUR + second))
    frame = pl.DataFrame(rows, ["user", "item", "timestamp"], orient="row")
    return frame.with_columns(
        rating=random.integers(1, 6, len(rows)),
        event=random.choice(["view", "purchase", "return"], len(rows), p=[0.6, 0.3, 0.1]),
        order_id=pl.col("user") + "-" + (pl.col("timestamp") // 60).cast(pl.String),
    )


COLUMNS = {
    "reads": ["timestamp"],
    "kinds": ["timestamp", "event"],
    "baskets": ["timestamp", "event", "order_id"],
    "ratings": ["timestamp", "rating"],
    "ordered": [],
}


@cache
def fitted(shape):
    rows = reads(0, range(40), 400).select("user", "item", *COLUMNS[shape])
    catalogue = pl.DataFrame({"item": ["a1", "a39", "a40"], "desk": ["sport", "sport", "arts"]})
    return al.fit(rows, "popular", users=COUNTRIES, items=catalogue, ordered=shape == "ordered")


def as_events(rows):
    return [
        Event(
            row["user"],
            row["item"],
            row.get("rating"),
            row["timestamp"],
            kind=row.get("event"),
            basket=row.get("order_id"),
        )
        for row in rows.to_dicts()
    ]


def after(model, events, batch=10**9):
    state = LiveState(model)
    for start in range(0, len(events), batch):
        state.add(events[start : start + batch])
    return state.model


def trends(model, **options):
    return {each.item: (each.score, each.users, each.growth, each.days) for each in model.trending(**options)}


@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.parametrize("shape", COLUMNS)
def test_trends_are_those_of_an_update_in_any_batching(shape, seed, tmp_path):
    model = fitted(shape)
    rows = reads(seed, range(39, 40 + 2 * seed), 600).select("user", "item", *COLUMNS[shape] or ["timestamp"])
    questions = [{}, {"segment": {"country": "Peru"}}, {"min_ratings": 60}]
    questions += [] if shape == "ordered" else [{"period": "30min"}, {"period": "5h"}]
    with opened(tmp_path / "events.db") as log:
        log.append(as_events(rows), model.data.feedback, model.data.scale)
    updated = model.update(tmp_path / "events.db")
    for live in (after(model, as_events(rows)), after(model, as_events(rows), 37)):
        assert any(model.names.ids.position(item) < 0 for item in trends(live))
        for question in questions:
            assert trends(live, **question) == trends(updated, **question)


def test_one_person_counts_once():
    now = START + 40 * HOUR
    crowd = [Event(f"new{n}", "scoop", None, now + n) for n in range(40)]
    fan = [Event("fan", item, None, now + n) for n in range(300) for item in ("scoop", "fan-mail")]
    found = trends(after(fitted("reads"), crowd + fan))
    assert found["scoop"][1] == 41 and "fan-mail" not in found


def test_equal_trends_go_by_id_and_not_by_which_came_first():
    events = [Event(f"new{n}", item, None, START + 40 * HOUR) for item in ("z", "y") for n in range(40)]
    assert [item for item in trends(after(fitted("reads"), events)) if item in "yz"] == ["y", "z"]


def test_only_the_latest_events_are_kept(monkeypatch):
    monkeypatch.setattr(posted, "MOST_POSTED", 200)
    events = as_events(reads(1, range(40, 50), 600).select("user", "item", "timestamp"))
    one_by_one, at_once = (after(fitted("reads"), events, batch) for batch in (7, len(events)))
    assert one_by_one.since.rows.times.tolist() == [event.time for event in events[-200:]]
    assert len(one_by_one.since.rows.times.base) < 400
    assert trends(one_by_one) == trends(at_once) != {}


def test_an_erased_user_leaves_the_trends():
    model = fitted("reads")
    users = model.data.users.listed[:150]
    state = LiveState(model)
    state.take_out(np.arange(150, dtype=np.int32))
    assert trends(state.model, period="2h") == trends(model.forget(users), period="2h")
    assert trends(state.model, period="2h") != trends(model, period="2h")


def test_the_models_rows_are_counted_once(monkeypatch):
    calls, count = [], Purchases.of
    monkeypatch.setattr(Purchases, "of", lambda *data, **how: calls.append(how) or count(*data, **how))
    state = LiveState(al.Model(fitted("reads").contents))
    for second in range(3):
        state.add([Event("u1", f"new{second}", None, START + 40 * HOUR + second)])
        state.model.trending(), state.model.together("a1")
    assert len(calls) == 2


def test_together_and_due_keep_their_counts_under_live_filters():
    rows = [(user, item, START + day * 86_400) for user in range(5) for day in (0, 7, 14) for item in "ab"]
    others = [(user, "c", START + 14 * 86_400) for user in range(5, 30)]
    frame = pl.DataFrame(rows + others, ["user", "item", "timestamp"], orient="row")
    model = al.fit(frame, "item-knn")
    live = after(model, [Event("new", item, None, START + 14 * 86_400 + 600) for item in ("b", "novel")])
    for filters in ({"min_ratings": 6}, {"active_within": "5min"}):
        assert live.together("a", **filters) == model.together("a") != []
        assert [each.item for each in live.due(0, **filters)] == ["b"]
    assert model.together("a", min_ratings=6) == []
    for rules in ({}, {"variety": 0.5}, {"boost": "item=novel:2"}, {"max_per": "item=1"}):
        assert live.together("novel", **rules) == []
        assert [each.neighbor for each in live.together(["novel", "a"], **rules)] == ["b"]
        assert len(live.due(0, history=[("novel", 1, START + day * 86_400) for day in (0, 7)], **rules)) == 2
    with pytest.raises(NotFoundError):
        live.audience("novel")


def test_rules_apply_to_trends_of_new_items():
    live = after(fitted("reads"), as_events(reads(1, range(40, 44), 600).select("user", "item", "timestamp")))
    for rules in ({"variety": 0.5}, {"boost": "desk=arts:2"}, {"max_per": "desk=1"}):
        assert trends(live, **rules).keys() == trends(live).keys() >= {"a43"}
