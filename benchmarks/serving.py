"""The server under a bounded load on loopback, beside an empty FastAPI route in the same run.

python -m benchmarks.serving --data ratings.dat [-a SPEC]
python -m benchmarks.serving --quick
"""

import argparse
import json
import os
import re
import selectors
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import timeit
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count, cycle
from pathlib import Path
from urllib.parse import quote

import numpy as np
import psutil

import alsoliked as al
from alsoliked.io.sample import write_sample

CONNECTIONS = 8
ROUNDS = 5
EMPTY_ROUTE = """
import socket, sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.get("/")
async def empty(): pass
listener = socket.socket(proto=socket.IPPROTO_TCP)
listener.bind(("127.0.0.1", 0))
listener.listen()
print(f"at http://127.0.0.1:{listener.getsockname()[1]}/", file=sys.stderr, flush=True)
config = uvicorn.Config(app, log_level="error", access_log=False, proxy_headers=False, server_header=False)
uvicorn.Server(config).run([listener])
"""
SERVE = "from alsoliked.cli import main; main()"


@dataclass
class Load:
    seconds: float = 0.0
    latencies: list[float] = field(default_factory=list)
    errors: int = 0

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def __add__(self, other: "Load") -> "Load":
        return Load(
            self.seconds + other.seconds, self.latencies + other.latencies, self.errors + other.errors
        )


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[str]
    port: int

    def ask(self, path: str, body: object = None, method: str | None = None) -> bytes:
        content = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}{path}", content, headers, method=method
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as answer:
            return bytes(answer.read())

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def megabytes(self) -> float:
        """The memory of the server and its workers. On Linux, what they share is counted once."""
        parent = psutil.Process(self.process.pid)
        sizes = [each.memory_full_info() for each in (parent, *parent.children())]
        return sum(getattr(size, "pss", size.rss) for size in sizes) / 2**20

    def stop(self) -> float:
        """Send SIGTERM, and give the seconds until the server is gone."""
        start = time.perf_counter()
        self.process.terminate()
        self.process.wait()
        return time.perf_counter() - start


