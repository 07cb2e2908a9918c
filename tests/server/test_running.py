"""Swapping models, stopping, and being killed."""

import signal
import sqlite3
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from random import Random

import httpx
import pytest

import alsoliked as al
from benchmarks import serving


def test_no_request_fails_during_a_swap(changing, movies_model, sample_files, as_served):
    changing.swap_to(movies_model)
    new = al.fit(sample_files[0], "ease", items=sample_files[1])
    swapped = threading.Event()

    def ask(query):
        answers = [changing.list_of(11, **query)]
        while not swapped.is_set():
            answers.append(changing.list_of(11, **query))
        return [*answers, changing.list_of(11, **query)]

    with ThreadPoolExecutor(2) as pool:
        asking = [pool.submit(ask, query) for query in ({}, {"exclude": 99999})]
        try:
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
        start = len(changing.log)
        spoil(changing.model_file)
        changing.wait_for_log(f"Still serving the previous model: .*{cause}", start)
        assert changing.list_of(12) == before
    assert "alsoliked_model_swap_failures_total 2" in changing.http.get("/metrics").text
    changing.swap_to(movies_model)


def test_stopping_is_clean_and_events_outlive_it(start):
    server = start()
    server.post("/v1/events", [{"user": "new", "item": 9, "value": 5, "id": "once"}])
    listed = server.list_of("new")
    assert listed[0]["source"] == "model"
    for sign in (signal.SIGTERM, signal.SIGINT):
        assert server.list_of("new") == listed
        server.process.send_signal(sign)
        assert server.process.wait(30) == 0
        assert len(server.log.splitlines()) == 1
        assert [file.name for file in server.events_file.parent.glob("*.db*")] == ["own.model.events.db"]
        server = start() if sign == signal.SIGTERM else server


def test_a_deleted_database_is_not_written_to(start, tmp_path):
    server = start("--events", tmp_path / "mine.db")
    (tmp_path / "mine.db").unlink()
    assert server.http.post("/v1/events", json=[{"user": 1, "item": 9}]).status_code == 503
    assert "deleted or replaced" in server.log
    assert server.list_of(1)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs kill -9")
def test_kill_9_loses_and_doubles_nothing(start):
    random, numbers, acknowledged = Random(0), count(), set()

    def write(server, number, first_answer):
        """Send batches until the server dies, beginning with the one that got no answer last time."""
        while True:
            number = next(numbers) if number is None else number
            # Even batches carry ids and are retried. Odd ones have none, so nothing would hide a double.
            ids = [None if number % 2 else f"{number}.{item}" for item in range(5)]
            batch = [{"user": number, "item": item, "id": ids[item]} for item in range(5)]
            try:
                server.post("/v1/events", batch)
            except httpx.TransportError:
                return None if number % 2 else number
            acknowledged.add(str(number))
            first_answer.set()
            number = None

    in_doubt = [None] * 4
    for _ in range(20):
        server, first_answer = start(), threading.Event()
        with ThreadPoolExecutor(4) as pool:
            writers = [pool.submit(write, server, number, first_answer) for number in in_doubt]
            was_answering = first_answer.wait(30)
            time.sleep(random.uniform(0.02, 0.3))
            server.process.kill()
        assert was_answering
        assert server.process.wait() == -signal.SIGKILL
        in_doubt = [writer.result() for writer in writers]
    with closing(sqlite3.connect(server.events_file)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        stored = Counter(user for (user,) in connection.execute("SELECT user FROM events"))
    assert set(stored.values()) == {5}
    assert acknowledged <= stored.keys()


def test_the_benchmark_runs(capsys):
    serving.main(["--quick"])
    rows = [line.split("|") for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    assert [row[-2].strip() for row in rows] == ["errors", *"000000"]
