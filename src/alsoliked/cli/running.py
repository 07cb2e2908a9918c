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

from alsoliked.cli import terminal
from alsoliked.errors import AlsoLikedError, called_from_shell, with_flags, without_passwords

FAILED, MISUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141
_GRACE = 0.8  # seconds that an interrupted command gets to clear up


def main() -> NoReturn:
    """The `alsoliked` program. Whatever changes the whole process is here, and not in `run`."""
    # The imports make several hundred thousand objects, which the usual threshold would scan many times.
    gc.set_threshold(100_000)
    # Our own threads do the work, and starting BLAS's as well only slows the import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    interrupted = _enforce_interrupts()
    try:
        code = run(sys.argv[1:])
    except BaseException:
        if not interrupted.wait(0.05):  # libraries pass an interrupt on as errors of their own
            raise
        code = _interrupted()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # or Python would try again as it exits, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    if code == INTERRUPTED:
        os._exit(code)  # threads may still be computing
    gc.freeze()  # spares the collections at exit
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    """Run a command line in this process, and give its exit code."""
    try:
        with called_from_shell(), terminal.reporting():
            return _invoke(list(arguments))
    except AlsoLikedError as error:
        return _failed(with_flags(error.template))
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


def _enforce_interrupts() -> threading.Event:
    """End the process soon after Ctrl-C, even inside a compiler or library that does not return to Python."""
    interrupted, (listener, alarm) = threading.Event(), socket.socketpair()
    alarm.setblocking(False)
    signal.set_wakeup_fd(alarm.fileno(), warn_on_full_buffer=False)

    def watch() -> None:
        with listener, alarm, suppress(OSError):
            while True:
                # A server or a Spark session sets its own handler, and takes the time that it needs.
                if signal.SIGINT in listener.recv(64) and _is_python_handler():
                    interrupted.set()
                    time.sleep(_GRACE)
                    os._exit(_interrupted())

    threading.Thread(target=watch, daemon=True).start()
    # Raised inside a callback of the compiler, the interrupt is printed and then lost.
    sys.unraisablehook = lambda lost: (
        None if lost.exc_type is KeyboardInterrupt else sys.__unraisablehook__(lost)
    )
    return interrupted


def _is_python_handler() -> bool:
    return signal.getsignal(signal.SIGINT) is signal.default_int_handler
