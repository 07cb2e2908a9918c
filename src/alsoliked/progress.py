"""Notices and progress. The library reports them; whoever runs it decides how they look.

Notices go to the `alsoliked` logger: warnings for what a user must know, info for the rest.
"""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from alsoliked.errors import for_caller

log = logging.getLogger("alsoliked")


def _spell_options(record: logging.LogRecord) -> bool:
    record.msg = for_caller(str(record.msg))
    return True


log.addFilter(_spell_options)

Advance = Callable[[float], None]
"""A function that a task calls with each amount of work that it has done."""
Display = Callable[[str, float | None], AbstractContextManager[Advance]]
"""Shows a task, for example as a progress bar. It is called with the task's label and total."""

_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    """Send the tasks begun inside this block to `display`; None hides them."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@contextmanager
def task(label: str | None, total: float | None = None) -> Iterator[Advance]:
    """Report progress on long work: call the yielded function with each amount done, out of `total`.

    Nothing is shown if `label` is None.
    """
    display = _display.get()
    if display is None or label is None:
        yield lambda _amount: None
    else:
        with display(label, total) as advance:
            yield advance


@contextmanager
def notices(*, shown: bool = True) -> Iterator[None]:
    """Within the block, log each of this thread's warnings only once, since many fits would repeat them.

    With `shown=False`, none of the thread's messages are logged.
    """
    thread, said = threading.get_ident(), Counter[str]()

    def passes(record: logging.LogRecord) -> bool:
        if record.thread != thread:
            return True
        said[record.getMessage()] += 1
        return shown and (said[record.getMessage()] == 1 or record.levelno < logging.WARNING)

    # First in line, or an outer block would count a notice that this one hides.
    log.filters.insert(0, passes)
    try:
        yield
    finally:
        log.removeFilter(passes)
