"""A made-up film shop. On a port of its own, it uses the widget from another origin, as a real one does."""

import os
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from alsoliked.model.model import Model
from alsoliked.server.settings import PUBLIC_KEY_VARIABLE

HOST = "127.0.0.1"
PLACEMENTS: dict[str, dict[str, Any]] = {
    "home": {"title": "Picked for you", "shelf": "recommend", "n": 6},
    "home-comedies": {"title": "Comedies", "shelf": "popular", "n": 6, "where": ["genres=Comedy"]},
    "film-similar": {"title": "More like this", "shelf": "similar", "n": 6},
    "film-popular": {"title": "Everybody is watching", "shelf": "popular", "n": 6},
}

_PAGE = Template((files(__package__) / "shop.html").read_text(encoding="utf-8"))
_HOME = """
<h1>Films that nobody ever made</h1>
<p>Tick the box above, open a few films and come back: the first shelf follows your taste.</p>
<also-liked placement="home"></also-liked>
<also-liked placement="home-comedies"></also-liked>
"""
_FILM = """
<article>
  <img src="/poster/{item}" alt="">
  <div><h1>{title}</h1><p>It is not for sale, since it does not exist.</p></div>
</article>
<also-liked placement="film-similar" item="{item}"></also-liked>
<also-liked placement="film-popular" item="{item}"></also-liked>
"""
_POSTER = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 80 100">
<rect width="80" height="100" fill="hsl({hue} 40% 32%)"/>
<circle cx="40" cy="50" r="28" fill="hsl({hue} 65% 80%)"/>
<text x="40" y="56" text-anchor="middle" font-family="Georgia, serif" font-size="16">{initials}</text>
</svg>"""


class Shop(NamedTuple):
    """What the shop's pages are made from."""

    titles: Mapping[str, str]
    """The title of each film, by its id."""
    server: str
    """The address of the server that fills the shelves."""
    public_key: str

    @classmethod
    def of(cls, model: Model, server: str) -> "Shop":
        """The shop that offers the items of `model`."""
        titles = zip(map(str, model.names.ids.listed), map(str, model.names.titles), strict=True)
        return cls(dict(titles), server, os.environ.get(PUBLIC_KEY_VARIABLE, ""))

    def file_at(self, path: str) -> tuple[str, str] | None:
        """The media type and the text of what the shop has at `path`, if anything."""
        match path.partition("?")[0].split("/")[1:]:
            case [""]:
                return self._page("Home", _HOME)
            case ["film", item] if item in self.titles:
                title = self.titles[item]
                return self._page(title, _FILM.format(item=escape(item), title=escape(title)))
            case ["poster", item] if item in self.titles:
                title = self.titles[item]
                initials = "".join(word[0] for word in title.split() if word.istitle())[:3]
                return "image/svg+xml", _POSTER.format(
                    hue=zlib.crc32(title.encode()) % 360, initials=initials
                )
        return None

    def _page(self, title: str, content: str) -> tuple[str, str]:
        texts = {"title": escape(title), "server": self.server, "key": escape(self.public_key)}
        return "text/html", _PAGE.substitute(texts, content=content)


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, shop: Shop, *arguments: Any) -> None:
        self._shop = shop
        super().__init__(*arguments)

    def do_GET(self) -> None:
        if not (found := self._shop.file_at(self.path)):
            self.send_error(404)
            return
        media_type, text = found
        self.send_response(200)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *arguments: Any) -> None:
        """Keep the shop's requests out of the terminal."""


@contextmanager
def opened(shop: Shop) -> Iterator[str]:
    """Serve `shop` on a free port of this machine, from a thread, and give its address."""
    with ThreadingHTTPServer((HOST, 0), partial(_Handler, shop)) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{site.server_port}"
        finally:
            site.shutdown()
