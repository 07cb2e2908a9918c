"""Several hosts on one PostgreSQL: they follow each other, and serve on while it is down."""

import asyncio
import json
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from types import SimpleNamespace

import httpx
import polars as pl
import pytest

import alsoliked as al
from alsoliked.events.log import Change, Event, StorageError
from alsoliked.events.served import ServedList, new_list_id
from alsoliked.events.stores import location_of, open_log
from alsoliked.server import limits
from alsoliked.server.access import AccessControl
from alsoliked.server.app import App
from alsoliked.server.event_log.log_link import RemoteLogLink
from alsoliked.server.event_log.recording import ListRecorder
from alsoliked.server.models.reloader import CurrentModel
from alsoliked.server.settings import Settings
from alsoliked.server.transport.dispatcher import Dispatcher
from alsoliked.server.workers.shared_memory import SharedMemory
from tests.io.servers import started
from tests.server.conftest import Server
from tests.server.patience import PATIENCE, wait_until

ANEW = {"Connection": "close"}  # a new connection may reach any worker
EXPERIMENT = {"shelf": "popular", "n": 2, "experiment": {"arms": {"a": {}, "b": {"shelf": "recommend"}}}}
# No delay makes the database seem silent to this host, or to its workers.
PATIENT = f"""
from alsoliked.server.workers import supervisor
waits = "from alsoliked.server import limits; limits.SILENT_SECONDS = limits.DOWN_SECONDS = {PATIENCE}; "
waits += "from alsoliked.server.event_log import log_link; log_link._FAR_BEHIND = {PATIENCE}; "
supervisor._PROGRAM = waits + supervisor._PROGRAM
"""
FORGETFUL = """
from alsoliked.model.live import recent; recent.MOST_IN_MEMORY = 3
from alsoliked.server.models import reloader; reloader._LONGEST_RETRY_FOR_THE_LOG = 1
"""


def postgres():
    from benchmarks.postgres import running

    return running()


@pytest.fixture(scope="module")
def database():
    yield from started(postgres, "postgres", "psycopg")


@pytest.fixture(scope="module")
def model():
    """Made-up purchases."""
    rows = [(f"u{user}", f"i{(user + step) % 20}", 1.7e9 + user) for user in range(40) for step in range(4)]
    return al.fit(pl.DataFrame(rows, ["user", "item", "time"], orient="row"), "item-knn")


@contextmanager
def host(model, database, folder, *options, prelude=""):
    model.save(folder / "shop.model")
    server = Server(folder / "shop.model", "--events", database.address, *options, prelude=prelude)
    try:
        yield server
    finally:
        server.stop()
    assert "Traceback" not in server.log


@pytest.fixture(scope="module")
def first(model, database, tmp_path_factory):
    """It has two workers."""
    with host(model, database, tmp_path_factory.mktemp("first"), "--workers", "2", prelude=PATIENT) as server:
        yield server


@pytest.fixture(scope="module")
def second(model, database, tmp_path_factory):
    """It keeps only three events in memory, and soon tries a failed swap again."""
    with host(model, database, tmp_path_factory.mktemp("second"), prelude=FORGETFUL) as server:
        yield server


@pytest.fixture
def log(database, tmp_path):
    with closing(open_log(location_of(database.address), private_like=tmp_path)) as opened:
        yield opened


def history(server, user):
    answer = server.http.get(f"/v1/users/{user}/history", params={"n": 100}, headers=ANEW)
    return {row["item"]: row["value"] for row in answer.json()["items"]}


def sent(server, method, path, body=None):
    """Repeats a write until it is acknowledged, as a client should."""
    wait_until(lambda: server.http.request(method, path, json=body).status_code == 200)


def buy(server, user, *items):
    sent(server, "POST", "/v1/events", [{"user": user, "item": item, "id": "order"} for item in items])


def shelf(server, name, user):
    return server.post("/v1/page", {"placements": [name], "user": user})[name]


def lists_counted(log, name):
    return log.served.counts(name)["lists"].sum()


def test_the_benchmark_finds_no_event_lost_or_doubled(database, nginx_path, capsys):
    """It comes first, so that the other tests' hosts are not running beside its own."""
    from benchmarks import hosts

    assert hosts.main(["--quick"]) == 0
    rows = [
        line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| the log")
    ]
    ((_, acknowledged, stored, *_),) = rows
    assert acknowledged == stored != "0"


