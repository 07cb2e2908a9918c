"""Served lists count as impressions, in the live state and in training. All data here is made up."""

import threading
import time
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.data.impressions import cover_enough
from alsoliked.data.live.activity import Activity
from alsoliked.events.log import Event
from alsoliked.events.served import ServedList, new_list_id
from alsoliked.events.sqlite import open_log
from alsoliked.model.live import recent
from alsoliked.server.event_log import following
from tests.reference.news import HOUR, START, newspaper
from tests.server.patience import wait_until
from tests.server.test_following import follower
from tests.server.test_pages import DAY, column, page, purchases, put

NOW = 1.79e9  # years after the purchases


@pytest.fixture(scope="module")
def model():
    return al.fit(purchases(), "item-knn")


@pytest.fixture
def store(tmp_path):
    with closing(open_log(tmp_path / "events.db", private_like=tmp_path)) as opened:
        yield opened


def served(user, items, at=NOW):
    return ServedList(new_list_id(at), at, user, "home", list(map(str, items)))


def ignored(worker, at, user="1"):
    """The items that the user has ignored by the time `at`, once for each time."""
    live, engine = worker.state.users([user])[0], worker.state.model.engine
    asked = engine.history_of(live.id, live.history, at=at)
    positions = asked.impressions.ignored.indices.tolist()
    return [engine.names.ids[item] for item in positions]


def listed(worker, user="1"):
    live = worker.state.users([user])[0]
    return {row.item: row.score for row in worker.state.model.recommend(live.id, 5, history=live.history)}


def shown(worker, user="1"):
    return [(each.item, each.time) for each in worker.state.users([user])[0].shown]


def test_an_ignored_item_sinks_as_if_it_had_been_posted_and_later_recovers(model, store, tmp_path):
    worker = follower(model, store)
    before, times = listed(worker), [NOW + hour * HOUR for hour in range(9)]
    best = next(iter(before))
    store.served.add([served("1", [best], at) for at in times])
    assert not worker.is_behind()
    worker.catch_up()
    assert listed(worker) == before
    worker.keep_up()
    assert next(iter(listed(worker))) != best
    with closing(open_log(tmp_path / "other.db", private_like=tmp_path)) as other:
        other.append([Event("1", str(best), None, at, kind="shown") for at in times], "implicit")
        assert listed(worker) == listed(follower(model, other)) == listed(follower(model, store))
    store.served.add([served("1", [79], NOW + 30 * DAY)])
    worker.keep_up()
    assert listed(worker) == before


def test_serving_changes_nothing_for_anybody_else_and_admits_no_item(model, store):
    worker = follower(model, store)
    live = worker.state.model
    store.served.add([served("1", [10, "unheard of"]), served(None, [11])])
    worker.keep_up()
    assert worker.state.model is live and not worker.state.has_moved and worker.n_pending == 0
    assert shown(worker) == [("10", NOW)]


def test_reloads_and_the_sites_own_report_of_a_page_count_once(model, store):
    store.served.add([served("1", [10], NOW + seconds) for seconds in (0, 30, 60)])
    store.append(
        [Event("1", "50", None, NOW + 61), Event("1", "10", None, NOW + 62, kind="shown")], "implicit"
    )
    assert ignored(follower(model, store), NOW + HOUR) == [10]


@pytest.mark.parametrize("weights", [None, {"buy": 1}])
def test_a_clicked_item_was_not_ignored_even_if_clicks_have_no_weight(store, weights):
    model = al.fit(purchases().with_columns(event=pl.lit("buy")), "item-knn", event_weights=weights)
    worker, one = follower(model, store), served("1", [10, 11])
    store.append([Event("1", "11", None, NOW + 1, kind="click", list_id=one.id)], "implicit")
    worker.catch_up()
    store.served.add([one])
    worker.keep_up()
    assert ignored(worker, NOW + HOUR) == ignored(follower(model, store), NOW + HOUR) == [10]


