"""Standard output and standard error. Users' text passes through `plain` on its way to either."""

import errno
import logging
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from alsoliked import progress
from alsoliked.cli.display.progress_bars import Bars

BOLD, DIM, RED, YELLOW = "1", "2", "31", "33"

CONTROLS = "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069"
"""What a terminal obeys instead of showing, besides tabs and line ends; with the bidirectional overrides."""
_BREAKS = re.compile("[\t\n\r\u2028\u2029]+")
_UNSHOWN = re.compile(f"[{CONTROLS}\ud800-\udfff]")

_CLOSED_PIPE = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)

_bars = Bars()


class ReaderLeftError(Exception):
    """Whatever reads standard output, such as `head`, has had enough."""


def plain(text: object) -> str:
    """`text` on one line, with any character that would control a terminal replaced."""
    text = str(text)
    return text if text.isprintable() else _UNSHOWN.sub("\ufffd", _BREAKS.sub(" ", text))


def quoted(word: object) -> str:
    """Quote one word of a command, so that the user can paste it into this system's shell."""
    if sys.platform == "win32":  # cmd knows only double quotes
        return str(word) if re.fullmatch(r"[\w=.:\\/-]+", str(word)) else f'"{word}"'
    return shlex.quote(str(word))


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def can_draw() -> bool:
    """Whether the encoding of standard output has the blocks and lines that plots are drawn with."""
    return (sys.stdout.encoding or "").lower().startswith("utf")


def width() -> int | None:
    """The columns of the terminal that standard output goes to; None for a pipe or a file."""
    return shutil.get_terminal_size().columns if is_terminal(sys.stdout) else None


def styled(text: str, style: str, stream: TextIO | None = None) -> str:
    """`text` in a style, if `stream` (by default standard output) is a terminal that wants styles."""
    unwanted = os.environ.get("NO_COLOR") or os.environ.get("TERM", "dumb") == "dumb"
    wanted = style and text and not unwanted and is_terminal(stream or sys.stdout)
    return f"\x1b[{style}m{text}\x1b[0m" if wanted else text


def say(text: object = "", style: str = "") -> None:
    """Print one line of results on standard output."""
    write(styled(plain(text), style) + "\n")


def write(safe: str | bytes) -> None:
    """Write to standard output unchanged. The text must have been through `plain` or an encoder."""
    if sys.stdout is None:
        raise ReaderLeftError
    try:
        with _bars.aside(is_terminal(sys.stdout)):
            if isinstance(safe, bytes):
                sys.stdout.buffer.write(safe)
            else:
                sys.stdout.write(safe)
            sys.stdout.flush()
    except OSError as error:
        if error.errno in _CLOSED_PIPE:
            raise ReaderLeftError from None
        raise OSError(error.errno, error.strerror, "standard output") from error


def notice(text: str, style: str = "") -> None:
    """Print one line on standard error. Whatever is logged to `progress.log` is printed by this."""
    if sys.stderr is not None:
        with suppress(OSError), _bars.aside(True):  # a lost notice must not stop the work
            print(styled(plain(text), style, sys.stderr), file=sys.stderr, flush=True)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = RED if record.levelno > logging.WARNING else YELLOW if record.levelno > logging.INFO else DIM
        notice(record.getMessage(), style)
        if record.exc_info:
            for line in logging.Formatter().formatException(record.exc_info).splitlines():
                notice(line)


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's notices and progress on standard error."""
    handler, level = _Notices(), progress.log.level
    progress.log.addHandler(handler)
    progress.log.setLevel(logging.INFO)
    try:
        with progress.shown_by(_bars.task):
            yield
    finally:
        _bars.forget()
        progress.log.setLevel(level)
        progress.log.removeHandler(handler)


@contextmanager
def quietly() -> Iterator[None]:
    """Hide progress, and every notice but the warnings."""
    level = progress.log.level
    progress.log.setLevel(logging.WARNING)
    try:
        with progress.shown_by(None):
            yield
    finally:
        progress.log.setLevel(level)
