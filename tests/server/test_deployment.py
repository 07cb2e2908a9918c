"""The files of docs/deployment.md: the unit's command serves, behind a real nginx."""

import re
import shlex
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from alsoliked import load
from alsoliked.cli import run
from tests.server.patience import PATIENCE

PAGE = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text(encoding="utf-8")
SECRET, PUBLIC = re.findall(r"^ALSOLIKED_\w+_KEY=(.*)", PAGE, re.MULTILINE)[:2]
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def behind_nginx(nginx_path, folder, server):
    """Gives the address of the prefix. Only the ports differ from the page's, and TLS is left out."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    block = re.sub(r" *ssl_.*\n", "", re.search(r"```nginx\n(.*?)```", PAGE, re.DOTALL)[1])
    block = block.replace("443 ssl", f"127.0.0.1:{port}").replace(":8000;", f":{server.address[1]};")
    with running_nginx(nginx_path, folder, block, port):
        yield f"http://127.0.0.1:{port}/recommend"


@contextmanager
def running_nginx(nginx_path, folder, block, port):
    """Runs nginx with a `block` of the kind that /etc/nginx/conf.d holds, which listens on `port`."""
    paths = " ".join(f"{n}_temp_path {n};" for n in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; error_log error.log warn; events {{}} "
        f"http {{access_log access.log; {paths}\n{block}}}"
    )
    with subprocess.Popen([nginx_path, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as nginx:
        try:
            while not is_open(port):
                assert nginx.poll() is None
                time.sleep(0.02)
            yield
        finally:
            nginx.terminate()


@pytest.fixture(scope="module")
def site(nginx_path, shop_model, server_for, tmp_path_factory):
    options = shlex.split(re.search(r"serve shop\.model (.*)", PAGE)[1])
    with (
        server_for(shop_model, *options, key=SECRET, public_key=PUBLIC) as server,
        behind_nginx(nginx_path, tmp_path_factory.mktemp("nginx"), server) as address,
    ):
        yield address


def is_open(port):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture(scope="module")
def browser(chromium_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium_path, args=QUIET, timeout=1000 * PATIENCE
        )
        context = browser.new_context()
        context.set_default_timeout(1000 * PATIENCE)
        yield context


def test_ids_keys_and_limits_pass_through(site, shop_model):
    with httpx.Client(base_url=site, trust_env=False, timeout=PATIENCE) as http:
        assert (http.get("/healthz").status_code, http.get("/v1/model").status_code) == (200, 401)
        http.headers["Authorization"] = f"Bearer {SECRET}"
        for item in set(shop_model.data.items.values) - {".."}:
            assert http.get(f"/v1/items/{quote(item, safe='')}/similar").json()[0]["item"] == item
        assert http.get("/v1/items", params={"id": ["7"] + ["x" * 50] * 999}).json()[0]["item"] == "7"
        to_rank = {"user": "a/b", "items": [f"{number:x>1000}" for number in range(1_000)]}
        assert len(http.post("/v1/rank", json=to_rank).json()) == 1_000
        events = [{"user": "a/b", "item": "7", "id": f"{number:0>300}"} for number in range(10_000)]
        assert http.post("/v1/events", json=events).json()["stored"] == 10_000
        assert http.delete("/v1/users/a%2Fb").json()["events_deleted"] == 10_000


def test_no_id_reaches_a_log_of_nginx(nginx_path, start, tmp_path):
    (folder := tmp_path / "nginx").mkdir()
    server = start(key=SECRET)
    with (
        behind_nginx(nginx_path, folder, server) as site,
        httpx.Client(base_url=site, headers=server.http.headers, trust_env=False, timeout=PATIENCE) as http,
    ):
        path = "/v1/users/ann-4711/recommendations"
        answers = [http.get(path), http.get(site.replace("/recommend", "/mistyped") + path)]
        answers.append(http.post(path, content=bytes(5 << 20)))
        server.stop()
        answers.append(http.get(path))
    assert [answer.status_code for answer in answers] == [200, 404, 413, 502]
    assert [log.name for log in folder.glob("*.log") if "ann-4711" in log.read_text()] == []


def test_the_explorer_asks_for_the_key_under_the_prefix(site, browser, shop_model):
    page = browser.new_page()
    page.goto(site)
    page.get_by_label("API key").fill(PUBLIC)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That key was refused.", timeout=1000 * PATIENCE)
    page.get_by_label("API key").fill(SECRET)
    page.keyboard.press("Enter")
    popular = [each.title for each in shop_model.recommend(history=[])]
    expect(page.locator("ol .name")).to_have_text(popular, timeout=1000 * PATIENCE)
    assert page.url.startswith(f"{site}/")


def test_a_page_of_another_site_calls_it_from_the_browser(movies, start, browser):
    server = start("--allow-origin", movies.url, key=SECRET, public_key=PUBLIC)
    page = browser.new_page()
    page.goto(f"{movies.url}/healthz")  # any page of that other origin
    ask = """async ([url, key, body]) => {
        const headers = { Authorization: `Bearer ${key}`, "Content-Type": "application/json" };
        const answer = await fetch(url, { method: "POST", headers, body }).catch(() => null);
        return answer && [(await answer.json()).length, answer.headers.get("X-Unknown-Items")];
    }"""
    listed = page.evaluate(ask, [f"{server.url}/v1/recommendations", PUBLIC, '{"history": [1, 999]}'])
    assert listed == [10, "[999]"]
    page.evaluate(ask, [f"{server.url}/v1/events", SECRET, '[{"user": 1, "item": 1}]'])
    assert server.get("/v1/model")["pending_events"] == 0


def test_the_commands_of_the_crontab_run(start, sample_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server = start()
    assert run(["train", str(sample_files[0]), "-a", "item-knn", "-o", "own.model", "-q"]) == 0
    server.post("/v1/events", [{"user": 5_000, "item": 9, "value": 5}])
    assert re.search(r"^MAILTO=\S+@", PAGE, re.MULTILINE)
    commands = re.findall(r"&& alsoliked (.*)", PAGE)
    assert [run(shlex.split(each.replace("shop.", "own."))) for each in commands] == [0, 0, 0]
    assert load("own.model").data.users.position(5_000) >= 0
