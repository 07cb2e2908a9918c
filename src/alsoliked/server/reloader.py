"""Swapping to a new model when its file is replaced."""

import gc
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path

from alsoliked.errors import AlsoLikedError
from alsoliked.events.log import StorageError
from alsoliked.model.model import Model
from alsoliked.progress import log
from alsoliked.server.event_database import open_events
from alsoliked.server.loaded_model import LoadedModel
from alsoliked.server.metrics import Metrics
from alsoliked.server.settings import Settings

POLL_SECONDS = 0.25
_FIRST_RETRY, _LONGEST_RETRY = 1, 300  # seconds


class CurrentModel:
    """The model that new requests get in this process, with the event database and the metrics."""

    def __init__(self, model: Model, settings: Settings, metrics: Metrics) -> None:
        """Open the event database that `settings` name, and warm `model` up."""
        self.settings, self.metrics = settings, metrics
        self.swap_error: str | None = None
        """Why the last swap to a new model failed. None if the model's file is the one being served."""
        self.events = open_events(settings, model.data)
        try:
            self.token_key = settings.key or self.events.identity()
            """What signs tokens. The log's random id can stand in for a key, since every worker has it."""
            self.loaded = LoadedModel(model, settings, self.events)
        except BaseException:
            self.events.close()
            raise

    def swap_to(self, model: Model) -> None:
        """Warm `model` up while the present one goes on answering, and answer from it from then on."""
        self.loaded, self.swap_error = LoadedModel(model, self.settings, self.events), None
        gc.collect()  # serving makes so little garbage that an old model in a cycle could stay for days


class ModelReloader:
    """Watches a model's file. A swap that fails is tried again, since its cause may pass."""

    def __init__(self, path: Path) -> None:
        """Start watching `path`. Do so before the model is first loaded, so that no replacement is missed."""
        self._path = path
        self._seen = self._tried = self._signature()
        self._failure: str | None = None
        self._retry_at, self._retry_delay = math.inf, _FIRST_RETRY

    def poll(self, swap: Callable[[], str], note_failure: Callable[[str], None]) -> None:
        """Check the file once. Swap if it has changed and then stayed the same, or if a retry is due.

        Args:
            swap: Loads the file, starts serving it, and gives its SPEC.
            note_failure: Is told why `swap` failed, once for each file and cause.
        """
        before, self._seen = self._seen, self._signature()
        if self._seen != before:  # it may still be being copied
            return
        if self._seen != self._tried:
            self._tried, self._failure, self._retry_delay = self._seen, None, _FIRST_RETRY
        elif time.monotonic() < self._retry_at:
            return
        try:
            spec = swap()
        except Exception as error:
            if self._signature() != self._tried:  # the failure is the next file's, which gets its own turn
                return
            # A lock on the database passes soon. A damaged file does not, and is costly to read again.
            if not isinstance(error, StorageError):
                self._retry_delay = min(2 * self._retry_delay, _LONGEST_RETRY)
            self._retry_at = time.monotonic() + self._retry_delay
            if (reason := str(error) or type(error).__name__) != self._failure:
                self._failure = reason
                note_failure(reason)
                is_expected = isinstance(error, AlsoLikedError | MemoryError)
                log.error(f"Still serving the previous model: {reason}", exc_info=not is_expected)
        else:
            self._retry_at = math.inf
            log.info(f"Now serving the new {self._path}: {spec}")

    @contextmanager
    def polling(self, swap: Callable[[], str], note_failure: Callable[[str], None]) -> Iterator[None]:
        """`poll` on a thread for the length of the block. A swap in progress does not delay its end."""
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(POLL_SECONDS):
                self.poll(swap, note_failure)

        threading.Thread(target=copy_context().run, args=[watch], daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _signature(self) -> tuple[int, ...] | None:
        """Values that change whenever the file is replaced or written to. None if there is no file."""
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
