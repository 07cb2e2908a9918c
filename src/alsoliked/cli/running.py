"""Running a command line: the one place where a failure becomes a line of text and an exit code."""

import gc
import io
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from alsoliked.cli.display import terminal
from alsoliked.errors import (
    AlsoLikedError,
    NotReplacedError,
    called_from_shell,
    with_flags,
    without_passwords,
)
from alsoliked.files import delete_unfinished_files
from alsoliked.machine import require_room_to_start

FAILED, MISUSED, NOT_REPLACED, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141
_GRACE = 0.8  # seconds that an interrupted command gets to clear up
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_received: list[int] = []


def main() -> NoReturn:
    """The `alsoliked` program. Whatever changes the whole process is here, and not in `run`."""
    # The imports make several hundred thousand objects, which the usual threshold would scan many times.
    gc.set_threshold(100_000)
    # Our own threads do the work, and starting BLAS's as well only slows the import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _use_utf8_when_redirected()
    interrupted = _enforce_interrupts()
    try:
        code = run(sys.argv[1:])
    except BaseException:
        if not interrupted.wait(0.05):  # libraries pass an interrupt on as errors of their own
            raise
        code = _interrupted()
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # or Python would try again as it exits, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    if code == INTERRUPTED:
        _exit_at_once()
    gc.freeze()  # spares the collections at exit
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    """Run a command line in this process, and give its exit code."""
    try:
        with called_from_shell(), terminal.reporting():
            require_room_to_start()
            return _invoke(list(arguments))
    except AlsoLikedError as error:
        return _failed(
            with_flags(error.template), NOT_REPLACED if isinstance(error, NotReplacedError) else FAILED
        )
    except MemoryError:
        return _failed("out of memory; use a smaller k or fewer factors, less data, or a larger machine")
    except KeyboardInterrupt:
        return _interrupted()
    except BrokenPipeError:
        return PIPE_CLOSED
    except OSError as error:
        return _failed(": ".join(map(str, filter(None, [error.filename, error.strerror or error]))))


def _invoke(arguments: list[str]) -> int:
    import typer

    from alsoliked.cli.app import program

    try:
        with program().make_context("alsoliked", arguments) as context:
            program().invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except terminal.ReaderLeftError:
        return 0
    except typer.TyperException as error:
        message = " ".join(error.format_message().split())
        if misused := getattr(error, "ctx", None):
            stop_mark = "" if message.endswith((".", "?", ")")) else "."
            message += f"{stop_mark} See '{misused.command_path} --help'."
        return _failed(message, MISUSED)
    return 0


def _failed(message: str, code: int = FAILED) -> int:
    terminal.notice(f"Error: {without_passwords(message)}", terminal.RED)
    return code


def _interrupted() -> int:
    terminal.notice("Interrupted.")
    return INTERRUPTED


def _exit_at_once() -> NoReturn:
    """Exit after a signal to stop, without waiting for threads that may still be computing."""
    delete_unfinished_files()
    os._exit(128 + _received[0] if _received else INTERRUPTED)


def _use_utf8_when_redirected() -> None:
    """Files and pipes get UTF-8, as CSV and JSON always do. Windows would use a code page, and lose text."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            keeps_encoding = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=None if keeps_encoding else "utf-8", errors="replace")


def _enforce_interrupts() -> threading.Event:
    """End the process soon after Ctrl-C or SIGTERM, even inside a library that does not return to Python."""
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminated)
    interrupted, (listener, alarm) = threading.Event(), socket.socketpair()
    alarm.setblocking(False)
    signal.set_wakeup_fd(alarm.fileno(), warn_on_full_buffer=False)

    def watch() -> None:
        with listener, alarm, suppress(OSError):
            while True:
                # A server or a Spark session sets its own handler, and takes the time that it needs.
                if numbers := [number for number in listener.recv(64) if _interrupts(number)]:
                    _received.extend(numbers)
                    interrupted.set()
                    time.sleep(_GRACE)
                    _interrupted()
                    _exit_at_once()

    threading.Thread(target=watch, daemon=True).start()
    # Raised inside a callback of the compiler, the interrupt is printed and then lost.
    sys.unraisablehook = lambda lost: (
        None if lost.exc_type is KeyboardInterrupt else sys.__unraisablehook__(lost)
    )
    return interrupted


def _terminated(number: int, _frame: object) -> NoReturn:
    _received.append(number)
    raise KeyboardInterrupt


def _interrupts(number: int) -> bool:
    return signal.getsignal(number) in (signal.default_int_handler, _terminated)
