"""Several workers: one of the processes that answer requests, doing as the supervisor says."""

import gc
import mmap
import os
import shutil
import socket
import threading
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path

from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.threads import single_threaded_blas
from alsoliked.model.model import Model, load_as_saved
from alsoliked.progress import log, notices
from alsoliked.server.http_server import HttpServer
from alsoliked.server.loaded_model import LoadedModel, is_not_about_a_request
from alsoliked.server.metrics import SHARED_FOLDER_VARIABLE
from alsoliked.server.rate_limit import RateLimit
from alsoliked.server.reloader import CurrentModel
from alsoliked.server.settings import Settings

RATE_TABLE = "rates"
"""The file in the shared folder that holds the rate limit's table."""


class Worker:
    """The supervisor calls its public methods. What should be said or counted once, the first worker does."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings, self._folder = settings, folder
        self._prepared: LoadedModel | None = None
        self._answering = threading.Event()
        self.current: CurrentModel | None = None
        self.server: HttpServer | None = None
        self.told_to_start = threading.Event()

    def prepare(self, file: int, is_first: bool) -> str:
        """Map the model in the open `file` and warm it up. Gives its SPEC."""
        with notices(shown=is_first):
            model = self._mapped(file)
            if self.current is None:
                self.current = CurrentModel(model, self._settings)
            else:
                self._prepared = self.current.prepare(model)
        return model.spec

    def start(self) -> None:
        """Have the main thread answer requests, and return once it does."""
        assert self.current
        with (self._folder / RATE_TABLE).open("r+b") as table:
            rate_limit = RateLimit(self._settings.public_rate, mmap.mmap(table.fileno(), 0))
        self.server = HttpServer(self.current, rate_limit, self._answering.set)
        self.told_to_start.set()
        self._answering.wait()

    def swap(self, is_first: bool) -> None:
        """Answer from the prepared model."""
        assert self.current
        assert self._prepared
        self.current.swap_to(self._prepared, counted=is_first)
        self._prepared = None

    def discard(self, is_first: bool) -> None:
        """Let the prepared model go, since another worker could not load it."""
        self._prepared = None

    def note_failure(self, reason: str, is_first: bool) -> None:
        """Record the `reason` why a swap failed."""
        assert self.current
        self.current.note_failure(reason, counted=is_first)

    def _mapped(self, file: int) -> Model:
        name = f"/dev/fd/{file}"
        try:
            os.lseek(file, 0, os.SEEK_SET)
            return load_as_saved(name, mmap=True, lenient=True)
        except AlsoLikedError as error:
            raise AlsoLikedError(str(error).replace(name, str(self._settings.model_path))) from None
        finally:
            os.close(file)


def main(channel_fd: int, listener_fd: int) -> None:
    """Be a worker, given the descriptors of the channel to the supervisor and of the listening socket."""
    channel, folder = Connection(channel_fd), Path(os.environ[SHARED_FOLDER_VARIABLE])
    worker = Worker(channel.recv(), folder)
    listener = socket.socket(proto=socket.IPPROTO_TCP, fileno=listener_fd)
    log.addFilter(is_not_about_a_request)
    gc.freeze()  # as in `running`
    with single_threaded_blas():
        obeying = threading.Thread(target=_obey, args=[worker, channel], daemon=True)
        obeying.start()
        worker.told_to_start.wait()
        if worker.server and worker.current and worker.server.answer_until_stopped(listener):
            worker.current.events.close()
    if not obeying.is_alive():  # the supervisor was killed, and cannot clear up
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)  # without waiting for a model that is being loaded


def _obey(worker: Worker, channel: Connection) -> None:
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
        if worker.server:
            worker.server.should_exit = True
        worker.told_to_start.set()
