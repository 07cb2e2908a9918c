"""Several workers act as one server."""

import os
import shutil
import signal
import sqlite3
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count
from random import Random
from unittest.mock import Mock

import httpx
import polars as pl
import psutil
import pytest

import alsoliked as al
from alsoliked.server import limits, serve
from alsoliked.server.models.reloader import POLL_SECONDS
from alsoliked.server.workers.supervisor import _WorkerProcess
from tests.server.patience import PATIENCE, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no workers")


@pytest.fixture(scope="module")
def pair(movies_model, server_for):
    options = ("--workers", "2", "--public-rate", "0.000001")
    keys = {"key": "secret-key", "public_key": "public-key"}
    with server_for(movies_model, *options, **keys) as server:
        yield server


def workers_of(server):
    return [each for each in psutil.Process(server.process.pid).children() if is_running(each)]


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@contextmanager
def paused(worker):
    worker.suspend()
    try:
        yield
    finally:
        worker.resume()


def new_client(server):
    """One with no open connection to any worker."""
    return httpx.Client(base_url=server.url, headers=server.http.headers, timeout=PATIENCE, trust_env=False)


def from_each(server, ask):
    """What `ask` gives when each worker in turn is the only one that takes connections."""
    answers = []
    for other in workers_of(server):
        with paused(other), new_client(server) as http:
            answers.append(ask(http))
    assert len(answers) == 2
    return answers


def items_of(user):
    return lambda http: [each["item"] for each in http.get(f"/v1/users/{user}/recommendations").json()]


def test_events_erasures_metrics_and_the_rate_limit_are_shared(pair, movies_model):
    before = [each.item for each in movies_model.recommend(5)]
    assert from_each(pair, items_of(5)) == [before] * 2
    pair.post("/v1/events", [{"user": 5, "item": before[0], "value": 1}])
    assert [before[0] in items for items in from_each(pair, items_of(5))] == [False] * 2
    from_each(pair, items_of(6))
    assert pair.http.delete("/v1/users/6").status_code == 200
    popular = [each.item for each in movies_model.update(pair.events_file).recommend(history=[])]
    assert from_each(pair, items_of(6)) == [popular] * 2

    counted = 'alsoliked_requests_total{route="/v1/users/{id}/recommendations",status="200"} 8.0'
    for text in from_each(pair, lambda http: http.get("/metrics").text):
        assert counted in text
        assert "alsoliked_events_stored_total 1.0" in text
    public = {"Authorization": "Bearer public-key"}
    assert from_each(pair, lambda http: http.get("/v1/items", headers=public).status_code) == [200, 429]


def test_all_swap_and_a_file_overwritten_in_place_harms_none(pair, sample_files):
    model = al.fit(sample_files[0], "ease", items=sample_files[1])
    pair.swap_to(model)
    expected = [each.item for each in model.recommend(7)]
    assert from_each(pair, items_of(7)) == [expected] * 2

    start = len(pair.log)
    pair.model_file.write_bytes(pair.model_file.read_bytes()[:1000])
    pair.wait_for_log(r"Still serving the previous model: .*served\.model is damaged", start)
    survivor, victim = workers_of(pair)
    victim.kill()
    pair.wait_for_log("starting another", start)
    with paused(survivor), new_client(pair) as http:
        assert items_of(8)(http) == [each.item for each in model.recommend(8)]
        assert "damaged" in http.get("/v1/model").json()["swap_error"]
    assert pair.metric("model_swaps_total") == pair.metric("workers_replaced_total") == 1
    assert pair.metric("model_swap_failures_total") == pair.log.count("Still serving")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the memory maps")
def test_the_model_is_mapped_from_one_copy(pair):
    def mapped(worker):
        with open(f"/proc/{worker.pid}/maps") as maps:  # noqa: PTH123
            return {line.split()[4] for line in maps if "rw-p" in line and "(deleted)" in line}

    first, second = map(mapped, workers_of(pair))
    assert len(first & second) == 1


@pytest.mark.parametrize("sign", [signal.SIGTERM, getattr(signal, "SIGKILL", None)])
def test_no_worker_or_file_outlives_the_server(start, tmp_path, monkeypatch, sign):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    server = start("--workers", "2")
    workers = workers_of(server)
    assert server.list_of(1) and len(workers) == 2
    server.process.send_signal(sign)
    assert server.process.wait(PATIENCE) == (0 if sign == signal.SIGTERM else -sign)
    wait_until(lambda: not any(map(is_running, workers)))
    assert (list(temporary.iterdir()), len(server.log.splitlines())) == ([], 1)


