"""Several workers: the process that starts them, hands them each model, and replaces any that ends or hangs.

The workers inherit one listening socket. They map one copy of each model's file, and one file of shared
memory. None has a name, so nothing can overwrite or delete it under them, and it is gone when they are.
"""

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
from typing import IO, Any

from alsoliked.errors import AlsoLikedError
from alsoliked.progress import log, task
from alsoliked.server import limits
from alsoliked.server.models.model_source import ModelSource
from alsoliked.server.models.reloader import POLL_SECONDS, ModelReloader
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

    def call(self, method: str, *files: IO[bytes], **arguments: object) -> Any:
        """Call a `method` of the worker, passing it any open `files`. Raises what it raises."""
        try:
            self._channel.send((method, len(files), arguments))
            for file in files:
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
    """Keeps the workers running, and all on the same version of each model."""

    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings, self._listener = settings, listener
        self._memory = tempfile.TemporaryFile()  # noqa: SIM115
        self._shared = SharedMemory(settings, self._memory, place=settings.workers)
        self._reloaders = [ModelReloader(source, self._shared.metrics) for source in settings.sources]
        self._copies: dict[str, IO[bytes]] = {}  # of the files being served, in the order of the sources
        self._swap_errors: dict[str, str | None] = {}
        self._workers: list[_WorkerProcess] = []
        self.is_stopping = False

    def start(self) -> None:
        """Start the workers, and return once all of them answer."""
        for source in self._settings.sources:
            self._copies[source.name] = source.copy()
        for place in range(self._settings.workers):
            self._workers.append(_WorkerProcess(self._settings, place, self._listener, self._memory))
        threading.Thread(target=self._kill_hung_workers, daemon=True).start()
        for place, worker in enumerate(self._workers):  # one at a time, so that kernels are compiled once
            self._start_serving(worker, logs_notices=place == 0)

    def swap_changed_models(self) -> None:
        for reloader in self._reloaders:
            reloader.poll(self._swap, self._note_failure)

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
                self._start_serving(worker, logs_notices=False)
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
        for file in (*self._copies.values(), self._memory):
            file.close()

    def _start_serving(self, worker: _WorkerProcess, logs_notices: bool) -> None:
        worker.call("start", *self._copies.values(), logs_notices=logs_notices, swap_errors=self._swap_errors)

    def _swap(self, source: ModelSource) -> str:
        """Have the workers swap to the model that `source` now holds, and give its SPEC."""
        with ExitStack() as unless_served:
            copy = unless_served.enter_context(source.copy())
            spec = self._hand_over(copy, source)
            unless_served.pop_all()
        self._copies[source.name].close()
        self._copies[source.name] = copy
        self._swap_errors.pop(source.name, None)
        return spec

    def _note_failure(self, name: str, reason: str | None) -> None:
        """Tell every worker why the model `name` could not be swapped, so that it can report that."""
        self._swap_errors[name] = reason
        for worker in self._workers:
            with suppress(_WorkerLostError):  # its successor will be told
                worker.call("note_failure", name=name, reason=reason)

    def _hand_over(self, copy: IO[bytes], source: ModelSource) -> str:
        """Swap one worker at a time, so that the others answer at full speed.

        The first worker decides whether the swap fails. Any other that cannot follow is stopped, and its
        successor starts with the new model, so the workers never stay on different models.
        """
        first, *others = self._workers
        try:
            spec: str = first.call("swap", copy, source=source, logs_notices=True)
        except _WorkerLostError:
            if self.is_stopping:
                raise _Stopped from None
            raise
        for worker in others:
            try:
                worker.call("swap", copy, source=source, logs_notices=False)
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
    supervisor = _Supervisor(settings, listener)
    try:
        with task("Starting the workers"):
            supervisor.start()
        with _on_signal_to_stop(supervisor.begin_to_stop), suppress(_Stopped):
            announce()
            while not supervisor.is_stopping:
                supervisor.replace_dead_workers()
                supervisor.swap_changed_models()
                time.sleep(POLL_SECONDS)
            supervisor.close()  # while a second signal is still harmless
    finally:
        supervisor.close()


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
