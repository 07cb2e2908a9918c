"""The models that a process serves, and swapping each to a new version when its file is replaced."""

import gc
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path

from alsoliked.errors import AlsoLikedError
from alsoliked.events.log import StorageError
from alsoliked.progress import log
from alsoliked.server.event_log.event_database import adopt_erasures, open_events
from alsoliked.server.event_log.log_link import HostProgress, LogLink, RemoteLogLink
from alsoliked.server.event_log.recording import ListRecorder
from alsoliked.server.metrics import Metrics
from alsoliked.server.models.loaded_model import LoadedModel
from alsoliked.server.models.model_source import MAIN, ModelSource, ModelVersion
from alsoliked.server.settings import Settings

POLL_SECONDS = 0.25
_FIRST_RETRY, _LONGEST_RETRY = 1, 300  # seconds
_LONGEST_RETRY_FOR_THE_LOG = 8  # seconds; the event database may be back at any time, unlike a damaged file


Swap = Callable[[ModelSource], str]
"""Loads the model that a source now holds, starts serving it, and gives its SPEC."""
NoteFailure = Callable[[str, str | None], None]
"""Is told the name of a model that could not be swapped, and why. None says that all is well again."""


@dataclass
class ServedModel:
    """One of the models that a process serves. It outlives the versions that its file goes through."""

    source: ModelSource
    loaded: LoadedModel
    """The version that new requests get."""
    swap_error: str | None = None
    """Why the last swap failed. None if the model's file is the one being served."""


class CurrentModel:
    """The models that new requests get in this process, with the event database and the metrics."""

    def __init__(
        self, versions: Sequence[ModelVersion], settings: Settings, metrics: Metrics, progress: HostProgress
    ) -> None:
        """Open the event database that `settings` name, and warm up the first version of each model."""
        self.settings, self.metrics = settings, metrics
        self.served: dict[str, ServedModel] = {}
        """Each model by its name. The main one is first."""
        self.events = open_events(settings, versions)
        is_local = isinstance(settings.events, Path)
        self.link = LogLink(self.events) if is_local else RemoteLogLink(self.events, progress)
        try:
            self.token_key = settings.key or self.events.identity()
            """What signs tokens. The log's random id can stand in for a key, since every host has it."""
            main = versions[0].source
            self.lists = ListRecorder(
                self.events.served, str(main.path.absolute() if main.path else main.location)
            )
            for version in versions:
                self.served[version.source.name] = ServedModel(version.source, self._warmed(version))
        except BaseException:
            self.events.close()
            raise

    @property
    def loaded(self) -> LoadedModel:
        """The main model."""
        return self.served[MAIN].loaded

    def swap_to(self, version: ModelVersion) -> str:
        """Warm `version` up while the present one goes on answering, then serve it, and give its SPEC."""
        served = self.served[version.source.name]
        self.link.require_up()
        loaded = self._warmed(version)
        loaded.log.catch_up()  # so that nothing that other hosts wrote meanwhile is undone for a moment
        served.loaded, served.swap_error = loaded, None
        gc.collect()  # serving makes so little garbage that an old model in a cycle could stay for days
        return version.model.spec

    def note_failure(self, name: str, reason: str | None) -> None:
        """Record the `reason` why the file of the model `name` is not the one being served."""
        self.served[name].swap_error = reason

    def _warmed(self, version: ModelVersion) -> LoadedModel:
        adopt_erasures(self.settings, self.events, version)
        try:
            return LoadedModel(version, self.settings, self.events)
        except AlsoLikedError as error:
            if version.source.name != MAIN:  # the message alone would seem to be about the main model
                error.args = (f"cannot serve the model {version.source.name!r}: {error.template}",)
            raise


class ModelReloader:
    """Watches one model's source, and counts its swaps. One that fails is tried again: its cause may pass."""

    def __init__(self, source: ModelSource, metrics: Metrics) -> None:
        """Start watching. Do so before the model is first loaded, so that no replacement is missed."""
        self._source, self._metrics = source, metrics
        self._seen = self._tried = source.signature()
        self._failure: str | None = None
        self._outage: str | None = None
        self._retry_at, self._retry_delay = math.inf, _FIRST_RETRY

    def poll(self, swap: Swap, note_failure: NoteFailure) -> None:
        """Check the file once. Swap if it has changed and then stayed the same, or if a retry is due.

        A failure is noted once for each file and cause. So is a store's outage, in which no swap begins.
        """
        source = self._source
        before, self._outage = self._outage, source.outage
        if self._outage:
            if self._outage != before:
                self._report(self._outage, note_failure)
            return
        if before:
            note_failure(source.name, self._failure)
            log.info(f"{source.location} can be read again.")
        self._swap_if_due(swap, note_failure)

    def _swap_if_due(self, swap: Swap, note_failure: NoteFailure) -> None:
        source = self._source
        before, self._seen = self._seen, source.signature()
        if self._seen != before:  # it may still be being copied
            return
        if self._seen != self._tried:
            self._tried, self._failure, self._retry_delay = self._seen, None, _FIRST_RETRY
        elif time.monotonic() < self._retry_at:
            return
        try:
            spec = swap(source)
        except Exception as error:
            if source.signature() != self._tried:  # the failure is the next file's, which gets its own turn
                return
            longest = _LONGEST_RETRY_FOR_THE_LOG if isinstance(error, StorageError) else _LONGEST_RETRY
            self._retry_delay = min(2 * self._retry_delay, longest)  # each attempt reads the whole file
            self._retry_at = time.monotonic() + self._retry_delay
            if (reason := str(error) or type(error).__name__) != self._failure:
                self._failure = reason
                self._report(reason, note_failure, isinstance(error, AlsoLikedError | MemoryError))
        else:
            self._retry_at, self._failure = math.inf, None
            self._metrics.model_swaps.inc()
            log.info(f"Now serving the new {source.location}: {spec}")

    def _report(self, reason: str, note_failure: NoteFailure, is_expected: bool = True) -> None:
        name = self._source.name
        self._metrics.model_swap_failures.inc()
        note_failure(name, reason)
        which = "" if name == MAIN else f" {name!r}"
        log.error(f"Still serving the previous model{which}: {reason}", exc_info=not is_expected)


@contextmanager
def polling(reloaders: Sequence[ModelReloader], swap: Swap, note_failure: NoteFailure) -> Iterator[None]:
    """Poll the `reloaders` on one thread for the length of the block, which does not wait for a swap."""
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(POLL_SECONDS):
            for reloader in reloaders:
                reloader.poll(swap, note_failure)

    threading.Thread(target=copy_context().run, args=[watch], daemon=True).start()
    try:
        yield
    finally:
        stop.set()
