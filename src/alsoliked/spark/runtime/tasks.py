"""Setting up an executor's Python worker around each task."""

import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any
from zipimport import zipimporter

from pyspark import TaskContext

from alsoliked.machine import use_threads

# Polars sizes its pool once. This module is the first that a task imports.
if (_first_task := TaskContext.get()) is not None:
    os.environ.setdefault("POLARS_MAX_THREADS", str(max(1, int(_first_task.cpus()))))

_modules_when_frozen = 0


def run_task(work: Callable[[Iterator[Any]], Iterator[Any]], given: Iterable[Any]) -> Iterator[Any]:
    """Run `work` on a task's `given` elements, on only as many threads as Spark gave the task cores."""
    task = TaskContext.get()
    cores = max(1, int(task.cpus())) if task else 1
    with use_threads(cores), ExitStack() as stack:
        if cores > 1:  # else Spark has already held BLAS to one thread, and looking for it takes a while
            from alsoliked.kernels.runtime.threads import single_threaded_blas

            stack.enter_context(single_threaded_blas())
        yield from work(iter(given))
    if "PYTHON_WORKER_FACTORY_SECRET" in os.environ:
        _speed_up_next_task()


def task_number() -> int:
    """The running task's partition, or 0 on the driver."""
    task = TaskContext.get()
    return task.partitionId() if task else 0


def _speed_up_next_task() -> None:
    """Skip the rereading of zip files and the garbage collection between tasks, which outlast a small one."""
    global _modules_when_frozen
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter):  # an import makes it again, if one needs it
            del sys.path_importer_cache[path]
    if len(sys.modules) > _modules_when_frozen:
        _modules_when_frozen = len(sys.modules)
        gc.collect()
        gc.freeze()
