"""Times one side of one job, in a process of its own: `python -m benchmarks.worker MODULE:FUNCTION ...`.

A side is a function of a Table. It prepares what is not timed, and returns the work and a function that
turns the work's result into arrays for the proof. It runs on a small table first, so that caches are warm.
"""

import importlib
import json
import resource
import statistics
import sys
import time
from functools import cached_property
from pathlib import Path

import numpy as np

HELD_EVERY = 50  # for the jobs that predict ratings


class Table:
    """A folder that `speed.prepare` wrote. Every side gets the same rows under the same numbering."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def arrays(self, name):
        return dict(np.load(self.folder / f"{name}.npz"))

    def sparse(self, name):
        import scipy.sparse

        return scipy.sparse.csr_matrix(scipy.sparse.load_npz(self.folder / f"{name}.npz"))

    @cached_property
    def matrix(self):
        return self.sparse("matrix")

    def split(self):
        """(users, items, ratings) to fit on, and to predict. A user's or item's first is never held out."""
        pairs = self.matrix.tocoo()
        held = np.arange(pairs.nnz) % HELD_EVERY == 0
        held[self.matrix.indptr[:-1]] = held[np.unique(pairs.col, return_index=True)[1]] = False
        return [(pairs.row[part], pairs.col[part], pairs.data[part]) for part in (~held, held)]

    def asked(self, most=None):
        """Everyone, or evenly spread users where a dense score for every pair takes the peers minutes."""
        users, items = self.matrix.shape
        return np.arange(0, users, -(-users // (most or int(4e9 / items))))


def peak_megabytes():
    status = Path("/proc/self/status")
    if status.exists():  # ru_maxrss starts from the parent's size
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main(side, arguments, small, full, output, budget):
    module, name = side.split(":")
    prepare, arguments = getattr(importlib.import_module(f"benchmarks.{module}"), name), json.loads(arguments)
    if Path(small).exists():
        prepare(Table(small), **arguments)[0]()
    work, evidence = prepare(Table(full), **arguments)
    seconds = []
    while len(seconds) < 5 and (not seconds or sum(seconds) + seconds[-1] < float(budget)):
        result, began = None, time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    measured = {"seconds": statistics.median(seconds), "runs": len(seconds), "megabytes": peak_megabytes()}
    np.savez(output, **measured, **evidence(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
