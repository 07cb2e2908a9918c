"""Several workers: one of the processes that answer requests, doing as the supervisor says."""

import gc
import os
import socket
import threading
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.threads import single_threaded_blas
from alsoliked.model.model import Model, load_as_saved
from alsoliked.progress import log, notices
from alsoliked.server.loaded_model import is_not_about_a_request
from alsoliked.server.reloader import CurrentModel
from alsoliked.server.settings import Settings
from alsoliked.server.transport import listening
from alsoliked.server.transport.http_server import HttpServer
from alsoliked.server.workers.shared_memory import SharedMemory

_BEAT_SECONDS = 0.1


class Worker:
    """One process that answers requests.

    The main thread is in `run`. The supervisor's calls to `serve` and `note_failure` run on a second thread.
    """

    def __init__(self, settings: Settings, listener: socket.socket, shared: SharedMemory) -> None:
        self._settings, self._listener, self._shared = settings, listener, shared
        self._current: CurrentModel | None = None
        self._server: HttpServer | None = None
        self._may_run, self._is_answering = threading.Event(), threading.Event()

    def serve(self, file: int, logs_notices: bool, swap_error: str | None = None) -> str:
        """Warm up a model, and return its SPEC once requests are answered from it.

        Args:
            file: The descriptor of the model's file.
            logs_notices: Whether to log what there is to say about the model. One worker is enough.
            swap_error: For a worker that replaces another: why the last swap of models failed, if it did.
        """
        with notices(shown=logs_notices):
            model = self._load_mapped(file)
            if self._current:
                self._current.swap_to(model)
                return model.spec
            self._current = CurrentModel(model, self._settings, self._shared.metrics)
        self._current.swap_error = swap_error
        listening.listen(self._listener)
        self._server = HttpServer(self._current, self._shared, self._is_answering.set)
        self._may_run.set()
        self._is_answering.wait()
        return model.spec

    def note_failure(self, reason: str) -> None:
        """Record the `reason` why the model's file is not the one being served."""
        assert self._current
        self._current.swap_error = reason

    def run(self) -> None:
        """Wait for the first model, and answer requests until a signal or `stop`."""
        while not self._may_run.wait(_BEAT_SECONDS):
            self._shared.beat()
        if self._server and self._current and self._server.answer_until_stopped(self._listener):
            self._current.events.close()

    def stop(self) -> None:
        """Make `run` return."""
        if self._server:
            self._server.should_exit = True
        self._may_run.set()

    def _load_mapped(self, file: int) -> Model:
        """Load the model, memory-mapped, from the open file descriptor `file`, and close that."""
        name = f"/dev/fd/{file}"
        try:
            os.lseek(file, 0, os.SEEK_SET)
            return load_as_saved(name, mmap=True, lenient=True)
        except AlsoLikedError as error:
            raise AlsoLikedError(str(error).replace(name, str(self._settings.model_path))) from None
        finally:
            os.close(file)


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
            method, has_file, arguments = channel.recv()
            files = [recv_handle(channel)] if has_file else []
            try:
                result = getattr(worker, method)(*files, **arguments)
            except Exception as error:
                result = error
            channel.send(result)
            del result  # an error's traceback holds the model that failed
    except (EOFError, OSError):
        pass
    finally:
        worker.stop()