@pytest.mark.parametrize(("in_memory", "quick_to_redo"), [(1000, 1000), (0, 0)])
def test_impressions_follow_a_merge_and_go_with_an_erasure(
    model, store, monkeypatch, in_memory, quick_to_redo
):
    monkeypatch.setattr(recent, "MOST_IN_MEMORY", in_memory)
    monkeypatch.setattr(following, "_QUICK_TO_REDO", quick_to_redo)
    worker = follower(model, store)
    store.served.add([served("visitor", [10, "unheard of"]), served("1", [11], NOW + 1), served("2", [12])])
    worker.keep_up()
    store.merge("visitor", "1")
    store.served.add([served("visitor", [13], NOW + 2)])
    worker.keep_up()
    assert shown(worker) == shown(follower(model, store)) == [("10", NOW), ("11", NOW + 1), ("13", NOW + 2)]
    store.erase(["1"])
    for step in (worker.catch_up, worker.keep_up):
        step()
        assert shown(worker) == shown(worker, "visitor") == [] and shown(worker, "2") == [("12", NOW)]


def test_users_who_are_not_in_memory_have_the_same_latest_impressions(model, store, monkeypatch):
    users, roomy, cramped = list("12345"), follower(model, store), follower(model, store)
    store.served.add([served(user, range(70), NOW + step) for step in range(9) for user in users])
    roomy.keep_up()
    wanted = [shown(roomy, user) for user in users]
    monkeypatch.setattr(recent, "MOST_IN_MEMORY", 600)
    monkeypatch.setattr(following, "_LISTS_AT_ONCE", 5)
    cramped.keep_up()
    assert [shown(cramped, user) for user in users] == wanted and len(wanted[0]) == 500


def test_a_start_takes_only_the_latest_lists(model, store, monkeypatch):
    monkeypatch.setattr(following, "_SERVED_WITHIN", 2)
    store.served.add([served("1", [item], NOW + item) for item in range(5)])
    assert shown(follower(model, store)) == [("3", NOW + 3), ("4", NOW + 4)]


def test_a_request_waits_for_one_batch_of_lists_and_not_for_all(model, store, monkeypatch):
    monkeypatch.setattr(following, "_LISTS_AT_ONCE", 1)
    worker, order = follower(model, store), []
    store.served.add([served("1", [item]) for item in range(10, 30)])
    request = threading.Thread(target=worker.catch_up)
    add_served, caught_up = worker.state.add_served, worker._caught_up

    def add_while_a_request_comes(impressions):
        order.append("list")
        if len(order) == 1:
            request.start()
            while not worker._next_in_line.locked():
                time.sleep(0.001)
        add_served(impressions)

    def note_the_request(fold):
        if threading.current_thread() is request:
            order.append("request")
        return caught_up(fold)

    monkeypatch.setattr(worker.state, "add_served", add_while_a_request_comes)
    monkeypatch.setattr(worker, "_caught_up", note_the_request)
    worker.keep_up()
    request.join()
    assert order == ["list", "request"] + ["list"] * 19


def test_click_rates_wait_for_the_next_event_and_leave_strangers_out(store):
    log = newspaper(2, with_shown=True)
    model, item = al.fit(log, "two-stage:lists=300"), str(log.filter(event="click")["item"][-1])
    worker, later = follower(model, store), START + 2 * DAY + HOUR
    activity = next(each for each in model.engine.scorer.live_counts if isinstance(each, Activity))

    def showings(worker):
        live = worker.state.model
        return live.engine.now.of(activity).showings[-1, live.names.ids.position(item)]

    before = showings(worker)
    store.served.add([served("on a host with a wrong clock", [item], later + 365 * DAY)])
    worker.keep_up()
    store.served.add([served(user, [item], later) for at in range(2500) for user in (f"new {at}", None)])
    worker.keep_up()
    assert showings(worker) == before
    store.append([Event("new 0", item, None, later + 1, kind="click")], "implicit")
    worker.catch_up()
    assert showings(worker) == pytest.approx(before + 2500, rel=0.03)
    assert showings(follower(model, store)) == pytest.approx(showings(worker))


