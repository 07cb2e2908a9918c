"""The HTTP API and the explorer page.

`running` starts it: in one process, or as a `supervisor` with several of `worker`. In each, `http_server`
accepts `connections`, and `app` takes a request through `access`, `routing` and the `dispatcher` to one of
the `routes`. They answer from a `loaded_model`, which the `reloader` replaces when its file changes.
"""

from alsoliked.server.running import serve

__all__ = ["serve"]
