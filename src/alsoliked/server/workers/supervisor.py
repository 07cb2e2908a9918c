"""Several workers: the process that starts them, hands them each model, and replaces any that ends or hangs.

The workers inherit one listening socket. They map one copy of the model's file, and one file of shared
memory. Neither has a name, so nothing can overwrite or delete it under them, and it is gone when they are.
"""

import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import IO, Any

from alsoliked.errors import AlsoLikedError
from alsoliked.model.model import load_as_saved
from alsoliked.progress import log, task
from alsoliked.server import limits
from alsoliked.server.reloader import POLL_SECONDS, ModelReloader
from alsoliked.server.settings import Settings
from alsoliked.server.workers.shared_memory import SharedMemory

# Ctrl-C reaches the workers too, and until they answer requests it is for the supervisor to act on.
_PROGRAM = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = {path!r}; "
    "from alsoliked.server.workers.worker import main; main({place}, *{descriptors})"
)
_RESTART_PAUSE = 2  # seconds after a worker has failed to start


class _WorkerLostError(AlsoLikedError):
    """A worker ended before it had answered the supervisor's call."""


class _Stopped(BaseException):
    """Cuts a swap short when the server is told to stop. It is not a failure to report."""


class _WorkerProcess:
    """Starts a worker process, and lets the supervisor call the methods of its `worker.Worker`."""

    def __init__(self, settings: Settings, place: int, listener: socket.socket, memory: IO[bytes]) -> None:
        self._channel, theirs = Pipe()
        descriptors = [theirs.fileno(), listener.fileno(), memory.fileno()]
        program = _PROGRAM.format(path=list(map(str, sys.path)), place=place, descriptors=descriptors)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", program], stdin=subprocess.DEVNULL, pass_fds=descriptors
            )
        self._channel.send(settings)
        self._missed_beats: int | None = None  # None until its first beat, as imports may be slow
        self._why_lost = "a worker ended unexpectedly; is there enough memory?"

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
            raise _WorkerLostError(self._why_lost) from None
        if isinstance(result, Exception):
            raise result
        return result

    def kill_if_hung(self, has_beaten: bool) -> None:
        """Kill the worker if it has sent no heartbeat for too long. Call this every `POLL_SECONDS`.

        Missed calls are counted in place of elapsed time, so a machine that was asleep loses no worker.
        """
        if has_beaten:
            self._missed_beats = 0
        elif self._missed_beats is not None and self.process.poll() is None:
            self._missed_beats += 1
            if self._missed_beats * POLL_SECONDS >= limits.HUNG_SECONDS:
                log.error(f"Worker {self.process.pid} has not responded for {limits.HUNG_SECONDS} seconds.")
                self._missed_beats, self._why_lost = None, "a worker had stopped responding"
                self.process.kill()

    def close(self, deadline: float) -> None:
        """Wait for the process until the monotonic time `deadline`, and then kill it."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(max(0, deadline - time.monotonic()))
        self.process.kill()
        self.process.wait()
        self._channel.close()


class _Supervisor:
    """Keeps the workers running, and all on the same model."""

    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings, self._listener = settings, listener
        self._model, self._memory = _copy_of(settings.model_path), tempfile.TemporaryFile()  # noqa: SIM115
        self._shared = SharedMemory(settings, self._memory, place=settings.workers)
        self._workers: list[_WorkerProcess] = []
        self._swap_error: str | None = None
        self.is_stopping = False

    def start(self) -> None:
        """Start the workers, and return once all of them answer."""
        for place in range(self._settings.workers):
            self._workers.append(_WorkerProcess(self._settings, place, self._listener, self._memory))
        threading.Thread(target=self._kill_hung_workers, daemon=True).start()
        for place, worker in enumerate(self._workers):  # one at a time, so that kernels are compiled once
            worker.call("serve", self._model, logs_notices=place == 0)

    def swap(self) -> str:
        """Have the workers swap to the model's file as it is now, and give its SPEC."""
        with ExitStack() as unless_served:
            model = unless_served.enter_context(_copy_of(self._settings.model_path))
            spec = self._hand_over(model)
            unless_served.pop_all()
        self._model.close()
        self._model, self._swap_error = model, None
        self._shared.metrics.model_swaps.inc()
        return spec

    def note_failure(self, reason: str) -> None:
        """Tell every worker why the new model could not be served, so that it can report that."""
        self._swap_error = reason
        self._shared.metrics.model_swap_failures.inc()
        for worker in self._workers:
            with suppress(_WorkerLostError):  # its successor will be told
                worker.call("note_failure", reason=reason)

    def replace_dead_workers(self) -> None:
        for place, dead in enumerate(self._workers):
            if (code := dead.process.poll()) is None or self.is_stopping:
                continue
            self._shared.metrics.workers_replaced.inc()
            log.error(f"Worker {dead.process.pid} ended with code {code}; starting another.")
            dead.close(0)
            self._shared.has_beaten(place)  # its last beat must not pass for its successor's first
            worker = _WorkerProcess(self._settings, place, self._listener, self._memory)
            self._workers[place] = worker
            try:
                worker.call("serve", self._model, logs_notices=False, swap_error=self._swap_error)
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
        deadline = time.monotonic() + limits.STOP_SECONDS + 0.7
        for worker in self._workers:
            worker.close(deadline)
        self._model.close()
        self._memory.close()

    def _hand_over(self, model: IO[bytes]) -> str:
        """Swap one worker at a time, so that the others answer at full speed.

        The first worker decides whether the swap fails. Any other that cannot follow is stopped, and its
        successor starts with the new model, so the workers never stay on different models.
        """
        first, *others = self._workers
        try:
            spec: str = first.call("serve", model, logs_notices=True)
        except _WorkerLostError:
            if self.is_stopping:
                raise _Stopped from None
            raise
        for worker in others:
            try:
                worker.call("serve", model, logs_notices=False)
            except Exception as error:
                if self.is_stopping:
                    raise _Stopped from None
                log.error(f"Worker {worker.process.pid} could not swap to the new model: {error}")
                worker.process.terminate()
        return spec

    def _kill_hung_workers(self) -> None:
        """Watch the heartbeats on a thread, since the main one may be waiting for a hung worker."""
        while not self.is_stopping:
            for place, worker in enumerate(self._workers):
                worker.kill_if_hung(self._shared.has_beaten(place))
            time.sleep(POLL_SECONDS)