@contextmanager
def started(*arguments: str) -> Iterator[Server]:
    environment = os.environ | {"ALSOLIKED_API_KEY": "", "ALSOLIKED_PUBLIC_KEY": ""}
    command = [sys.executable, "-c", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stderr is not None
        try:
            said = ""
            while not (found := re.search(r"http://127\.0\.0\.1:(\d+)/", said)):
                if not (line := process.stderr.readline()):
                    raise SystemExit(f"the server did not start:\n{said}")
                said += line
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield Server(process, int(found[1]))
        finally:
            process.terminate()


def as_request(asked: str | tuple[str, object]) -> bytes:
    """A GET of a path, or a POST of a path and its JSON."""
    if isinstance(asked, str):
        return f"GET {asked} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode()
    body = json.dumps(asked[1])
    headers = f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"POST {asked[0]} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()


def load(server: Server, paths: Iterator, more: Callable[[int], bool], width: int = CONNECTIONS) -> Load:
    """Keep `width` requests in flight while `more(sent)`. Bare sockets, so the client takes little CPU."""
    result, sent = Load(), 0
    began: dict[socket.socket, float] = {}
    received: dict[socket.socket, bytes] = {}

    def send(connection: socket.socket) -> None:
        nonlocal sent
        if more(sent):
            sent, received[connection], began[connection] = sent + 1, b"", time.perf_counter()
            connection.sendall(as_request(next(paths)))

    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        start = time.perf_counter()
        for _ in range(width):
            connection = stack.enter_context(server.connect())
            selector.register(connection, selectors.EVENT_READ, connection)
            send(connection)
        while began:
            if not (ready := selector.select(60)):
                raise SystemExit("the server stopped answering")
            for key, _ in ready:
                if not (piece := key.data.recv(1 << 16)):
                    raise SystemExit("the server closed a connection")
                received[key.data] += piece
                head, _, body = received[key.data].partition(b"\r\n\r\n")
                if (length := re.search(rb"content-length: (\d+)", head)) and len(body) == int(length[1]):
                    result.latencies.append(time.perf_counter() - began.pop(key.data))
                    result.errors += not head.startswith(b"HTTP/1.1 200")
                    send(key.data)
        result.seconds = time.perf_counter() - start
    return result


def up_to(requests: int) -> Callable[[int], bool]:
    return lambda sent: sent < requests


def list_of(user: object) -> str:
    return f"/v1/users/{quote(str(user), safe='')}/recommendations"


def during_swap(server: Server, model_file: Path, paths: Iterator[str]) -> Load:
    def swap() -> None:
        shutil.copy(model_file, model_file.with_suffix(".new"))
        model_file.with_suffix(".new").replace(model_file)
        deadline = time.monotonic() + 120
        while b"alsoliked_model_swaps_total 1" not in server.ask("/metrics") and time.monotonic() < deadline:
            time.sleep(0.1)

    swapping = threading.Thread(target=swap)
    swapping.start()
    result = load(server, paths, lambda _: swapping.is_alive())
    if b"alsoliked_model_swaps_total 1" not in server.ask("/metrics"):
        raise SystemExit("the server did not swap to the new model")
    return result


def visitors(model: al.Model) -> Iterator[tuple[str, object]]:
    """Requests for the lists of people who have each seen ten items."""
    data, random = model.data, np.random.default_rng(0)
    while True:
        items = [data.items[item] for item in data.indices[random.integers(len(data), size=10)]]
        yield "/v1/recommendations", {"history": items}


def with_events(server: Server, model: al.Model, requests: int) -> Load:
    items = np.random.default_rng(0).permutation(model.data.n_items)
    value = model.data.scale.high if model.data.scale else 1
    events = [
        {"user": "keen", "item": model.data.items[item], "value": value} for item in np.resize(items, 500)
    ]
    server.ask("/v1/events", events)
    return load(server, cycle([list_of("keen")]), up_to(requests), width=1)


def some_pairs(model: al.Model, count: int) -> list[dict[str, object]]:
    """Pairs of a user and an item, with each user once before any repeats."""
    data, random = model.data, np.random.default_rng(0)
    users, items = (
        np.resize(random.permutation(data.n_users), count),
        random.integers(data.n_items, size=count),
    )
    return [
        {"user": data.users[user], "item": data.items[item]} for user, item in zip(users, items, strict=True)
    ]


def predictions(server: Server, model: al.Model, count: int) -> str:
    """The time of one request for many predictions, before and after each of its users has an event."""
    if not (model.data.scale and model.algorithm.predicts_ratings):
        return ""
    pairs = some_pairs(model, count)

    def milliseconds() -> float:
        return 1000 * min(timeit.repeat(lambda: server.ask("/v1/predictions", pairs), number=1, repeat=3))

    before, users = milliseconds(), dict.fromkeys(pair["user"] for pair in pairs)
    event = {"item": model.data.items[0], "value": model.data.scale.high}
    server.ask("/v1/events", [event | {"user": user} for user in users])
    return (
        f"{count:,} predictions for {len(users):,} users: {before:,.0f} ms, "
        f"and {milliseconds():,.0f} ms once each user has an event."
    )


def measure(model: al.Model, model_file: Path, requests: int) -> str:
    users = model.data.users.take(np.random.default_rng(0).permutation(model.data.n_users))
    lists, root = cycle(map(list_of, users)), cycle(["/"])
    strangers = (next(lists) if number % 2 else list_of(f"stranger {number}") for number in count())
    with started(EMPTY_ROUTE) as empty, started(SERVE, "serve", str(model_file), "--port", "0") as server:
        load(empty, root, up_to(requests // 50))
        load(server, (list_of(f"early {number}") for number in count()), up_to(requests // 50))
        # The server makes lists ahead, and keeps recent ones. Under a filter, it has to make each.
        baseline, first, made, again = Load(), Load(), Load(), Load()
        for some in np.array_split(users.head(requests // 5).to_list(), min(ROUNDS, len(users))):
            baseline += load(empty, root, up_to(len(some)))  # in turns, to meet the same moods of the machine
            first += load(server, map(list_of, some), up_to(len(some)))
            filtered = [f"{list_of(user)}?min_ratings=0" for user in some]
            made += load(server, iter(filtered), up_to(len(some)))
            again += load(server, iter(filtered), up_to(len(some)))
        before = server.megabytes()
        long_run = load(server, strangers, up_to(requests))
        after = server.megabytes()
        rows = {
            "empty FastAPI route": baseline,
            "a user's top 10, the first time": first,
            "a list that is made on request": made,
            "the same, asked again": again,
            "a posted history of 10": load(server, visitors(model), up_to(requests // 20)),
            "half of them for new users": long_run,
            "top 10, during a model swap": during_swap(server, model_file, lists),
            "top 10 with 500 events, one at a time": with_events(server, model, requests // 100),
        }
        predicted = predictions(server, model, requests // 10)
    lines = [
        f"{model!r}; {CONNECTIONS} connections\n",
        "| request | requests | per second | ratio to empty | p50 (ms) | p99 (ms) | errors |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for name, each in rows.items():
        p50, p99 = np.percentile(each.latencies, [50, 99]) * 1000
        lines.append(
            f"| {name} | {len(each.latencies):,} | {each.rate:,.0f} | {each.rate / baseline.rate:.2f} "
            f"| {p50:.2f} | {p99:.2f} | {each.errors} |"
        )
    memory = f"\nMemory: {before:,.1f} MB before {requests:,} requests, {after:,.1f} MB after."
    return "\n".join([*lines, memory, predicted])


def parser(description: str | None) -> argparse.ArgumentParser:
    command = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    command.add_argument("--data", help="interactions to train on; by default, the made-up sample")
    command.add_argument("--items", help="their catalogue, so that lists have titles")
    command.add_argument("-a", "--algorithm", help="a SPEC")
    command.add_argument("--model", type=Path, help="a saved model, in place of training one")
    command.add_argument("--quick", action="store_true", help="a few requests, to see that it runs")
    return command


def fitted(options: argparse.Namespace, folder: str, default_spec: str) -> tuple[al.Model, Path]:
    """The model that the options describe, and its file in `folder`."""
    data, items = (options.data, options.items) if options.data else write_sample(folder)
    model = (
        al.load(options.model)
        if options.model
        else al.fit(data, options.algorithm or default_spec, items=items)
    )
    model.save(model_file := Path(folder, "served.model"))
    return model, model_file


def main(arguments: list[str] | None = None) -> None:
    options = parser(__doc__).parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        model, model_file = fitted(options, folder, default_spec="item-knn" if options.quick else "auto")
        print(measure(model, model_file, 1_000 if options.quick else 100_000))


if __name__ == "__main__":
    main()