def test_a_write_is_in_effect_at_the_next_request_on_every_worker_of_its_host(first):
    for number in range(15):
        buy(first, "eager", f"i{number}")
        assert len(history(first, "eager")) == number + 1


def test_an_acknowledged_erasure_holds_on_every_worker_though_the_database_goes_next(database, first):
    assert history(first, "u30")
    sent(first, "DELETE", "/v1/users/u30")
    with database.hanging():  # these workers would wait for it, if they had anything left to take in
        assert [history(first, "u30") for _ in range(10)] == [{}] * 10


def test_every_kind_of_write_reaches_the_other_host(first, second):
    buy(first, "guest", "i1")
    wait_until(lambda: history(second, "guest") == {"i1": 1})
    sent(first, "POST", "/v1/users/u9/merge", {"from": "guest"})
    wait_until(lambda: "i1" in history(second, "u9"))
    sent(first, "DELETE", "/v1/users/u9")
    wait_until(lambda: history(second, "u9") == history(second, "guest") == {})
    sent(first, "PUT", "/v1/placements/all", {"shelf": "popular", "n": 20})
    wait_until(lambda: "all" in second.get("/v1/placements"))
    assert "i19" in [row["item"] for row in shelf(second, "all", None)["items"]]
    sent(first, "DELETE", "/v1/items/i19")
    wait_until(lambda: "i19" not in [row["item"] for row in shelf(second, "all", None)["items"]])


def test_a_visitors_token_is_good_on_the_other_host(first, second):
    visitor = first.post("/v1/visitors", None)
    token = {"Authorization": f"Bearer {visitor['token']}"}
    paths = [f"/v1/users/{user}/recommendations" for user in (visitor["user"], "u1")]
    assert [second.http.get(path, headers=token).status_code for path in paths] == [200, 403]


def test_hosts_on_different_models_count_each_event_once(model, database, first, second):
    buy(first, "u5", "i5", "i12")
    first.swap_to(model.update(database.address))
    sent(second, "POST", "/v1/events", [{"user": "u5", "item": "i12"}])
    wanted = {"i5": 2, "i6": 1, "i7": 1, "i8": 1, "i12": 2}
    wait_until(lambda: history(first, "u5") == history(second, "u5") == wanted)
    wait_until(lambda: first.get("/v1/model")["pending_events"] == 1)  # the other worker may answer this
    assert second.get("/v1/model")["pending_events"] > 1
    second.swap_to(al.load(first.model_file))
    wait_until(lambda: history(second, "u5") == wanted)


@pytest.mark.parametrize("padding", [0, limits.SMALL_REQUEST], ids=["small", "large"])
def test_a_write_is_checked_against_what_other_hosts_have_just_written(
    model, database, log, tmp_path, padding
):
    """This host has no background thread, so only a request can take the other's write in."""
    model.save(tmp_path / "shop.model")
    settings = Settings(tmp_path / "shop.model", location_of(database.address), key=None, public_key=None)
    shared, dispatcher = SharedMemory(settings), Dispatcher()
    current = CurrentModel([settings.sources[0].load()], settings, shared.metrics, shared.progress)
    app = App(current, dispatcher, AccessControl(settings, current.token_key, shared.rate_limit))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")
    body = json.dumps([{"item": f"new-{padding}"}]) + " " * padding
    with closing(current.events):
        log.record([Change("item", f"new-{padding}", {})])
        patch = client.patch("/v1/items", content=body, headers={"Content-Type": "application/json"})
        assert asyncio.run(patch).json() == {"stored": 1, "added": []}
        dispatcher.close(PATIENCE)


def test_a_list_whose_commit_went_unanswered_counts_once_and_a_refused_one_blocks_no_other(log, monkeypatch):
    def add_and_lose_the_answer(lists):
        monkeypatch.undo()
        log.served.add(lists)
        raise StorageError("the connection was lost")

    def served_to(*users):
        return [ServedList(new_list_id(now := time.time()), now, user, "kept", ["i1"]) for user in users]

    recorder = ListRecorder(log.served, "shop.model")
    recorder.add(served_to("ann", None))
    monkeypatch.setattr(log.served, "add", add_and_lose_the_answer)
    with pytest.raises(StorageError):
        recorder.store_all()
    recorder.add(served_to("bo", secrets.token_hex(2000), "cy"))
    recorder.store_all()
    assert lists_counted(log, "kept") == 4