def test_cleaning_the_temporary_folder_and_a_python_without_memfd_do_no_harm(start, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    prelude = "import os; vars(os).pop('memfd_create', None)"
    server = start("--workers", "2", prelude=prelude)
    listed = from_each(server, items_of(1))
    shutil.rmtree(temporary)
    workers_of(server)[0].kill()
    server.wait_for_log("starting another")
    wait_until(lambda: len(workers_of(server)) == 2)
    assert from_each(server, items_of(1)) == listed
    assert server.metric("requests_total", route="/v1/users/{id}/recommendations", status="200") == 4


@pytest.mark.parametrize("place", [0, 1])
def test_a_hung_worker_is_replaced_though_a_swap_is_waiting_for_it(start, movies_model, tmp_path, place):
    # The supervisor is patient until this file exists, so that a slow start does not count as a hang.
    impatient = tmp_path / "impatient"
    prelude = f"""
import os, threading, time
def lose_patience():
    while not os.path.exists({str(impatient)!r}):
        time.sleep(0.02)
    limits.HUNG_SECONDS = 5
    while os.path.exists({str(impatient)!r}):
        time.sleep(0.02)
    limits.HUNG_SECONDS = float("inf")
threading.Thread(target=lose_patience, daemon=True).start()
"""
    server = start("--workers", "2", prelude=prelude)
    hung = workers_of(server)[place]
    hung.suspend()
    movies_model.save(server.model_file)
    impatient.touch()
    server.wait_for_log(f"Worker {hung.pid} has not responded")
    impatient.unlink()
    server.wait_for_log("Now serving")
    server.wait_for_log("a worker had stopped responding")
    server.wait_for_log("starting another")
    assert not is_running(hung)
    assert server.metric("model_swap_failures_total") == (place == 0)  # only the first worker decides
    wait_until(lambda: len(workers_of(server)) == 2)
    assert from_each(server, items_of(1)) == [[each.item for each in movies_model.recommend(1)]] * 2


def test_only_an_unbroken_silence_after_the_first_beat_is_a_hang():
    worker, allowed = object.__new__(_WorkerProcess), round(limits.HUNG_SECONDS / POLL_SECONDS) - 1
    worker.process, worker._missed_beats = Mock(**{"poll.return_value": None}), None
    for has_beaten in [False] * 2 * allowed + ([True] + [False] * allowed) * 2:
        worker.kill_if_hung(has_beaten)
    worker.process.kill.assert_not_called()
    worker.kill_if_hung(False)
    worker.process.kill.assert_called_once()


def test_what_cannot_work_is_refused(tmp_path, monkeypatch):
    with pytest.raises(al.AlsoLikedError, match="cannot read"):
        serve(tmp_path / "absent.model", port=0, workers=2)
    with pytest.raises(al.AlsoLikedError, match="from 1 to 64"):
        serve("a.model", port=0, workers=0)
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(al.AlsoLikedError, match="needs Linux or macOS"):
        serve("a.model", port=0, workers=2)


def test_20_kills_during_writes_and_swaps_lose_and_double_nothing(start, tmp_path):
    rows = [(f"old {user}", item) for user in range(20) for item in range(5) if (user + item) % 3]
    model = al.fit(pl.DataFrame(rows, ["user", "item"], orient="row"), "item-knn")
    model.save(tmp_path / "own.model")
    random, numbers, acknowledged, finished = Random(0), count(), set(), threading.Event()
    servers = [start("--workers", "2")]

    def write():
        while not finished.is_set():
            # Even batches carry ids and are retried. Odd ones have none, so nothing would hide a double.
            number = next(numbers)
            batch = [
                {"user": number, "item": i, "id": None if number % 2 else f"{number}.{i}"} for i in range(5)
            ]
            while not (is_stored := stored_by(servers[-1], batch)) and number % 2 == 0:
                pass
            if is_stored:
                acknowledged.add(str(number))

    def stored_by(server, batch):
        time.sleep(0.01)
        with suppress(httpx.TransportError):
            return server.http.post("/v1/events", json=batch, headers={"Connection": "close"}).is_success

    def is_writing(since):
        return len(acknowledged) > since + 3 or any(job.done() for job in jobs)

    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(write) for _ in range(3)]
        try:
            for kill in range(20):
                wait_until(partial(is_writing, len(acknowledged)))
                model = model.update(servers[-1].events_file)
                if kill % 5 == 1:  # just after a swap
                    servers[-1].swap_to(model)
                else:  # before or during one, which begins within half a second
                    model.save(servers[-1].model_file)
                    time.sleep(random.uniform(0.2, 0.6))
                wait_until(lambda: workers_of(servers[-1]))
                workers = workers_of(servers[-1])
                if kill % 7 == 3:  # everything at once, as a power cut or the OOM killer would
                    for process in (servers[-1].process, *workers):
                        os.kill(process.pid, signal.SIGKILL)
                    servers.append(start("--workers", "2"))
                else:  # the one that has been answering longest
                    min(workers, key=psutil.Process.create_time).kill()
        finally:
            finished.set()
    for job in jobs:
        job.result()

    server = servers[-1]
    with closing(sqlite3.connect(server.events_file)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        stored = Counter(user for (user,) in connection.execute("SELECT user FROM events"))
    assert set(stored.values()) == {5}
    assert acknowledged <= stored.keys()
    learnt = model.update(server.events_file).data.to_frame().filter(~pl.col("user").str.starts_with("old"))
    assert (len(learnt), set(learnt["value"])) == (5 * len(stored), {1})
    for user in random.sample(sorted(acknowledged), 30):
        assert [each["value"] for each in server.get("/v1/users/{}/history", user)["items"]] == [1] * 5
    assert not any("Traceback" in each.log for each in servers)
