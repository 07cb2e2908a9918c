"""Turning Spark's failures, which arrive as pages of Java and Python stack, into one line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JError  # type: ignore[import-untyped]
from pyspark.errors import PySparkException

from alsoliked.errors import AlsoLikedError

SPARK_ERRORS: tuple[type[Exception], ...] = (Py4JError, PySparkException)

_OURS = re.compile(r"^\s*alsoliked\.[\w.]+Error: (.+)$", re.MULTILINE)
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")
_NO_MEMORY = re.compile(r"OutOfMemoryError|MemoryError|exceeding (physical )?memory limits")
_CAUSE = re.compile(r"^\s*(?:: |Caused by: )?[\w.$]*(?:Exception|Error): (.+)$", re.MULTILINE)


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Raise a failure on the cluster as AlsoLikedError, with the original as its cause."""
    try:
        yield
    except SPARK_ERRORS as error:
        if isinstance(interrupt := error.__cause__ or error.__context__, KeyboardInterrupt):
            raise interrupt from None
        raise AlsoLikedError(one_line(str(error))) from error


def one_line(report: str) -> str:
    """The cause of a failure, and what to do about it, from Spark's long `report`."""
    if ours := _OURS.search(report):
        return ours[1].strip()
    if missing := _NO_MODULE.search(report):
        return (
            f"the executors' Python cannot import {missing[1]}; install alsoliked[spark] there or ship it "
            "with spark.archives, and point PYSPARK_PYTHON at it"
        )
    if _NO_MEMORY.search(report):
        return (
            "Spark ran out of memory; raise spark.executor.memory (in local mode, spark.driver.memory), "
            "or make tasks smaller with --blocks"
        )
    causes = _CAUSE.findall(report) or report.strip().splitlines()[:1] or ["no reason was given"]
    return f"Spark failed: {causes[-1].strip()[:400]}"
