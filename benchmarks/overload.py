"""The latency of cheap requests beside costly, abandoned, idle and stalled clients, and the server's memory.

    python -m benchmarks.overload --data ratings.dat [-a SPEC] [--workers N]
    python -m benchmarks.overload --quick

Everything runs on loopback, against a server that this starts, for about a minute. The model must predict
ratings. The server may open 1,024 files, as under systemd, so this needs Linux or macOS.
"""

import json
import resource
import socket
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

import alsoliked as al
from benchmarks.serving import SERVE, Server, fitted, list_of, load, parser, some_pairs, started

FEW_FILES = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))\n"
ROUNDS = 2

Client = Callable[[Server, threading.Event, Counter[str]], None]
"""Troubles a server until the event is set, and counts what became of its requests."""


def post(path: str, body: bytes, missing: int = 0) -> bytes:
    head = (
        f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\nContent-Type: application/json\r\n"
    )
    return f"{head}Content-Length: {len(body) + missing}\r\n\r\n".encode() + body


def repeating(request: bytes, patience: float) -> Client:
    """Sends `request` again and again, and hangs up on any that takes over `patience` seconds."""

    def client(server: Server, stop: threading.Event, outcomes: Counter[str]) -> None:
        while not stop.is_set():
            with server.connect() as connection, connection.makefile("rb") as answer:
                connection.sendall(request)
                connection.settimeout(patience)
                try:
                    outcomes[status := answer.read()[9:12].decode()] += 1
                except TimeoutError:
                    outcomes[status := "abandoned"] += 1
            stop.wait(1 if status == "503" else 0.05)  # as Retry-After asks

    return client


def holding(count: int, sent: bytes) -> Client:
    """Opens `count` connections, sends these bytes on each, and then says nothing more."""

    def client(server: Server, stop: threading.Event, outcomes: Counter[str]) -> None:
        with ExitStack() as stack:
            connections = []
            for _ in range(count):
                connections.append(stack.enter_context(server.connect()))
                with suppress(ConnectionError):
                    connections[-1].sendall(sent)
            stop.wait()
            outcomes.update(map(fate, connections))

    return client


def fate(connection: socket.socket) -> str:
    connection.setblocking(False)
    try:
        return connection.recv(12)[9:].decode() or "closed"
    except BlockingIOError:
        return "held"
    except ConnectionError:
        return "closed"


@contextmanager
def beside(server: Server, clients: list[Client]) -> Iterator[tuple[Counter[str], list[float]]]:
    """Run the clients for the length of the block. Gives their outcomes, and samples of the memory."""
    stop, outcomes, memory = threading.Event(), Counter[str](), [server.megabytes()]

    def sample() -> None:
        while not stop.wait(0.5):
            memory.append(server.megabytes())

    jobs = [sample, *(partial(client, server, stop, outcomes) for client in clients)]
    threads = [threading.Thread(target=job) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        yield outcomes, memory
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def troubles(model: al.Model, scale: float) -> dict[str, list[Client]]:
    predictions = post("/v1/predictions", json.dumps(some_pairs(model, 10_000)).encode())
    unknown_keys = json.dumps({"history": [], **dict.fromkeys(map(str, range(110_000)), 0)}).encode()
    idle, stalled = int(1_100 * scale), int(200 * scale)
    return {
        "nothing": [],
        "4 clients asking for 10,000 predictions": [repeating(predictions, 60)] * 4,
        "16 that hang up after 0.2 s": [repeating(predictions, 0.2)] * 16,
        "a body of 110,000 unknown keys, repeatedly": [
            repeating(post("/v1/recommendations", unknown_keys), 60)
        ],
        f"{idle:,} idle connections": [holding(idle, b"")],
        f"{stalled} stalled uploads of 4 MB": [holding(stalled, post("/v1/events", b" " * 4_000_000, 1))],
    }


def measure(model: al.Model, model_file: Path, workers: int, scale: float) -> str:
    lines = [
        f"{model!r}; {workers} worker(s); one client asks for users' top 10\n",
        "| round | beside | lists | p50 (ms) | p99 (ms) | errors | most memory (MB) | the others got |",
        "|--:|---|--:|--:|--:|--:|--:|---|",
    ]
    options = ["--port", "0", "--workers", str(workers)]
    with started(FEW_FILES + SERVE, "serve", str(model_file), *options) as server:
        # With an event for each user, no list comes from the cache, and each prediction needs a fold-in.
        pairs = some_pairs(model, min(model.data.n_users, 10_000))
        server.ask("/v1/events", [pair | {"value": model.data.scale.high} for pair in pairs])
        lists = cycle([list_of(pair["user"]) for pair in pairs])
        for round_number in range(1, ROUNDS + 1):
            for name, clients in troubles(model, scale).items():
                with beside(server, clients) as (outcomes, memory):
                    end = time.monotonic() + 3.5 * scale
                    cheap = load(
                        server, lists, lambda sent, end=end: not sent or time.monotonic() < end, width=1
                    )
                p50, p99 = np.percentile(cheap.latencies, [50, 99]) * 1000
                others = ", ".join(f"{count} × {what}" for what, count in sorted(outcomes.items()))
                lines.append(
                    f"| {round_number} | {name} | {len(cheap.latencies):,} | {p50:.2f} | {p99:.2f} "
                    f"| {cheap.errors} | {max(memory):,.0f} | {others} |"
                )
        with beside(server, troubles(model, scale)["16 that hang up after 0.2 s"][:4]):
            time.sleep(scale)
        seconds = server.stop()
    return "\n".join([*lines, f"\nAfter four abandoned requests, SIGTERM stopped it in {seconds:.1f} s."])


def main(arguments: list[str] | None = None) -> None:
    command = parser(__doc__)
    command.add_argument("--workers", type=int, default=1)
    options = command.parse_args(arguments)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))  # for the clients
    with tempfile.TemporaryDirectory() as folder:
        model, model_file = fitted(options, folder, default_spec="item-knn")
        print(measure(model, model_file, options.workers, scale=0.02 if options.quick else 1))


if __name__ == "__main__":
    main()
