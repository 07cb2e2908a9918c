"""Use the installed `alsoliked` command as a newcomer would, from the demo to a running server.

It checks a system that the tests do not run on every day: python tools/walkthrough.py
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

TITLE = "全脂牛奶"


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
    with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
        return json.load(response)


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


def serve_and_look_after() -> None:
    command = [sys.executable, "-m", "alsoliked", "serve", "shop.model", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://[\d.:]+", line)))
            print(f"> alsoliked serve shop.model (at {url})", flush=True)
            ask(f"{url}/v1/events", [{"user": "ann", "item": 9, "value": 5}])
            assert ask(f"{url}/v1/users/ann/recommendations")[0]["source"] == "model"
            run("alsoliked backup shop.model.events.db -o backup.db")
            run("alsoliked update shop.model shop.model.events.db -o shop.model")
            deadline = time.monotonic() + 120
            while ask(f"{url}/v1/model")["pending_events"]:
                assert time.monotonic() < deadline, "the server did not swap to the new model"
                time.sleep(0.2)
            run("alsoliked retrain shop.model")
            run("alsoliked forget shop.model --user 3")
        finally:
            server.kill()
    run("alsoliked restore backup.db -o shop.model.events.db")
    run("alsoliked rollback shop.model")


if __name__ == "__main__":
    start = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            try_the_demo()
            train_and_update()
            serve_and_look_after()
        finally:
            os.chdir(start)  # Windows cannot delete the working folder
    print(f"Every step worked on {sys.platform}.")
