"""The files of the explorer and the widget, and what the explorer needs to write the widget's snippet.

These routes have no docstrings, which keeps them out of the schema.
"""

import re
from importlib.resources import files
from pathlib import PurePath

from alsoliked.server.access import Access
from alsoliked.server.replies import Reply, encoded
from alsoliked.server.routing import Context, no_such_route, route
from alsoliked.server.transport.dispatcher import Cost

_MEDIA_TYPES = {
    ".html": b"text/html",
    ".css": b"text/css",
    ".js": b"text/javascript",
    ".svg": b"image/svg+xml",
}
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_FILES = {
    file.name: Reply(
        file.read_bytes(),
        media_type=_MEDIA_TYPES[suffix] + b"; charset=utf-8",
        headers=encoded({"Content-Security-Policy": _POLICY}),
    )
    for file in (files("alsoliked.server") / "static").iterdir()
    if (suffix := PurePath(file.name).suffix) in _MEDIA_TYPES
}
# Every page of a site loads the widget, so it is sent without its indentation and its lines of comment.
_WIDGET = _FILES["widget.js"]._replace(
    body=re.sub(rb"(?m)^ *(//.*\n)?", b"", _FILES["widget.js"].body), cache_control=b"max-age=3600"
)


@route("GET", "/", Cost.INSTANT, Access.OPEN)
def page(context: Context) -> Reply:
    return _FILES["index.html"]


@route("GET", "/widget.js", Cost.INSTANT, Access.OPEN)
def widget(context: Context) -> Reply:
    return _WIDGET


@route("GET", "/v1/widget", Cost.INSTANT)
def widget_settings(context: Context) -> dict[str, object]:
    settings = context.current.settings
    return {
        "needs_key": bool(settings.key),
        "public_key": settings.public_key,
        "origins": sorted(settings.origins),
    }


@route("GET", "/static/{name}", Cost.INSTANT, Access.OPEN)
def static_file(context: Context, name: str) -> Reply:
    if name not in _FILES:
        raise no_such_route()
    return _FILES[name]
