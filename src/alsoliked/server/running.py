"""Starting and stopping the server."""

import errno
import os
import signal
import socket
import threading
import webbrowser
from contextlib import closing
from pathlib import Path
from types import FrameType

import uvicorn

from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.threads import single_threaded_blas
from alsoliked.progress import log, shown_by
from alsoliked.server.app import build_app
from alsoliked.server.dispatcher import Dispatcher
from alsoliked.server.limits import MAX_BODY
from alsoliked.server.loaded_model import ModelReloader
from alsoliked.server.metrics import Metrics
from alsoliked.server.middleware import KEY_VARIABLE, Middleware, is_loopback

_GRACE = 10  # seconds in which requests may finish after a signal to stop


def serve(
    model_path: str | os.PathLike[str],
    host: str = "127.0.0.1",
    port: int = 8000,
    events: str | os.PathLike[str] | None = None,
    open_browser: bool = False,
) -> None:
    """Serve a model file until Ctrl-C or SIGTERM. Port 0 takes any free one.

    Events are kept in the database `events`, by default the model's name with `.events.db` added.
    """
    path, key = Path(model_path).expanduser(), os.environ.get(KEY_VARIABLE, "").strip() or None
    events_path = Path(f"{path}.events.db" if events is None else events).expanduser()
    metrics = Metrics()
    # The port is claimed first, so that a mistake need not wait for the model, and opened once that is warm.
    with _claimed(host, port, has_key=bool(key)) as listener, single_threaded_blas():
        current = ModelReloader(path, events_path, metrics)
        with shown_by(None), current.kept_current(), closing(Dispatcher(current)) as dispatcher:
            gate = Middleware(
                build_app(dispatcher, metrics, needs_key=bool(key)), dispatcher.shortcut, metrics, host, key
            )
            try:
                listener.listen()
            except OSError as error:
                raise _cannot_listen(host, port, error) from error
            address = _address(listener)
            news = f"Serving {path} at {address} (events go to {events_path}; Ctrl-C stops it)"
            _Server(gate, news, address if open_browser else None).run([listener])


class _Server(uvicorn.Server):
    def __init__(self, gate: Middleware, news: str, page_to_open: str | None) -> None:
        config = uvicorn.Config(
            gate,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,  # paths hold users' ids
            proxy_headers=False,
            server_header=False,
            h11_max_incomplete_event_size=MAX_BODY,  # so that the gate can tell why a query is too long
            timeout_graceful_shutdown=_GRACE,
        )
        super().__init__(config)
        self._news, self._page_to_open = news, page_to_open

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        log.info(self._news)
        if self._page_to_open:  # a text browser would not return until it is closed
            threading.Thread(target=webbrowser.open, args=[self._page_to_open], daemon=True).start()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """As uvicorn's, but without raising the signal again, which would end the process uncleanly."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True


def _claimed(host: str, port: int, has_key: bool) -> socket.socket:
    if not 0 <= port <= 65535:
        raise AlsoLikedError(f"--port must be from 0 to 65535, not {port}")
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, proto=socket.IPPROTO_TCP)
    except (OSError, UnicodeError) as error:
        raise AlsoLikedError(f"--host {host!r} is not an address or a known name; try 127.0.0.1") from error
    family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if not (has_key or is_loopback(str(address[0]))):
        raise AlsoLikedError(
            f"other machines could reach {host}, and lists reveal what users did; set {KEY_VARIABLE} to a "
            "long random key that clients must send, or leave out --host"
        )
    listener = None
    try:
        listener = socket.socket(family, kind, protocol)
        if os.name == "posix":  # for a prompt restart; on Windows it would let two servers share the port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        if listener:
            listener.close()
        raise _cannot_listen(host, port, error) from error
    return listener


def _cannot_listen(host: str, port: int, error: OSError) -> AlsoLikedError:
    if error.errno == errno.EADDRINUSE:
        return AlsoLikedError(f"port {port} is in use; stop what is using it, or choose another with --port")
    return AlsoLikedError(f"cannot listen on {host}, port {port}: {error.strerror}; check --host and --port")


def _address(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
