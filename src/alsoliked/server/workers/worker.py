"""Several workers: one of the processes that answer requests, doing as the supervisor says."""

import gc
import os
import socket
import threading
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

from alsoliked.kernels.runtime.threads import single_threaded_blas
from alsoliked.progress import log, notices
from alsoliked.server.models.loaded_model import is_not_about_a_request
from alsoliked.server.models.model_source import ModelSource
from alsoliked.server.models.reloader import CurrentModel
from alsoliked.server.settings import Settings
from alsoliked.server.transport import listening
from alsoliked.server.transport.http_server import HttpServer
from alsoliked.server.workers.shared_memory import SharedMemory

_BEAT_SECONDS = 0.1


class Worker:
    """One process that answers requests.

    The main thread is in `run`. The supervisor's calls to `start`, `swap` and `note_failure` run on a second
    thread. Each model comes as the descriptor of a copy of its file, which is closed after the call.
    """

    def __init__(self, settings: Settings, listener: socket.socket, shared: SharedMemory) -> None:
        self._settings, self._listener, self._shared = settings, listener, shared
        self._current: CurrentModel | None = None
        self._server: HttpServer | None = None
        self._may_run, self._is_answering = threading.Event(), threading.Event()

    def start(self, *files: int, logs_notices: bool, swap_errors: dict[str, str | None]) -> None:
        """Warm up every model, and return once requests are answered.

        Args:
            files: The file of each of the settings' sources, in their order.
            logs_notices: Whether to log what there is to say about the models. One worker is enough.
            swap_errors: For a worker that replaces another: why each model's last swap failed, if it did.
        """
        with notices(shown=logs_notices):
            versions = list(map(ModelSource.load_copy, self._settings.sources, files))
            self._current = CurrentModel(
                versions, self._settings, self._shared.metrics, self._shared.progress
            )
        for name, reason in swap_errors.items():
            self.note_failure(name, reason)
        listening.listen(self._listener)
        self._server = HttpServer(self._current, self._shared, self._is_answering.set)
        self._may_run.set()
        self._is_answering.wait()

    def swap(self, file: int, source: ModelSource, logs_notices: bool) -> str:
        """Warm up a new version of the model from `source`, and return its SPEC once it is served."""
        assert self._current
        with notices(shown=logs_notices):
            return self._current.swap_to(source.load_copy(file))

    def note_failure(self, name: str, reason: str | None) -> None:
        """As `CurrentModel.note_failure`."""
        assert self._current
        self._current.note_failure(name, reason)

    def run(self) -> None:
        """Wait for `start`, and answer requests until a signal or `stop`."""
        while not self._may_run.wait(_BEAT_SECONDS):
            self._shared.beat()
        if self._server and self._current and self._server.answer_until_stopped(self._listener):
            self._current.events.close()

    def stop(self) -> None:
        """Make `run` return."""
        if self._server:
            self._server.should_exit = True
        self._may_run.set()


def main(place: int, channel_fd: int, listener_fd: int, memory_fd: int) -> None:
    """Run worker number `place`, given the descriptors of its channel, the socket and the shared memory."""
    channel = Connection(channel_fd)
    settings, listener = channel.recv(), socket.socket(proto=socket.IPPROTO_TCP, fileno=listener_fd)
    with os.fdopen(memory_fd, "r+b") as memory:
        worker = Worker(settings, listener, SharedMemory(settings, memory, place))
    log.addFilter(is_not_about_a_request)
    gc.freeze()  # what the imports made is never garbage, and scanning it would stall requests
    with single_threaded_blas():
        threading.Thread(target=_answer_supervisor, args=[worker, channel], daemon=True).start()
        worker.run()
    os._exit(0)  # without waiting for a model that is being loaded


def _answer_supervisor(worker: Worker, channel: Connection) -> None:
    """Carry out the supervisor's calls, and stop the worker if the supervisor is gone."""
    try:
        while True:
            method, n_files, arguments = channel.recv()
            files = [recv_handle(channel) for _ in range(n_files)]
            try:
                result = getattr(worker, method)(*files, **arguments)
            except Exception as error:
                result = error
            for file in files:
                os.close(file)
            channel.send(result)
            del result  # an error's traceback holds the model that failed
    except (EOFError, OSError):
        pass
    finally:
        worker.stop()
