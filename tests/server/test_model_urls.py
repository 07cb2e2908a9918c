"""Models that are served from a URL. Every store is on loopback, and every credential is made up."""

import json
import os
import pickle
import stat
import sys
import threading
import traceback
from contextlib import closing, contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import obstore
import pytest

import alsoliked as al
from alsoliked.cli import run
from alsoliked.server import serve
from alsoliked.server.models import remote_file
from alsoliked.server.models.model_source import MAIN, ModelSource, model_location
from tests.server.conftest import Server
from tests.server.object_store import SECRET_KEY, leave_real_clouds_out
from tests.server.patience import wait_until

QUICK_CHECKS = "from alsoliked.server.models import remote_file; remote_file.CHECK_SECONDS = 0.05"


@pytest.fixture(scope="module")
def files(sample_files, tmp_path_factory):
    """The bytes of two models' files, by their algorithms."""
    path, found = tmp_path_factory.mktemp("files") / "any.model", {}
    for algorithm in ("popular", "item-knn"):
        al.fit(sample_files[0], algorithm).save(path)
        found[algorithm] = path.read_bytes()
    return found


@pytest.fixture
def web(files, monkeypatch):
    """A plain web server, which stands in for the other clouds too. It answers once `may_answer` is set."""
    site = SimpleNamespace(body=files["popular"], etag='"1"', status=200, cut_at=None, asked=[])
    site.may_answer = threading.Event()
    site.may_answer.set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append((self.path, self.headers["Authorization"]))
            site.may_answer.wait()
            if site.status != 200:
                return self.send_error(site.status, explain=self.path)
            is_known = site.etag and self.headers["If-None-Match"] == site.etag
            self.send_response(304 if is_known else 200)
            self.send_header("Content-Length", str(len(site.body)))
            self.send_header("Last-Modified", "Tue, 14 Nov 2023 22:13:20 GMT")
            if site.etag:
                self.send_header("ETag", site.etag)
            self.end_headers()
            self.wfile.write(b"" if is_known else site.body[: site.cut_at])
            return None

        def log_message(self, *_):
            pass

    monkeypatch.setattr(remote_file, "CHECK_SECONDS", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client that has seen enough hangs up
        site.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield site
        site.may_answer.set()
        server.shutdown()


@contextmanager
def serving(url, folder, *options):
    prelude = f"{QUICK_CHECKS}; import os; os.chdir({str(folder)!r})"
    server = Server(folder / "unused", *options, prelude=prelude, model_url=url)
    try:
        yield server
    finally:
        code = server.stop()
    assert (code, "Traceback" in server.log) == (0, False)


@contextmanager
def watching(url):
    source = ModelSource(MAIN, model_location(url))
    with source.watched():
        yield source


def refusal(*arguments, **options):
    with pytest.raises(al.AlsoLikedError) as caught:
        serve(*arguments, port=0, **options)
    told = traceback.format_exception(caught.value, limit=0)
    assert "hush" not in "".join(told) and "\n" not in str(caught.value)
    return str(caught.value)


def test_it_swaps_when_the_object_changes_and_outlasts_every_failure(object_store, files, tmp_path):
    object_store.bucket.put("a b/shop.model", files["popular"])
    with serving("s3://models/a b/shop.model", tmp_path) as server:
        events = tmp_path / "models-a-b-shop.model.events.db"
        assert f"events go to {events.name};" in server.log
        assert sys.platform == "win32" or stat.S_IMODE(events.stat().st_mode) == 0o600
        card = server.get("/v1/model")
        assert card["name"] == "shop.model"
        assert card["saved_at"] == object_store.bucket.head("a b/shop.model")["last_modified"].timestamp()

        with object_store.down():
            server.wait_for_log(
                "Still serving the previous model: cannot download s3://models/a b/shop.model"
            )
            assert "no usable answer" in server.get("/v1/model")["swap_error"] and server.list_of(1)
        server.wait_for_log("can be read again")
        assert server.get("/v1/model")["swap_error"] is None
        assert (server.metric("model_swaps_total"), server.metric("model_swap_failures_total")) == (0, 1)

        object_store.bucket.put("a b/shop.model", b"broken")
        server.wait_for_log("Still serving the previous model: s3://models/a b/shop.model is not")
        object_store.bucket.delete("a b/shop.model")
        server.wait_for_log("there is no such file")
        assert server.get("/v1/model")["label"] == card["label"]

        object_store.bucket.put("a b/shop.model", files["item-knn"])
        server.wait_for_log("Now serving the new s3://models/a b/shop.model: item-knn")
        assert server.get("/v1/model")["swap_error"] is None

        awaiting = " ".join(server.http.delete("/v1/users/1").json()["awaiting"])
        assert "`alsoliked forget`" in awaiting and "Upload the new file to s3://models/a b/shop" in awaiting


def test_workers_serve_a_signed_url_and_a_named_one_and_keep_the_secret(
    object_store, files, web, tmp_path, capfd
):
    object_store.bucket.put("signed.model", files["popular"])
    signed = obstore.sign(object_store.bucket, "GET", "signed.model", timedelta(hours=1))
    options = ["--workers", "2", "--model", f"new=http://ann:hush@{web.host}/new.model?sig=hush"]
    with serving(signed, tmp_path, *options, "--events", "events.db") as server:
        # While one store hangs, the supervisor goes on swapping the other model.
        web.may_answer.clear()
        object_store.bucket.put("signed.model", files["item-knn"])
        server.wait_for_log("Now serving the new .*/models/signed.model: item-knn")
        web.status = 403
        web.may_answer.set()
        server.wait_for_log("previous model 'new': .* refused access")
        card = server.get("/v1/model")
        assert "refused access" in card["models"][0]["swap_error"] and card["saved_at"]
        assert server.http.put("/v1/placements/home", json={"shelf": "popular"}).is_success
        server.post("/v1/page", {"placements": ["home"], "user": 1})
        server.get("/v1/placements/home/results")

        web.may_answer.clear()  # and it stops in good order while a store hangs
    assert run(["results", str(tmp_path / "events.db")]) == 0
    told = "".join(capfd.readouterr())
    assert f"is at {signed.partition('?')[0]}, so download it" in " ".join(told.split())
    written = [
        server.log,
        told,
        json.dumps(card),
        *(f.read_text("latin-1") for f in tmp_path.glob("events*")),
    ]
    for secret in ("hush", SECRET_KEY, signed.rpartition("=")[2]):
        assert not any(secret in text for text in written)
    assert set(web.asked) == {("/new.model?sig=hush", "Basic YW5uOmh1c2g=")}


@pytest.mark.parametrize("etag", ['"1"', None])
def test_only_a_whole_new_file_is_a_new_version(web, files, etag):
    web.etag = etag
    with watching(f"http://{web.host}/shop.model?sig=hush") as source:
        first = source.signature()
        wait_until(lambda: len(web.asked) > 3)
        assert (source.signature(), source.outage, source.saved_at()) == (first, None, 1.7e9)
        assert b"hush" not in pickle.dumps(source)

        web.cut_at, web.body, web.etag = 100, files["item-knn"], etag and '"2"'
        wait_until(lambda: source.outage)
        assert (source.signature(), source.load().model.spec) == (first, "popular")
        with closing(source.copy()) as being_served:
            web.cut_at = None
            wait_until(lambda: source.signature() != first)
            assert source.load().model.spec.startswith("item-knn")
            assert os.fstat(being_served.fileno()).st_size == len(files["popular"])


def test_the_other_clouds_are_asked_as_their_variables_say(web, monkeypatch):
    leave_real_clouds_out(monkeypatch)
    account = dict.fromkeys(["client_email", "private_key", "private_key_id"], "")
    account |= {"gcs_base_url": f"http://{web.host}", "disable_oauth": True}
    monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps(account))
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "shop")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "bWFkZSB1cA==")
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", f"http://{web.host}/shop")
    for url, path in [("gs://models/a", "/models/a"), ("az://models/a", "/shop/models/a")]:
        with watching(url) as source:
            assert source.load().model.spec == "popular" and path in dict(web.asked)


