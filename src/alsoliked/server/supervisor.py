"""Several workers: the process that starts them, hands them each model, and replaces any that dies.

The workers inherit one listening socket. They map one copy of the model's file, which has no name, so it
cannot be overwritten under them and is gone when they are.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import IO, Any

from alsoliked.errors import AlsoLikedError
from alsoliked.model.model import load_as_saved
from alsoliked.progress import log, task
from alsoliked.server import listening, rate_limit
from alsoliked.server.limits import STOP_SECONDS
from alsoliked.server.metrics import SHARED_FOLDER_VARIABLE
from alsoliked.server.reloader import POLL_SECONDS, ModelReloader
from alsoliked.server.settings import Settings
from alsoliked.server.worker import RATE_TABLE

# Ctrl-C reaches the workers too, and until they answer requests it is for the supervisor to act on.
_PROGRAM = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = {path!r}; "
    "from alsoliked.server.worker import main; main({channel}, {listener})"
)
_RESTART_PAUSE = 2  # seconds after a worker has failed to start


class _WorkerLostError(AlsoLikedError):
    """A worker ended while it was being asked."""


class _WorkerProcess:
    """The supervisor's end of a `worker.Worker`."""

    def __init__(self, settings: Settings, listener: socket.socket, folder: str) -> None:
        self._channel, theirs = Pipe()
        program = _PROGRAM.format(
            path=list(map(str, sys.path)), channel=theirs.fileno(), listener=listener.fileno()
        )
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", program],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), listener.fileno()],
                env=os.environ | {SHARED_FOLDER_VARIABLE: folder},
            )
        self._channel.send(settings)

    def call(self, method: str, file: IO[bytes] | None = None, **arguments: object) -> Any:
        """Call a `method` of the worker, passing it an open `file` if given. Raises what it raises."""
        try:
            self._channel.send((method, file is not None, arguments))
            if file:
                send_handle(self._channel, file.fileno(), self.process.pid)
            while not self._channel.poll(POLL_SECONDS):
                pass  # with Polars' signal handler in place, a blocking read would sit through Ctrl-C
            result = self._channel.recv()
        except (EOFError, OSError):
            raise _WorkerLostError("a worker ended unexpectedly; is there enough memory?") from None
        if isinstance(result, Exception):
            raise result
        return result

    def close(self, deadline: float) -> None:
        """Wait for the process until the monotonic time `deadline`, and then kill it."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(max(0, deadline - time.monotonic()))
        self.process.kill()
        self.process.wait()
        self._channel.close()


class _Supervisor:
    def __init__(self, settings: Settings, listener: socket.socket, folder: str) -> None:
        self._settings, self._listener, self._folder = settings, listener, folder
        self._model = _copy_of(settings.model_path)
        self._workers: list[_WorkerProcess] = []
        self._swap_error: str | None = None
        self.is_stopping = False

    def start(self) -> str:
        """Start the workers, open the port once all are warm, and give its URL."""
        for _ in range(self._settings.workers):
            self._workers.append(_WorkerProcess(self._settings, self._listener, self._folder))
        self._prepare(self._model)
        url = listening.listen(self._listener)
        for worker in self._workers:
            worker.call("start")
        return url

    def swap(self) -> str:
        """Have every worker warm the new model up, and only then have them all swap to it."""
        model = _copy_of(self._settings.model_path)
        try:
            spec = self._prepare(model)
        except BaseException:
            model.close()
            self._tell_all("discard")
            raise
        self._model.close()
        self._model, self._swap_error = model, None
        self._tell_all("swap")
        return spec

    def note_failure(self, reason: str) -> None:
        self._swap_error = reason
        self._tell_all("note_failure", reason=reason)

    def replace_dead_workers(self) -> None:
        for place, dead in enumerate(self._workers):
            if (code := dead.process.poll()) is None or self.is_stopping:
                continue
            log.error(f"Worker {dead.process.pid} ended with code {code}; starting another.")
            dead.close(0)
            worker = self._workers[place] = _WorkerProcess(self._settings, self._listener, self._folder)
            try:
                worker.call("prepare", self._model, is_first=False)
                if self._swap_error:
                    worker.call("note_failure", reason=self._swap_error, is_first=False)
                worker.call("start")
            except Exception as error:
                worker.close(0)
                if not self.is_stopping:
                    log.error(f"The new worker did not start: {error}")
                    time.sleep(_RESTART_PAUSE)

    def begin_to_stop(self) -> None:
        """Take no more connections, and ask the workers to finish theirs."""
        self.is_stopping = True
        self._listener.close()
        for worker in self._workers:
            worker.process.terminate()

    def close(self) -> None:
        self.begin_to_stop()
        deadline = time.monotonic() + STOP_SECONDS + 0.7
        for worker in self._workers:
            worker.close(deadline)
        self._model.close()

    def _prepare(self, model: IO[bytes]) -> str:
        """One worker at a time, so that the others answer at full speed and kernels are compiled once."""
        specs = []
        for place, worker in enumerate(self._workers):
            try:
                specs.append(worker.call("prepare", model, is_first=place == 0))
            except _WorkerLostError:
                if self.is_stopping:
                    raise _Stopped from None
                raise
        return str(specs[0])

    def _tell_all(self, method: str, **arguments: object) -> None:
        is_first = True
        for worker in self._workers:
            with suppress(_WorkerLostError):  # its successor will start from the present state
                worker.call(method, None, is_first=is_first, **arguments)
                is_first = False


class _Stopped(BaseException):
    """Cuts a swap short when the server is told to stop. It is not a failure to report."""


def supervise(settings: Settings, listener: socket.socket, announce: Callable[[str], None]) -> None:
    """Serve with several workers until Ctrl-C or SIGTERM.

    Args:
        settings: What to serve, and with how many workers.
        listener: The bound socket.
        announce: Is called with the server's URL once every worker answers.
    """
    reloader = ModelReloader(settings.model_path)
    with tempfile.TemporaryDirectory(prefix="alsoliked-", ignore_cleanup_errors=True) as folder:
        Path(folder, RATE_TABLE).write_bytes(bytes(rate_limit.TABLE_BYTES))
        supervisor = _Supervisor(settings, listener, folder)
        try:
            with task("Starting the workers"):
                url = supervisor.start()
            with _on_signal_to_stop(supervisor.begin_to_stop), suppress(_Stopped):
                announce(url)
                while not supervisor.is_stopping:
                    supervisor.replace_dead_workers()
                    reloader.poll(supervisor.swap, supervisor.note_failure)
                    time.sleep(POLL_SECONDS)
                supervisor.close()  # while a second signal is still harmless
        finally:
            supervisor.close()


def _copy_of(path: Path) -> IO[bytes]:
    """A nameless copy of the file, in memory where the system has such files."""
    if sys.platform == "linux":
        copy: IO[bytes] = os.fdopen(os.memfd_create("alsoliked-model"), "w+b")
    else:
        copy = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        with path.open("rb") as original:
            shutil.copyfileobj(original, copy, 1 << 20)
        copy.flush()
    except OSError as error:
        copy.close()
        load_as_saved(path)  # which has the better message for a missing file or a folder
        raise AlsoLikedError(f"cannot copy {path} for the workers: {error.strerror}") from error
    return copy


@contextmanager
def _on_signal_to_stop(action: Callable[[], None]) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    usual = {number: signal.signal(number, lambda *_: action()) for number in signals}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
