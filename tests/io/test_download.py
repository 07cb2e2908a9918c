"""Downloading, from a server of the tests' own."""

import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

import alsoliked as al
from alsoliked.cli import run
from alsoliked.io import download as downloading
from alsoliked.io.download import download

MADE_UP = {
    "ml-10M100K/ratings.dat": "1::1::5::1000000000\n1::2::3::1000000001\n2::1::4::1000000002\n",
    "ml-10M100K/movies.dat": "1::Made Up::Comedy\n2::Also Made Up::Drama\n",
    "ml-10M100K/README.html": "terms",
}


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return content.getvalue()


@pytest.fixture
def mirror(monkeypatch):
    site = SimpleNamespace(body=zipped(MADE_UP), status=200, unsent=0, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(self.path)
            self.send_response(site.status)
            self.send_header("Content-Length", str(len(site.body) + site.unsent))
            self.end_headers()
            self.wfile.write(site.body)

        def log_message(self, *_):
            pass

    made_up = downloading.DataSet("made up", hashlib.md5(site.body).hexdigest())
    monkeypatch.setitem(downloading.DATA_SETS, "ml-10m", made_up)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        site.url = f"http://127.0.0.1:{server.server_port}/sets"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield site
        server.shutdown()


def test_the_command_shows_the_terms_and_leaves_data_that_reads(mirror, tmp_path, capsys):
    assert run(["download", "ML-10M", str(tmp_path / "new"), "--mirror", mirror.url, "--quiet"]) == 0
    out, err = capsys.readouterr()
    assert mirror.asked == ["/sets/ml-10m.zip"]
    assert "commercial use needs their permission" in err
    assert f"alsoliked train {tmp_path / 'new' / 'ml-10m'}" in out
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["ml-10m"]
    data = al.read(tmp_path / "new" / "ml-10m")
    assert len(data) == 3
    assert data.catalogue.table["title"].to_list() == ["Made Up", "Also Made Up"]


def test_what_is_there_is_neither_fetched_again_nor_replaced(mirror, tmp_path):
    ratings = download("ml-10m", tmp_path, mirror=mirror.url) / "ratings.dat"
    ratings.write_text("edited")
    download("ml-10m", tmp_path, mirror=mirror.url)
    assert (ratings.read_text(), len(mirror.asked)) == ("edited", 1)
    ratings.rename(ratings.with_name("mine.txt"))
    with pytest.raises(al.AlsoLikedError, match="holds something else"):
        download("ml-10m", tmp_path, mirror=mirror.url)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 404}, "404"),
        ({"unsent": 100}, "cannot download"),
        ({"body": b"<html>Sign in to the network</html>"}, "not a zip"),
        ({"body": zipped(MADE_UP).replace(b"Also", b"Else")}, "damaged"),
        ({"body": zipped({"a/b.txt": ""})}, "no MovieLens ratings"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_download_leaves_nothing(fault, message, mirror, tmp_path):
    vars(mirror).update(fault)
    with pytest.raises(al.AlsoLikedError, match=message):
        download("ml-latest-small", tmp_path / "data", mirror=mirror.url)
    assert list(tmp_path.rglob("*")) == [tmp_path / "data"]


def test_a_sound_zip_with_other_content_fails_the_checksum(mirror, tmp_path):
    mirror.body = zipped(MADE_UP | {"ml-10M100K/README.html": "other terms"})
    with pytest.raises(al.AlsoLikedError, match="checksum"):
        download("ml-10m", tmp_path, mirror=mirror.url)
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_written_outside_the_folder(mirror, tmp_path):
    mirror.body = zipped(MADE_UP | {"../../../outside.txt": ""})
    download("ml-latest-small", tmp_path / "a" / "b", mirror=mirror.url)
    assert list(tmp_path.rglob("outside.txt")) == []


def test_a_zip_that_unpacks_past_the_limit_is_refused(mirror, tmp_path, monkeypatch):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ratings.csv", "0" * 100_000)
    mirror.body = content.getvalue()
    monkeypatch.setattr(downloading, "_MOST_BYTES", 10_000)
    with pytest.raises(al.AlsoLikedError, match="not MovieLens"):
        download("ml-latest-small", tmp_path, mirror=mirror.url)
    assert list(tmp_path.iterdir()) == []


def test_an_unknown_name_gets_the_nearest(mirror, tmp_path):
    with pytest.raises(al.AlsoLikedError, match="did you mean ml-100k"):
        download("ml100k", tmp_path, mirror=mirror.url)
    assert mirror.asked == []