def supervise(settings: Settings, listener: socket.socket, announce: Callable[[], None]) -> None:
    """Serve with several workers until Ctrl-C or SIGTERM.

    Args:
        settings: What to serve, and with how many workers.
        listener: The bound socket.
        announce: Is called once every worker answers.
    """
    reloader = ModelReloader(settings.model_path)
    supervisor = _Supervisor(settings, listener)
    try:
        with task("Starting the workers"):
            supervisor.start()
        with _on_signal_to_stop(supervisor.begin_to_stop), suppress(_Stopped):
            announce()
            while not supervisor.is_stopping:
                supervisor.replace_dead_workers()
                reloader.poll(supervisor.swap, supervisor.note_failure)
                time.sleep(POLL_SECONDS)
            supervisor.close()  # while a second signal is still harmless
    finally:
        supervisor.close()


def _copy_of(path: Path) -> IO[bytes]:
    """A nameless copy of the file, in the temporary folder."""
    try:
        with path.open("rb") as original, ExitStack() as unless_copied:
            copy = unless_copied.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(original, copy, 1 << 20)
            copy.flush()
            unless_copied.pop_all()
    except OSError as error:
        load_as_saved(path)  # which has the better message for a missing file or a folder
        raise AlsoLikedError(
            f"cannot copy {path} to {tempfile.gettempdir()} for the workers: {error.strerror}; "
            "make room there, or set TMPDIR to another folder"
        ) from error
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