def test_the_endpoint_for_s3_alone_comes_first(object_store, files, web, monkeypatch):
    object_store.bucket.put("first.model", files["item-knn"])
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{web.host}")
    with watching("s3://models/first.model") as source:
        assert source.load().model.spec.startswith("item-knn")


@pytest.mark.parametrize(
    ("url", "variables", "message"),
    [
        ("s3://models/absent.model", {}, "cannot download s3://models/absent.model: there is no such file"),
        ("s3://absent/a.model", {}, "there is no such file"),
        ("s3://models/a.model", {"AWS_SECRET_ACCESS_KEY": "hush-hush"}, "refused access"),
        ("s3://models/a.model", {"AWS_ACCESS_KEY_ID": "hush\n"}, "AWS_ACCESS_KEY_ID"),
        ("s3://models/a.model", {"AWS_ENDPOINT_URL": "127.0.0.1"}, "AWS_ENDPOINT_URL must be an address"),
        ("s3://models/", {}, "names a bucket or host and a file"),
        ("s3://id:hush@models/a.model", {}, "cannot hold a login"),
        ("s3://models/a.model?token=hush", {}, "cannot hold a login"),
        ("ftp://ann:hush@127.0.0.1/a.model?hush", {}, "starts with s3://"),
        ("https://ann:hush/hush@127.0.0.1/a.model", {}, "bad host or port"),
    ],
)
def test_a_bad_start_is_one_error_and_leaves_nothing(
    object_store, url, variables, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert message in refusal(url)
    assert list(tmp_path.iterdir()) == []


def test_other_bad_starts_keep_the_secret_too(web, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url, web.body = f"http://{web.host}/a.model?hush=hush", b"not a model"
    assert refusal(url).startswith(f"http://{web.host}/a.model is not")
    assert "takes NAME=PATH" in refusal("any.model", model=url)
    assert "kept for the main model" in refusal("any.model", model={"default": url})
    web.status = 400
    assert "the status 400" in refusal(url)
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    assert "pip install 'alsoliked[cloud]'" in refusal(url)