def test_pages_sink_what_was_ignored_but_reloads_more_entries_and_other_shelves_stay(model, server_for):
    forgetful = "from alsoliked.server.event_log import past_pages; past_pages._MOST_BEGINNINGS = 3"
    with (
        server_for(model, prelude=forgetful) as server,
        closing(open_log(server.events_file, private_like=server.events_file)) as log,
    ):
        for name in ("recommend", "popular"):
            put(server, name, shelf=name, n=3)

        def items(name, **body):
            return column(page(server, [name], user=1, **body)[name]["items"])

        first, popular, more = items("recommend"), items("popular"), items("recommend", offset=3)
        assert items("recommend") == first and not set(first) & set(more)
        earlier = [time.time() - hours * HOUR for hours in range(1, 12)]
        log.served.add([served("1", [first[0], popular[0]], at) for at in earlier])
        wait_until(lambda: first[0] not in items("recommend"))
        assert items("popular") == popular

        # User 2 opened their page some minutes ago, and has looked at further entries since.
        wanted = column(page(server, {"x": {"shelf": "recommend", "n": 6}}, user=2)["x"]["items"])
        opened = served("2", wanted[:3], time.time() - HOUR)._replace(placement="recommend")
        further = [served("2", wanted[:3], opened.time + 360 * step) for step in range(1, 9)]
        log.served.add([opened, *further])
        wait_until(lambda: column(server.get("/v1/users/2/recommendations?n=6")) != wanted)
        assert column(page(server, ["recommend"], user=2, offset=3)["recommend"]["items"]) == wanted[3:]

        # So many others open pages that only the log still knows when user 2 did.
        before = column(server.list_of(3))
        log.served.add([served(user, before[:1], at) for user in "543" for at in earlier])
        wait_until(lambda: column(server.list_of(3)) != before)
        assert column(page(server, ["recommend"], user=2, offset=3)["recommend"]["items"]) == wanted[3:]


def test_training_reads_lists_under_merged_ids_and_without_erased_users(store, tmp_path):
    purchases().write_csv(tmp_path / "orders.csv")
    store.served.add([served("visitor", [10, 11]), served("2", [12]), served(None, [13])])
    store.merge("visitor", "1")
    store.erase(["2"])
    data = al.read([tmp_path / "orders.csv", tmp_path / "events.db"])
    assert data.impressions.to_frame().select("user", "item").cast(pl.String).rows() == [
        ("1", "10"),
        ("1", "11"),
    ]
    assert data.report.how["database"] == "0 events, 2 impressions from served lists"


@pytest.mark.parametrize("days_later", [0, 1000])
def test_lists_that_led_to_few_of_the_events_leave_the_model_as_it_would_be(store, tmp_path, days_later):
    log = newspaper(2).drop("event", strict=False)
    log.write_csv(path := tmp_path / "clicks.csv")
    last = log.tail(20).select("user", "item", "time").rows()
    store.served.add([served(str(user), [item], at - 1 + days_later * DAY) for user, item, at in last])
    plain, model = (
        al.fit(source, "two-stage:lists=300") for source in (path, [path, tmp_path / "events.db"])
    )
    assert model.engine.scorer.live_counts and not model.engine.scorer.learnt_fatigue
    for user, *_ in last[:3]:
        assert np.allclose(*([row.score for row in each.recommend(user)] for each in (plain, model)))


@pytest.mark.parametrize(("seconds_later", "is_enough"), [(-5, True), (0, True), (5, False)])
def test_a_shelf_of_what_was_just_viewed_does_not_tell_how_people_came_to_it(seconds_later, is_enough):
    views = pl.DataFrame({"user": range(50), "item": range(50), "time": START + 10 * np.arange(50)})
    shown = views.with_columns(pl.col("time") + seconds_later, event=pl.lit("shown"))
    data = al.read(pl.concat([views.with_columns(event=pl.lit("view")), shown]))
    assert cover_enough(data) == is_enough