@pytest.mark.parametrize("outage", ["killed", "hanging"])
def test_lists_go_on_while_the_database_is_down(model, database, second, log, outage):
    idle, erased = ("u20", "u21") if outage == "killed" else ("u22", "u23")
    sent(second, "PUT", f"/v1/placements/{outage}", EXPERIMENT)
    wait_until(lambda: outage in second.get("/v1/placements"))
    arms = {user: shelf(second, outage, user)["arm"] for user in (f"{outage}-{n}" for n in range(40))}
    person, *others = arms
    alias = next(user for user in others if arms[user] != arms[person])
    sent(second, "POST", f"/v1/users/{person}/merge", {"from": alias})
    sent(second, "DELETE", f"/v1/users/{erased}")
    learnt = history(second, idle)
    buy(second, idle, "i10", "i11", "i12", "i13")  # too many to stay in memory
    wait_until(lambda: len(history(second, idle)) == 8 and history(second, erased) == {})
    wait_until(lambda: lists_counted(log, outage) == 40)

    def post(number):
        return second.http.post("/v1/events", json=[{"user": outage, "item": "i1", "id": "once"}]).status_code

    with getattr(database, outage)():
        with ThreadPoolExecutor(20) as clients:
            posts = clients.map(post, range(20))
            assert history(second, idle) == learnt and history(second, erased) == {}
            assert shelf(second, outage, person)["arm"] == arms[person]
            second.post("/v1/page", {"placements": [outage], "user": idle, "offset": 2})
            for path in ("users/u1/recommendations", "items/i1/similar", "items/i1/audience", "model"):
                assert second.get(f"/v1/{path}")
            assert set(posts) == {503}
        wait_until(lambda: second.get("/healthz") == {"status": "degraded"})
        assert second.metric("event_database_down") == 1
        assert second.http.get("/v1/results").status_code == 503
        model.save(second.model_file)
        wait_until(lambda: "event database" in (second.get("/v1/model")["swap_error"] or ""))
    wait_until(lambda: second.get("/v1/model")["swap_error"] is None)
    wait_until(lambda: post(0) == 200 and second.get("/healthz") == {"status": "ready"})
    wait_until(lambda: history(second, outage) == {"i1": 1} and len(history(second, idle)) == 8)
    assert second.get("/v1/placements/{}/results", outage)["lists"] == 42


def test_a_signal_ends_a_host_whose_database_hangs(database, second):
    """It is the last to use that host."""
    sent(second, "PUT", "/v1/placements/last", {"shelf": "popular"})
    wait_until(lambda: "last" in second.get("/v1/placements"))
    with database.hanging():
        shelf(second, "last", "u1")
        assert second.stop() == 0


def test_the_benchmark_reports_an_event_that_is_lost_or_doubled(database, log, capsys):
    from benchmarks import hosts

    log.append([Event("buyer", "twice", None, 1.7e9 + step) for step in range(2)], "implicit")
    assert not hosts.report_events([("buyer", "twice"), ("buyer", "lost")], database.address, [])
    assert "| the log | 2 | 2 | 1 | 1 |" in capsys.readouterr().out


def test_hung_calls_are_ended_even_if_the_check_gets_no_connection_to_hang_on(monkeypatch):
    def check():
        time.sleep(0.01)
        raise StorageError("it cannot be reached")

    monkeypatch.setattr(limits, "SILENT_SECONDS", 0)
    monkeypatch.setattr(limits, "DOWN_SECONDS", PATIENCE)
    interrupted = threading.Event()
    link = RemoteLogLink(SimpleNamespace(name="events", check=check, interrupt=interrupted.set), None)
    with link.watching():
        assert interrupted.wait(PATIENCE)
    assert link.failure == "it cannot be reached"


def test_lists_stop_waiting_while_a_read_hangs_though_the_check_is_answered(monkeypatch):
    """That is so while a table is locked, as by VACUUM FULL."""
    monkeypatch.setattr(limits, "DOWN_SECONDS", 0)
    link, unlocked = RemoteLogLink(None, None), threading.Event()
    assert link.ask(unlocked.wait) is None
    monkeypatch.setattr(limits, "DOWN_SECONDS", PATIENCE)
    assert link.ask(lambda: "asked") is None
    unlocked.set()
    wait_until(lambda: link.ask(lambda: "asked"))
