"""Working in a forked child, such as a `multiprocessing` or gunicorn worker.

Polars' threads do not survive a fork, and whatever waits for them there hangs for ever. Asking a model and
fitting a named algorithm keep clear of them. What cannot (reading, splitting, files) gets a new interpreter.
"""

import os
import pickle
import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from alsoliked.errors import AlsoLikedError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_polars_is_orphaned = False


def _after_fork() -> None:
    global _polars_is_orphaned
    _polars_is_orphaned = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def needs_polars_threads(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Marks a function that a forked child must not run itself. Its arguments and result must pickle."""

    @wraps(function)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if not _polars_is_orphaned:
            return function(*args, **kwargs)
        import subprocess

        from alsoliked.machine import thread_count

        program = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import _answer; _answer()"
        question = pickle.dumps((thread_count(), call, args, kwargs))
        answer = subprocess.run(
            [sys.executable, "-c", program], input=question, stdout=subprocess.PIPE, check=True
        )
        result: _Result | AlsoLikedError = pickle.loads(answer.stdout)
        if isinstance(result, AlsoLikedError):
            raise result
        return result

    return call


def _answer() -> None:
    from alsoliked.machine import use_threads

    threads, function, args, kwargs = pickle.load(sys.stdin.buffer)
    try:
        with use_threads(threads):
            result = function(*args, **kwargs)
    except AlsoLikedError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)
