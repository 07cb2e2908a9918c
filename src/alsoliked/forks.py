"""Working in a forked child, such as a `multiprocessing` or gunicorn worker.

Polars' threads do not survive a fork, and a call that waits for them in the child hangs for ever. Asking a
model and fitting a named algorithm make no such call. Everything else runs in a new interpreter there.
"""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags of a Linux process


def _is_forked() -> bool:
    """Whether this process is a copy of its parent. Only Linux tells."""
    if sys.platform != "linux":
        return False
    with suppress(OSError):
        # The flags are the seventh field after the program's name, which may itself hold anything.
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _FORKED_WITHOUT_EXEC)
    return False


# The fork may have come before this module was imported.
_polars_lost_its_threads = "polars" in sys.modules and _is_forked()


def _after_fork() -> None:
    global _polars_lost_its_threads
    _polars_lost_its_threads = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def needs_polars_threads(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate a function that uses Polars' threads, so that a forked child runs it in a new interpreter.

    Its arguments and its result must be picklable.
    """

    @wraps(function)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if not _polars_lost_its_threads:
            return function(*args, **kwargs)
        result: _Result = _call_in_new_interpreter(call, args, kwargs)
        return result

    return call


def _call_in_new_interpreter(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Call `function` in a subprocess. Its result, its error and its log messages are passed back."""
    import subprocess

    from alsoliked.machine import thread_count
    from alsoliked.progress import log

    program = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import _serve_call; _serve_call()"
    call = pickle.dumps((thread_count(), function, args, kwargs))
    reply = subprocess.run([sys.executable, "-c", program], input=call, stdout=subprocess.PIPE, check=True)
    result, error, notices = pickle.loads(reply.stdout)
    for level, message in notices:
        log.log(level, message)
    if error is not None:
        raise error
    return result


def _serve_call() -> None:
    """The subprocess's side of `_call_in_new_interpreter`: read the call, run it and write the reply."""
    import logging.handlers

    from alsoliked.machine import use_threads
    from alsoliked.progress import log

    replies, sys.stdout = sys.stdout.buffer, sys.stderr  # a print must not end up inside the reply
    log.addHandler(handler := logging.handlers.BufferingHandler(sys.maxsize))
    log.setLevel(logging.INFO)
    result = error = None
    try:
        threads, function, args, kwargs = pickle.load(sys.stdin.buffer)
        with use_threads(threads):
            result = function(*args, **kwargs)
    except Exception as raised:
        error = raised
    pickle.dump((result, error, [(each.levelno, each.getMessage()) for each in handler.buffer]), replies)
