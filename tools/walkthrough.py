"""Use the installed `alsoliked` command as a newcomer would, from the demo to a running server.

It checks a system that the tests do not run on every day: python tools/walkthrough.py
"""

import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

TITLE = "全脂牛奶"
HANG_SECONDS = 600


def run(command: str) -> str:
    """Run a line in the system's shell, and give what it printed."""
    print(f"> {command}", flush=True)
    done = subprocess.run(command, shell=True, capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(f"It exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


def ask(url: str, body: object = None) -> object:
    """The JSON answer of the server, to a POST if there is a body."""
    content = None if body is None else json.dumps(body).encode()
    request = Request(url, content, {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=HANG_SECONDS) as response:
        return json.load(response)


def wait_for(look: Callable[[], Any], failure: str) -> Any:
    """Call `look` until it finds something, and give that."""
    deadline = time.monotonic() + HANG_SECONDS
    while not (found := look()):
        assert time.monotonic() < deadline, failure
        time.sleep(0.2)
    return found


def try_the_demo() -> None:
    suggested = re.findall(
        r"^  (.* (?:recommend|predict|inspect) .*)$", run('alsoliked demo "my demo"'), re.M
    )
    assert len(suggested) >= 4
    for command in suggested:
        run(command)
    os.chdir("my demo")


def train_and_update() -> None:
    Path("titles.csv").write_text(f"item,title\n1,{TITLE}\n", encoding="utf-8")
    run("alsoliked train ratings.csv --items movies.csv -a item-knn -o shop.model")
    run("alsoliked update shop.model --items titles.csv -o shop.model")
    run("alsoliked recommend shop.model --like 2 --only 1 > list.txt")
    assert TITLE in Path("list.txt").read_text(encoding="utf-8")


def write_and_read_sqlite() -> None:
    run("alsoliked recommend shop.model --all -n 3 -o lists.db --output-table lists")
    with closing(sqlite3.connect("lists.db")) as database:
        assert database.execute("SELECT max(rank) FROM lists").fetchall() == [(3,)]
    run("alsoliked train lists.db --table lists --value-col none -a popular -o lists.model")


@contextmanager
def serving(*options: str) -> Iterator[str]:
    """Serve shop.model for the length of the block, and give the server's address."""
    arguments = ["serve", "shop.model", "--port", "0", *options]
    print(f"> alsoliked {' '.join(arguments)}", flush=True)
    log = Path("serve.log")
    with (
        log.open("w") as stream,
        subprocess.Popen([sys.executable, "-m", "alsoliked", *arguments], stderr=stream) as server,
    ):

        def address() -> re.Match[str] | None:
            assert server.poll() is None, f"the server exited with {server.returncode}"
            return re.search(r"(http://[\d.:]+)/", log.read_text(encoding="utf-8"))

        try:
            yield wait_for(address, "the server did not start")[1]
        except Exception:
            print(log.read_text(encoding="utf-8"), file=sys.stderr)
            raise
        finally:
            server.terminate()


def post_a_rating(url: str, user: str) -> None:
    ask(f"{url}/v1/events", [{"user": user, "item": 9, "value": 5}])
    assert ask(f"{url}/v1/users/{user}/recommendations")[0]["source"] == "model"


def serve_and_look_after() -> None:
    with serving() as url:
        post_a_rating(url, "ann")
        run("alsoliked backup shop.model.events.db -o backup.db")
        run("alsoliked update shop.model shop.model.events.db -o shop.model")
        wait_for(lambda: not ask(f"{url}/v1/model")["pending_events"], "the server did not swap models")
        run("alsoliked retrain shop.model")
        run("alsoliked forget shop.model --user 3")
    run("alsoliked restore backup.db -o shop.model.events.db")
    run("alsoliked rollback shop.model")


def serve_with_two_workers() -> None:
    with serving("--workers", "2") as url:
        post_a_rating(url, "bob")


if __name__ == "__main__":
    start = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            try_the_demo()
            train_and_update()
            write_and_read_sqlite()
            serve_and_look_after()
            if sys.platform != "win32":  # there, serve has one worker
                serve_with_two_workers()
        finally:
            os.chdir(start)  # Windows cannot delete the working folder
    print(f"Every step worked on {sys.platform}, with Python {sys.version.split()[0]}.")
