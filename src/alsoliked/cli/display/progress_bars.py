"""Progress on standard error: bars on a terminal, and now and then a line in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from alsoliked.progress import Advance

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_TICK = 0.1
_SHOWN_AFTER = 0.3  # seconds; quicker work neither flickers nor pays for importing Rich
_LOGGED_EVERY = 10.0


@dataclass(eq=False)
class _Task:
    label: str
    total: float | None
    done: float = 0
    began: float = field(default_factory=time.monotonic)

    def advance(self, amount: float) -> None:
        self.done += amount


class Bars:
    """Shows the running tasks. Their threads only count their work, and one other thread draws the bars."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._tasks: list[_Task] = []
        self._rows: dict[_Task, TaskID] = {}
        self._drawn: Progress | None = None
        self._is_ticking = False

    @contextmanager
    def task(self, label: str, total: float | None) -> Iterator[Advance]:
        """Show a task while the block runs, as a `progress.Display` does."""
        task = _Task("".join(each if each.isprintable() else " " for each in label), total)
        with self._lock:
            self._tasks.append(task)
            if not self._is_ticking and sys.stderr is not None:
                self._is_ticking = True
                threading.Thread(target=self._tick, daemon=True).start()
        try:
            yield task.advance
        finally:
            with self._lock:
                self._tasks = [each for each in self._tasks if each is not task]
                if not self._tasks:
                    self._erase()

    @contextmanager
    def aside(self, needed: bool) -> Iterator[None]:
        """Keep the bars off the screen while something else is written to it."""
        if not needed:
            yield
            return
        with self._lock:
            self._erase()
            yield

    def forget(self) -> None:
        """Drop the tasks of generators that a failure left unfinished."""
        with self._lock:
            self._tasks = []
            self._erase()

    def _tick(self) -> None:
        logged = time.monotonic()
        while True:
            time.sleep(_TICK)
            with self._lock, suppress(OSError):
                if not self._tasks:
                    self._is_ticking = False
                    return
                now = time.monotonic()
                if not (slow := [task for task in self._tasks if now - task.began > _SHOWN_AFTER]):
                    self._erase()
                elif sys.stderr.isatty():
                    self._draw(slow)
                elif now - logged > _LOGGED_EVERY:
                    logged = now
                    print("; ".join(map(_in_words, slow)), file=sys.stderr, flush=True)

    def _draw(self, tasks: list[_Task]) -> None:
        bars = self._drawn = self._drawn or _started()
        for finished in self._rows.keys() - tasks:
            bars.remove_task(self._rows.pop(finished))
        for task in tasks:
            if task not in self._rows:
                self._rows[task] = bars.add_task(task.label, total=task.total, seconds=0)
            bars.update(self._rows[task], completed=task.done, seconds=time.monotonic() - task.began)
        bars.refresh()

    def _erase(self) -> None:
        drawn, self._drawn, self._rows = self._drawn, None, {}
        if drawn:
            with suppress(OSError):
                drawn.stop()


def _started() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(30),
        TaskProgressColumn(),
        TextColumn("{task.fields[seconds]:.0f} s", style="dim"),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bars.start()
    bars.console.show_cursor()  # or a kill would leave the terminal without one
    return bars


def _in_words(task: _Task) -> str:
    return f"{task.label}: {min(task.done / task.total, 1):.0%}" if task.total else f"{task.label}..."
