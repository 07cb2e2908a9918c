"""Signing in: a visitor's past and future become a customer's. All the data is made up."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.events.log import Event, MergeError
from alsoliked.events.pending import Learner, PendingEvents
from alsoliked.events.sqlite import open_log
from alsoliked.model.live import recent
from alsoliked.model.public.live import LivePublic
from alsoliked.server.event_log.following import LogFollower

KEY, START = "open-sesame-0123456789", 1.7e9
WEIGHTS = {"view": 0.5, "buy": 4}
COLUMNS = ["user", "item", "event", "timestamp"]
MERGES = [
    ("visitor-1", "u1"),
    ("visitor-2", "visitor-3"),
    ("visitor-3", "new"),
    ("visitor-4", "u1"),
    ("u2", "u3"),
]
PEOPLE = {"visitor-1": "u1", "visitor-2": "new", "visitor-3": "new", "visitor-4": "u1", "u2": "u3"}


def made_up(seed, n, users, start):
    random = np.random.default_rng(seed)
    return [
        (
            str(random.choice(users)),
            f"i{random.integers(14)}",
            str(random.choice(list(WEIGHTS))),
            start + 3600 * step,
        )
        for step in range(n)
    ]


STORED = made_up(0, 120, [*(f"u{n}" for n in range(20)), "visitor-1", "visitor-2"], START)


def frame(rows, people=None):
    return pl.DataFrame(
        [((people or {}).get(user, user), *rest) for user, *rest in rows], COLUMNS, orient="row"
    )


def post(log, rows):
    log.append([Event(user, item, None, time, kind=kind) for user, item, kind, time in rows], "implicit")


def pairs(model):
    data = model.data
    rows = zip(data.pair_users().tolist(), data.indices.tolist(), data.values.tolist(), strict=True)
    return {(data.users[user], data.items[item]): value for user, item, value in rows}


@pytest.fixture(scope="module")
def model():
    return al.fit(frame(STORED), "item-knn", event_weights=WEIGHTS)


@pytest.fixture
def log(tmp_path):
    with closing(open_log(tmp_path / "shop.model.events.db", private_like=tmp_path)) as opened:
        yield opened


@pytest.mark.parametrize("seed", range(1, 7))
def test_a_worker_a_restart_and_an_update_agree(model, log, seed, monkeypatch):
    monkeypatch.setattr(recent, "MOST_IN_MEMORY", 5 if seed % 2 else 1000)

    def follower():
        return LogFollower(model, PendingEvents(log, Learner.of(model.data))), LivePublic(model)

    def figures(live):
        order = live.names.ids.each_position([f"i{n}" for n in range(14)])
        return np.array([live.stats.counts[order], live.stats.popularity[order], live.stats.last_seen[order]])

    worker, public = follower()
    state, rows = worker.state, made_up(seed, 60, [*PEOPLE, "u1", "u3", "u4", "new"], START + 1e6)
    for step, place in enumerate(np.random.default_rng(seed).permutation(len(MERGES))):
        post(log, rows[10 * step : 10 * step + 10])
        worker.catch_up()
        public.at(lambda: state.model)
        assert log.merge(*MERGES[place])
    post(log, rows[50:])
    worker.catch_up()
    assert worker.state is state  # the log was not folded afresh
    restarted, new_public = follower()
    updated = model.update(log.path)
    assert pairs(updated) == pairs(al.fit(frame(STORED + rows, PEOPLE), "popular", event_weights=WEIGHTS))
    np.testing.assert_allclose(figures(state.model), figures(restarted.state.model), rtol=1e-4)
    np.testing.assert_allclose(figures(state.model)[:2], figures(updated)[:2], rtol=1e-4)
    np.testing.assert_allclose(
        figures(public.at(lambda: state.model)),
        figures(new_public.at(lambda: restarted.state.model)),
        rtol=1e-4,
    )
    for id in ("u1", "visitor-2", "u3"):
        user = state.users([id])[0]
        assert user == restarted.state.users([id])[0]
        listed = state.model.recommend(user.id, 3, history=user.history)
        expected = updated.recommend(PEOPLE.get(id, id), 3)
        assert [row.score for row in listed] == pytest.approx([row.score for row in expected], rel=1e-4)


@pytest.mark.parametrize("spec", ["item-knn", "ials:factors=4"])
def test_train_retrain_and_forget_take_the_rows_of_files_too(log, tmp_path, spec):
    path, sales, added = (
        tmp_path / "shop.model",
        tmp_path / "sales.csv",
        [("visitor-4", "i1", "buy", START + 9e5)],
    )
    frame(STORED).write_csv(sales)
    al.fit(sales, spec, event_weights=WEIGHTS).update(frame(added)).save(path)
    post(log, posted := made_up(1, 10, list(PEOPLE), START + 1e6))
    for pair in MERGES:
        log.merge(*pair)

    def expected(rows):
        return pairs(al.fit(frame(rows, PEOPLE), "popular", event_weights=WEIGHTS))

    assert pairs(al.fit([sales, log.path], spec, event_weights=WEIGHTS)) == expected(STORED + posted)
    (tmp_path / "before.model").write_bytes(path.read_bytes())
    assert pairs(al.retrain(path, force=True)) == expected(STORED + added + posted)
    path.write_bytes((tmp_path / "before.model").read_bytes())
    al.forget(path, "visitor-4")
    for left in (al.load(path), al.retrain(path, force=True)):
        assert {"u1", "visitor-1", "visitor-4"}.isdisjoint(user for user, _ in pairs(left))


def test_an_export_that_is_read_again_after_a_merge_counts_once(log, tmp_path):
    frame(STORED).write_csv(sales := tmp_path / "sales.csv")
    model = al.fit(sales, "item-knn", event_weights=WEIGHTS)
    log.merge("visitor-1", "u1")
    frame(rows := [*STORED, ("visitor-1", "i1", "buy", START + 9e5)]).write_csv(sales)
    expected = pairs(al.fit(frame(rows, {"visitor-1": "u1"}), "popular", event_weights=WEIGHTS))
    assert pairs(model.update([sales, log.path])) == expected
    assert pairs(model.update(log.path).update(sales)) == expected


def test_the_later_of_two_ratings_stands_and_an_erased_past_is_not_merged(log):
    rows = [(user, item, 3.0, START) for user in range(1, 6) for item in range(4)]
    rows += [(8, 1, 5.0, START + 1), (8, 2, 1.0, START - 1), (9, 3, 1.0, START + 1)]
    model = al.fit(pl.DataFrame(rows, ["user", "item", "rating", "timestamp"], orient="row"), "bias")
    log.erase([9])
    assert log.merge("8", "1") and log.merge("9", "1")
    found = pairs(model.update(log.path))
    assert [found[1, item] for item in range(4)] == [3, 5, 3, 3] and len(found) == 20


def test_the_log_refuses_contradictions_and_an_erasure_outlives_a_restore(log, tmp_path):
    assert log.merge("first-id", "second-id") and log.merge("second-id", "third-id") and log.merge("x", "y")
    assert not log.merge("first-id", "second-id") and not log.merge("first-id", "third-id")
    head = log.head()
    for refused in (("x", "x"), ("third-id", "first-id"), ("second-id", "first-id"), ("first-id", "y")):
        with pytest.raises(MergeError):
            log.merge(*refused)
    assert log.head() == head
    post(log, [("first-id", "i1", "view", START), ("third-id", "i1", "view", START)])
    al.backup(log.path, tmp_path / "backup.db")
    assert log.erase(["second-id"]).events == 2
    log.close()
    assert b"-id" not in log.path.read_bytes()
    al.restore(tmp_path / "backup.db", log.path)
    assert b"-id" not in log.path.read_bytes()
    with closing(sqlite3.connect(log.path)) as connection:
        assert connection.execute("SELECT subject FROM changes").fetchall() == [("x",)]


def test_signing_in_over_http(model, server_for):
    with server_for(model, "--public-rate", "1000", key=KEY) as server:

        def as_page(token, path, body=None):
            method, headers = "GET" if body is None else "POST", {"Authorization": f"Bearer {token}"}
            return server.http.request(method, path, json=body, headers=headers)

        def history(user):
            return {row["item"] for row in server.get("/v1/users/{}/history", user, n=100)["items"]}

        def listed(token):
            return [row["item"] for row in as_page(token, "/v1/recommendations", {"history": []}).json()]

        visitor, ann = server.post("/v1/visitors", None), al.user_token("ann", key=KEY)
        strangers = listed(visitor["token"])
        server.post("/v1/events", [{"user": "ann", "item": strangers[0], "kind": "buy"}])
        as_page(visitor["token"], "/v1/events", [{"item": strangers[1], "kind": "view"}])
        for token, user, body, status in (
            (ann, "ann", {"from": visitor["user"]}, 403),
            (ann, "u1", {"token": visitor["token"]}, 403),
            (ann, "ann", {"token": "al1.00"}, 403),
            (visitor["token"], visitor["user"], {"token": ann}, 403),
            (KEY, "ann", {}, 422),
            (ann, "ann", {"token": visitor["token"]}, 200),
            (KEY, "ann", {"from": visitor["user"]}, 200),
            (KEY, "u1", {"from": visitor["user"]}, 409),
            (KEY, visitor["user"], {"from": "ann"}, 409),
        ):
            assert as_page(token, f"/v1/users/{user}/merge", body).status_code == status, (user, body)
        as_page(visitor["token"], "/v1/events", [{"item": strangers[2], "kind": "view"}])
        assert history("ann") == history(visitor["user"]) == set(strangers[:3])
        assert strangers[0] not in listed(ann)
        assert listed(visitor["token"]) == listed(al.user_token("nobody", key=KEY))
        learnt = history("visitor-1")
        server.post("/v1/users/ann/merge", {"from": "visitor-1"})
        assert history("ann") == learnt | set(strangers[:3])
        server.get("/v1/users/ann/due")
        erased = server.http.delete(f"/v1/users/{visitor['user']}").json()
        assert (erased["events_deleted"], erased["in_model"]) == (3, True)
        assert history("ann") == history("visitor-1") == set()
