"""Two hosts behind nginx, under posts, while the hosts and PostgreSQL are killed and models swap.

    python -m benchmarks.hosts
    python -m benchmarks.hosts --quick

Everything runs on loopback, on made-up purchases, for about a minute. It needs the programs of PostgreSQL
and nginx. It exits with 1 if an acknowledged event is lost or doubled, or the hosts end up disagreeing.
"""

import argparse
import http.client
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

import polars as pl

import alsoliked as al
from alsoliked.events.stores import location_of, open_for_reading
from benchmarks.postgres import free_port, program, running
from benchmarks.serving import SERVE, list_of, started

ITEMS, POSTERS, BATCH, EVENTS_OF_A_USER = 200, 3, 5, 50
PAUSE, QUICK_PAUSE = 0.02, 0.1  # seconds between two requests of one client
PATIENCE = 600  # seconds, after which a wait ends the run
NGINX = """
daemon off; master_process off; pid pid; events {{}}
http {{
    access_log off;
    client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c; uwsgi_temp_path d; scgi_temp_path e;
    upstream alsoliked {{
        server 127.0.0.1:{} fail_timeout=2s;
        server 127.0.0.1:{} fail_timeout=2s;
        keepalive 32;
    }}
    server {{
        listen 127.0.0.1:{};
        location / {{
            proxy_pass http://alsoliked;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_set_header Host $http_host;
        }}
    }}
}}
"""


