"""Starting the server."""

import gc
import os
import socket
import threading
import webbrowser
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from alsoliked.events.stores import location_of
from alsoliked.kernels.runtime.threads import single_threaded_blas
from alsoliked.progress import log, shown_by
from alsoliked.ranking.filters import one_or_many
from alsoliked.server.models.model_source import (
    ModelSource,
    NamedPaths,
    checked_paths,
    model_location,
    usual_events,
)
from alsoliked.server.models.reloader import CurrentModel, ModelReloader, polling
from alsoliked.server.settings import PUBLIC_KEY_VARIABLE, Settings, origin_of
from alsoliked.server.transport import listening
from alsoliked.server.transport.http_server import HttpServer
from alsoliked.server.workers.shared_memory import SharedMemory
from alsoliked.server.workers.supervisor import supervise


def serve(
    model_path: str | os.PathLike[str],
    host: str = "127.0.0.1",
    port: int = 8000,
    events: str | os.PathLike[str] | None = None,
    open_browser: bool = False,
    *,
    model: NamedPaths = (),
    workers: int = 1,
    allow_origin: str | Iterable[str] = (),
    public_rate: float = Settings.public_rate,
    public_column: str | Iterable[str] = (),
) -> None:
    """Serve a model file until Ctrl-C or SIGTERM, and swap to the new model whenever it is replaced.

    The keys come from the environment variables ALSOLIKED_API_KEY and ALSOLIKED_PUBLIC_KEY.

    Args:
        model_path: The model's file, or its s3://, gs://, az:// or https:// URL.
        host: The address to listen on. Any but loopback needs ALSOLIKED_API_KEY.
        port: The port to listen on; 0 takes any free one.
        events: The database of posted events: a SQLite file, or a `postgresql://` address that several
            hosts may share. By default, the model's name with `.events.db` added.
        open_browser: Open the explorer in a browser.
        model: Further models for placements and their arms to name, as `{"new": "new.model"}` or as
            "NAME=PATH" texts. Each follows the same events, and is swapped when its own file is replaced.
        workers: How many processes answer. They share the model's arrays, the database and the metrics.
        allow_origin: The sites, such as "https://shop.example", whose pages may call the public routes.
        public_rate: The requests a second that the public may make from one address.
        public_column: The columns of the catalogue that the public may see and filter by, besides the id
            and the title.
    """
    path = model_location(model_path)
    settings = Settings(
        model_path=path,
        events=usual_events(path) if events is None else location_of(events),
        host=host,
        workers=workers,
        origins=frozenset(map(origin_of, one_or_many(allow_origin))),
        public_rate=public_rate,
        public_columns=tuple(map(str, one_or_many(public_column))),
        models=checked_paths(model),
    )
    if settings.origins and settings.key and not settings.public_key:
        log.warning(
            f"Pages without a user's token need a key that anyone may see; set {PUBLIC_KEY_VARIABLE}."
        )

    def announce() -> None:
        url = listening.url_of(listener)
        with_workers = f" with {workers} workers" if workers > 1 else ""
        log.info(f"Serving {path} at {url}{with_workers} (events go to {settings.events}; Ctrl-C stops it)")
        if open_browser:  # on a thread, since a text browser does not return until it is closed
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    # The port is claimed first, so that a mistake need not wait for the model, and opened once that is warm.
    with (
        listening.bind(host, port, has_key=bool(settings.key)) as listener,
        single_threaded_blas(),
        ExitStack() as watching,
    ):
        for source in settings.sources:
            watching.enter_context(source.watched())
        gc.freeze()  # what the imports made is never garbage, and scanning it would stall requests
        try:
            (supervise if workers > 1 else _serve_in_this_process)(settings, listener, announce)
        finally:
            gc.unfreeze()


def _serve_in_this_process(settings: Settings, listener: socket.socket, announce: Callable[[], None]) -> None:
    """Serve with a single worker and no supervisor. A thread watches the models' files."""
    shared, swapping = SharedMemory(settings), threading.Lock()
    reloaders = [ModelReloader(source, shared.metrics) for source in settings.sources]
    current = CurrentModel(
        [source.load() for source in settings.sources], settings, shared.metrics, shared.progress
    )

    def swap(source: ModelSource) -> str:
        with swapping:
            return current.swap_to(source.load())

    is_idle = True
    try:
        listening.listen(listener)
        server = HttpServer(current, shared, announce)
        with shown_by(None), polling(reloaders, swap, current.note_failure):
            is_idle = server.answer_until_stopped(listener)
        is_idle &= swapping.acquire(blocking=False)  # never released, so that no swap begins now
    finally:
        if is_idle:  # closing a connection under a thread that is using it can crash
            current.events.close()
