"""Swapping models, and stopping."""

import signal
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import pytest

import alsoliked as al
from alsoliked.events.log import StorageError
from alsoliked.server.models.model_source import MAIN, ModelSource
from alsoliked.server.models.reloader import ModelReloader
from benchmarks import serving
from tests.server.patience import PATIENCE, PATIENT_SERVER


def test_no_request_fails_during_a_swap(changing, movies_model, sample_files, as_served):
    changing.swap_to(movies_model)
    new = al.fit(sample_files[0], "ease", items=sample_files[1])
    asked, swapped = threading.Barrier(3, timeout=PATIENCE), threading.Event()

    def ask(query):
        answers = [changing.list_of(11, **query)]
        asked.wait()
        while not swapped.is_set():
            answers.append(changing.list_of(11, **query))
        return [*answers, changing.list_of(11, **query)]

    with ThreadPoolExecutor(2) as pool:
        asking = [pool.submit(ask, query) for query in ({}, {"exclude": 99999})]
        try:
            asked.wait()
            changing.swap_to(new)
        finally:
            swapped.set()
    before, after = (as_served(11, model.recommend(11)) for model in (movies_model, new))
    for answers in (each.result() for each in asking):
        old = answers.count(before)
        assert 0 < old < len(answers)
        assert answers == [before] * old + [after] * (len(answers) - old)


def test_a_broken_or_missing_file_leaves_the_old_model_serving(changing, movies_model):
    changing.swap_to(movies_model)
    before, whole = changing.list_of(12), changing.model_file.read_bytes()
    for spoil, cause in (
        (lambda file: file.write_bytes(whole[: len(whole) // 2]), "truncated"),
        (lambda file: file.unlink(), "cannot read"),
    ):
        start, failures = len(changing.log), changing.metric("model_swap_failures_total")
        spoil(changing.model_file)
        changing.wait_for_log(f"Still serving the previous model: .*{cause}", start)
        assert changing.list_of(12) == before
        assert changing.metric("model_swap_failures_total") > failures
    assert "cannot read" in changing.get("/v1/model")["swap_error"]
    changing.swap_to(movies_model)
    assert changing.get("/v1/model")["swap_error"] is None


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_stopping_is_clean_and_events_outlive_it(start):
    server = start()
    server.post("/v1/events", [{"user": "new", "item": 9, "value": 5, "id": "once"}])
    listed = server.list_of("new")
    assert listed[0]["source"] == "model"
    for sign in (signal.SIGTERM, signal.SIGINT):
        assert server.list_of("new") == listed
        server.process.send_signal(sign)
        assert server.process.wait(PATIENCE) == 0
        assert len(server.log.splitlines()) == 1
        assert [file.name for file in server.events_file.parent.glob("*.db*")] == ["own.model.events.db"]
        server = start() if sign == signal.SIGTERM else server


@pytest.mark.skipif(sys.platform == "win32", reason="Windows lets nobody delete an open file")
def test_a_deleted_database_is_not_written_to(start, tmp_path):
    server = start("--events", tmp_path / "mine.db")
    assert server.http.head("/healthz").status_code == 200
    (tmp_path / "mine.db").unlink()
    assert server.http.get("/healthz").status_code == 503
    assert server.http.post("/v1/events", json=[{"user": 1, "item": 9}]).status_code == 503
    assert server.log.count("deleted or replaced") == 1
    assert server.list_of(1)


def test_a_locked_database_holds_up_neither_lists_nor_a_swap(changing, movies_model):
    with closing(sqlite3.connect(changing.events_file, isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        changing.swap_to(movies_model)
        assert changing.list_of(1)
    assert changing.post("/v1/events", [{"user": "after the lock", "item": 1}])["stored"] == 1


def test_a_failed_swap_is_tried_again_and_reported_once(tmp_path, monkeypatch, caplog):
    reloader, attempts, failures = ModelReloader(ModelSource(MAIN, tmp_path / "a.model"), Mock()), [], []

    def swap(source):
        attempts.append(time.monotonic())
        if len(attempts) < 6:
            raise StorageError("the database is locked")
        return "popular"

    (tmp_path / "a.model").touch()
    for quarter in range(200):
        monkeypatch.setattr(time, "monotonic", lambda quarter=quarter: quarter / 4)
        reloader.poll(swap, lambda name, reason: failures.append(reason))
    assert (attempts, failures) == ([0.25, 2.25, 6.25, 14.25, 22.25, 30.25], ["the database is locked"])
    assert caplog.text.count("Still serving") == 1


def test_a_retry_does_not_blame_a_file_that_changed_under_it(tmp_path):
    path, failures = tmp_path / "a.model", []
    reloader = ModelReloader(ModelSource(MAIN, path), Mock())

    def swap(source):
        path.unlink(missing_ok=True)
        raise al.AlsoLikedError("cannot read it")

    path.touch()
    for _ in range(6):
        reloader.poll(swap, lambda name, reason: failures.append(reason))
    assert failures == ["cannot read it"]


def test_failures_are_counted_from_zero_and_durations_add_up(start):
    server, route = start(), "/v1/users/{id}/recommendations"
    assert f'alsoliked_requests_total{{route="{route}",status="503"}} 0.0' in server.http.get("/metrics").text
    assert server.list_of(1) and server.list_of(2) and server.http.get("/nowhere").status_code == 404
    assert server.metric("requests_total", route="none", status="404") == 1
    assert server.metric("request_duration_seconds_count", route=route) == 2
    assert server.metric("request_duration_seconds_bucket", route=route, le="+Inf") == 2
    assert server.metric("request_duration_seconds_sum", route=route) > 0


@pytest.mark.skipif(sys.platform == "win32", reason="measures memory as Linux and macOS report it")
def test_the_benchmark_runs(capsys, monkeypatch):
    monkeypatch.setattr(serving, "SERVE", PATIENT_SERVER + serving.SERVE)
    serving.main(["--quick"])
    rows = [line.split("|") for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    assert [row[-2].strip() for row in rows] == ["errors", *"0" * 8]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on open files")
def test_the_overload_benchmark_runs(capsys, monkeypatch):
    from benchmarks import overload

    monkeypatch.setattr(overload, "SERVE", PATIENT_SERVER + overload.SERVE)
    overload.main(["--quick"])
    rows = [line.split("|") for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    assert [row[6].strip() for row in rows] == ["errors", *"0" * 12]