def ask(port: int, path: str, body: object = None, method: str = "POST") -> Any:
    """The JSON of a GET, or of sending `body`. None for any failure."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        try:
            if body is None:
                connection.request("GET", path)
            else:
                connection.request(method, path, json.dumps(body), {"Content-Type": "application/json"})
            answer = connection.getresponse()
            return json.loads(answer.read()) if answer.status == 200 else None
        except (OSError, http.client.HTTPException):
            return None


def wait_until(is_so: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not is_so():
        if time.monotonic() > deadline:
            raise SystemExit("the hosts did not recover")
        time.sleep(PAUSE)


class Host:
    """One server, with a model file of its own. `stack` stops it."""

    def __init__(self, model_file: Path, database: str, stack: ExitStack) -> None:
        self.port, self._model_file, self._database, self._stack = free_port(), model_file, database, stack
        self._start()

    @contextmanager
    def killed(self) -> Iterator[None]:
        self._server.process.kill()
        yield
        self._start()

    @contextmanager
    def swapped(self) -> Iterator[None]:
        """Its model learns the events so far, so that the hosts are on different models."""
        label, file = self._label(), str(self._model_file)
        command = [sys.executable, "-c", SERVE, "update", file, self._database, "-o", file]
        if (update := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
            raise SystemExit(update.stderr)
        wait_until(lambda: self._label() != label)
        yield

    def serve_as(self, other: "Host") -> None:
        """Swap to the model of the `other` host."""
        Path(shutil.copy(other._model_file, self._model_file.with_suffix(".new"))).replace(self._model_file)
        wait_until(lambda: self._label() == other._label())

    def _label(self) -> str:
        return ask(self.port, "/v1/model")["label"]

    def _start(self) -> None:
        options = ["--events", self._database, "--port", str(self.port)]
        self._server = self._stack.enter_context(started(SERVE, "serve", str(self._model_file), *options))


class Clients:
    """The traffic, and what became of it in each phase. Each client waits `pause` between its requests."""

    def __init__(self, proxy: int, hosts: list[int], pause: float) -> None:
        self._proxy, self._hosts, self._pause = proxy, hosts, pause
        self.phase, self.stop = "", threading.Event()
        self.acknowledged: list[tuple[str, str]] = []
        """The user and item of each event. No two events have the same."""
        self.requests: dict[tuple[str, str], list[tuple[bool, float]]] = defaultdict(list)
        """Whether each request failed, and its seconds, by its phase and kind."""
        self.delays: list[float] = []
        self.n_held_up = 0
        """How many timed writes were acknowledged just before the database or the other host went."""
        self.n_outages = 0

    def post(self, client: int) -> None:
        """Post batches through nginx, and repeat each, with the same ids, until it is acknowledged."""
        for first in count(0, BATCH):
            user = f"buyer-{client}-{first // EVENTS_OF_A_USER}"
            items = [f"item-{number % ITEMS}" for number in range(first, first + BATCH)]
            events = [{"user": user, "item": item, "id": f"order-{first}"} for item in items]
            wait_until(partial(self._timed, "posts", "/v1/events", events))
            self.acknowledged += [(user, item) for item in items]
            if self.stop.wait(self._pause):
                return

    def browse(self) -> None:
        """Ask nginx for lists and pages, and repeat none."""
        for number in count():
            user = f"buyer-0-{number % 20}"
            self._timed("lists", list_of(user))
            self._timed("lists", "/v1/page", {"placements": ["home"], "user": user})
            if self.stop.wait(self._pause):
                return

    def time_delays(self) -> None:
        """Post a new user's first event to one host, and time until the other's list for them is personal."""

        def is_personal(port: int, user: str) -> bool:
            return bool((rows := ask(port, list_of(user))) and rows[0]["source"] != stranger)

        stranger = ask(self._proxy, list_of("a stranger"))[0]["source"]
        for number in count():
            writer, reader = self._hosts[:: 1 if number % 2 else -1]
            user, n_outages = f"newcomer-{number}", self.n_outages
            if ask(reader, "/healthz") and ask(writer, "/v1/events", [{"user": user, "item": "item-0"}]):
                start = time.perf_counter()
                wait_until(partial(is_personal, reader, user))
                if n_outages == self.n_outages:
                    self.delays.append(time.perf_counter() - start)
                else:
                    self.n_held_up += 1
            if self.stop.wait(self._pause * (number % 7)):  # uneven, so as not to keep step with the hosts
                return

    def _timed(self, kind: str, path: str, body: object = None) -> bool:
        start = time.perf_counter()
        has_failed = ask(self._proxy, path, body) is None
        self.requests[self.phase, kind].append((has_failed, time.perf_counter() - start))
        return not has_failed


def shop() -> al.Model:
    rows = [
        (f"user-{user}", f"item-{(7 * user + step) % ITEMS}") for user in range(1000) for step in range(8)
    ]
    return al.fit(pl.DataFrame(rows, ["user", "item"], orient="row"), "item-knn")


@contextmanager
def nginx(folder: Path, hosts: list[int]) -> Iterator[int]:
    (folder / "nginx.conf").write_text(NGINX.format(*hosts, port := free_port()))
    with subprocess.Popen([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as process:
        try:
            wait_until(lambda: ask(port, "/healthz"))
            yield port
        finally:
            process.terminate()


def in_the_log(database: str) -> Counter[tuple[str, str]]:
    with open_for_reading(location_of(database)) as log:
        events = chain.from_iterable(log.read())
        return Counter((event.user, event.item) for event in events if event.user.startswith("buyer"))


def in_the_histories(port: int, users: set[str]) -> Counter[tuple[str, str]]:
    rows = {user: ask(port, f"/v1/users/{user}/history?n={ITEMS}")["items"] for user in users}
    return Counter({(user, row["item"]): round(row["value"]) for user in users for row in rows[user]})


def report_requests(clients: Clients, phases: list[str]) -> None:
    print("| while | lists | failed | slowest | posts | failed | slowest |\n|---|" + "--:|" * 6)
    for phase in phases:
        cells = [phase]
        for kind in ("lists", "posts"):
            failures, seconds = zip(*clients.requests[phase, kind] or [(False, 0)], strict=True)
            cells += [
                f"{len(clients.requests[phase, kind]):,}",
                f"{sum(failures):,}",
                f"{max(seconds):.2f} s",
            ]
        print(f"| {' | '.join(cells)} |")
    if delays := clients.delays:
        print(
            f"\nFrom a write until the other host's list shows it: median {statistics.median(delays):.2f} s, "
            f"worst {max(delays):.2f} s, over {len(delays):,} writes."
        )
    if clients.n_held_up:
        print(f"Another {clients.n_held_up} came just before an outage, and were shown once it was over.")


def report_events(acknowledged: list[tuple[str, str]], database: str, hosts: list[int]) -> bool:
    """Print what is stored where, and tell whether that is every acknowledged event, once."""
    wanted, users = Counter(acknowledged), {user for user, _ in acknowledged}
    places = {"the log": in_the_log(database)}
    for number, port in enumerate(hosts, 1):
        wait_until(partial(ask, port, "/v1/events", []))  # after a write, a host first catches up
        places[f"the histories of host {number}"] = in_the_histories(port, users)
    print("\n| events in | acknowledged | stored | lost | doubled |\n|---|" + "--:|" * 4)
    for place, stored in places.items():
        counts = wanted, stored, wanted - stored, stored - wanted
        print(f"| {place} | {' | '.join(f'{each.total():,}' for each in counts)} |")
    return all(stored == wanted for stored in places.values())


def report_lists(users: set[str], hosts: list[Host]) -> bool:
    """Bring the hosts to one model, and tell whether they then give every user the same items."""
    first, second = hosts
    second.serve_as(first)

    def items(host: Host, user: str) -> list[str]:
        return [row["item"] for row in ask(host.port, list_of(user))]

    differing = sum(items(first, user) != items(second, user) for user in users)
    print(f"\nOn one model again, the hosts' lists differ for {differing:,} of {len(users):,} users.")
    return not differing


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="three short phases, to see that it works")
    is_quick = parser.parse_args(arguments).quick
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database, model, hosts = stack.enter_context(running()), shop(), []
        for name in ("1.model", "2.model"):
            model.save(folder / name)
            hosts.append(Host(folder / name, database.address, stack))
        ports = [host.port for host in hosts]
        proxy = stack.enter_context(nginx(folder, ports))
        clients = Clients(proxy, ports, QUICK_PAUSE if is_quick else PAUSE)
        ask(proxy, "/v1/placements/home", {"shelf": "recommend"}, "PUT")
        wait_until(lambda: all(ask(port, "/v1/placements/home") for port in ports))
        outages = {
            "host 1 is killed": hosts[0].killed,
            "the database is killed": database.killed,
            "host 2 is killed": hosts[1].killed,
            "the database hangs": database.hanging,
        }
        phases = {"all is well": nullcontext, "host 1 swaps": hosts[0].swapped, **outages}
        phases["host 2 swaps"] = hosts[1].swapped
        names, seconds = (list(phases)[1:4], 0.3) if is_quick else (list(phases), 4)
        jobs = [
            clients.browse,
            clients.time_delays,
            *(partial(clients.post, each) for each in range(POSTERS)),
        ]
        with ThreadPoolExecutor(len(jobs)) as threads:
            clients.phase = names[0]
            traffic = [threads.submit(job) for job in jobs]
            try:
                for clients.phase in names:
                    clients.n_outages += clients.phase in outages
                    with phases[clients.phase]():
                        time.sleep(seconds)
                    time.sleep(0.75 * seconds)  # the recovery belongs to the phase
            finally:
                clients.stop.set()
        for each in traffic:
            each.result()
        report_requests(clients, names)
        is_exact = report_events(clients.acknowledged, database.address, ports)
        do_agree = report_lists({user for user, _ in clients.acknowledged}, hosts)
    return 0 if is_exact and do_agree else 1


if __name__ == "__main__":
    sys.exit(main())
