"""The model being served: loaded, warmed, and swapped when its file is replaced."""

import logging
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np

from alsoliked.errors import AlsoLikedError
from alsoliked.io.event_store import EventStore, StorageError
from alsoliked.io.pending_events import PendingEvents
from alsoliked.model.model import Model, load
from alsoliked.progress import log, task
from alsoliked.server.card import card_of, typical_user
from alsoliked.server.limits import MAX_HISTORY
from alsoliked.server.metrics import Metrics

Rows = list[tuple[str, float, float]]
"""Item, value and time, as `Model.recommend` takes a history."""

_POLL = 0.25  # seconds between looks at the model's file
_QUICK = 0.003  # seconds for which one list may hold up other requests

is_answering: ContextVar[bool] = ContextVar("is_answering", default=False)
"""Set while the model is being asked, whose notices about unknown users and items would flood the log."""


class LoadedModel:
    """One warm model, and the events that it has yet to learn. A request keeps to the one it began with."""

    def __init__(self, model: Model, name: str, events: EventStore) -> None:
        self.model, self.events = model, events
        self.pending = PendingEvents(events, model.data)
        self.card = card_of(model, name)
        self.recent_lists: OrderedDict[Hashable, bytes] = OrderedDict()
        """Kept here so that they go when the model does. Only the event loop touches them."""
        token = is_answering.set(True)
        try:
            with task("Warming up"):
                _warm(model)
                self._longest_quick = _longest_quick_history(model)
        finally:
            is_answering.reset(token)
        self.pending.warn_of_misfits()

    def is_quick_for(self, user: str) -> bool:
        data = self.model.data
        at = data.users.position(user)
        return bool((data.indptr[at + 1] - data.indptr[at] if at >= 0 else 0) <= self._longest_quick)

    def unlearnt(self, user: str, most: int = MAX_HISTORY) -> Rows:
        found = self.pending.of_user(user, most)
        return [(event.item, math.nan if event.value is None else event.value, event.time) for event in found]

    def usable(self, rows: Rows) -> Rows:
        """Without items that are new to the model, which it might take for titles."""
        position = self.model.data.items.position
        return [row for row in rows if position(row[0]) >= 0]


def _warm(model: Model) -> None:
    """Ask one question of each kind, which compiles the kernels and builds the indexes."""
    data = model.data
    item, user = data.items[0], data.users[typical_user(model)] if data.n_users else None
    model.recommend(history=[])
    model.recommend(user, 2, history=[], explain=True)
    model.recommend(user, 2, history=[item], explain=True)
    model.explain(user, item, history=[item])
    model.names.search("a")
    model.names.find(" ")
    # Not every model has an answer to these.
    with suppress(AlsoLikedError):
        model.similar_items(item)
    with suppress(AlsoLikedError):
        model.similar_users(user)
    with suppress(AlsoLikedError):
        model.predict_for(user, [item], history=[])
        model.predict_for(user, [item], history=[item])


def _longest_quick_history(model: Model) -> float:
    """The length up to which a history's list is quick to make, going by a typical one and the longest."""
    data, lengths = model.data, np.diff(model.data.indptr)

    def seconds(user: int | None) -> float:
        ask = partial(model.recommend, None if user is None else data.users[user], history=[data.items[0]])
        return min(repeat(ask, timer=time.thread_time, repeat=2, number=1))  # CPU time ignores the load

    if not data.n_users:
        return math.inf if seconds(None) < _QUICK else -1
    if seconds(typical_user(model)) > _QUICK:
        return -1
    return float(max(np.median(lengths), lengths.max() * _QUICK / max(seconds(int(lengths.argmax())), 1e-6)))


class ModelReloader:
    """Holds the model that new requests get."""

    def __init__(self, path: Path, events_path: Path, metrics: Metrics) -> None:
        self._path, self._metrics = path, metrics
        self._tried = self._signature()
        model = load(path, lenient=True)
        try:  # events are as private as the histories in the model
            self.events = EventStore(events_path, private_like=path)
        except StorageError as error:
            raise StorageError(f"{error} (--events says where events are kept)") from error
        try:
            self.served = LoadedModel(model, path.name, self.events)
        except BaseException:
            self.events.close()
            raise

    @contextmanager
    def kept_current(self) -> Iterator[None]:
        """Watch the model's file for the length of the block, and close the database after it."""
        stop = threading.Event()
        watcher = threading.Thread(target=copy_context().run, args=[self._watch, stop], daemon=True)
        log.addFilter(_is_not_about_a_request)
        watcher.start()
        try:
            yield
        finally:
            stop.set()
            watcher.join()
            log.removeFilter(_is_not_about_a_request)
            self.events.close()

    def _watch(self, stop: threading.Event) -> None:
        before = self._tried
        while not stop.wait(_POLL):
            now = self._signature()
            if now == before != self._tried:  # a file that is still being copied is left until it rests
                self._tried = now
                self._swap()
            before = now
            with suppress(StorageError):  # the next write will report it
                self.events.checkpoint()

    def _swap(self) -> None:
        try:
            self.served = LoadedModel(load(self._path, lenient=True), self._path.name, self.events)
        except Exception as error:
            self._metrics.totals["model_swap_failures"] += 1
            is_expected = isinstance(error, AlsoLikedError)
            log.error(f"Still serving the previous model: {error}", exc_info=not is_expected)
        else:
            self._metrics.totals["model_swaps"] += 1
            log.info(f"Now serving the new {self._path}: {self.served.model.spec}")

    def _signature(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_not_about_a_request(record: logging.LogRecord) -> bool:
    return record.levelno > logging.WARNING or not is_answering.get()
