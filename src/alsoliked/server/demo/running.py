"""Serving the demo's model together with the made-up shop."""

import time
from contextlib import closing
from pathlib import Path

from alsoliked import server
from alsoliked.events.log import Change
from alsoliked.events.sqlite import open_log
from alsoliked.files import default_events
from alsoliked.model.model import Model
from alsoliked.progress import log
from alsoliked.server.demo.shop import HOST, PLACEMENTS, Shop, opened
from alsoliked.server.demo.traffic import make_up_traffic
from alsoliked.server.transport import listening


def serve_with_shop(model: Model, path: Path, port: int) -> None:
    """Serve `model` from its file at `path` until Ctrl-C, with the shop, and open the explorer."""
    with listening.bind(HOST, port, has_key=False) as probe:  # the shop's pages must know which port 0 means
        port = probe.getsockname()[1]
    add_traffic(model, path)
    add_placements(path)
    with opened(Shop.of(model, f"http://{HOST}:{port}")) as address:
        log.info(f"A made-up shop that uses the widget is at {address}/")
        log.info(f"What its shelves earn is at http://{HOST}:{port}/#/results")
        server.serve(path, host=HOST, port=port, events=None, open_browser=True, allow_origin=address)


def add_traffic(model: Model, path: Path) -> None:
    """Give the model at `path` made-up results, if it has had no placement yet."""
    with closing(open_log(default_events(path), private_like=path)) as events:
        make_up_traffic(events, model, time.time())


def add_placements(path: Path) -> None:
    """Give the model at `path` the shop's placements. One that was edited or deleted earlier stays so."""
    with closing(open_log(default_events(path), private_like=path)) as events:
        known = {change.subject for change in events.changes("placement")}
        events.record(
            [Change("placement", name, each) for name, each in PLACEMENTS.items() if name not in known]
        )
