"""Whole commands, as a user waits for them: `python -m benchmarks.commands [TABLE...] [-a SPEC...]`.

With no table: start-up, and the first run's compiling. With tables: `train`, then `recommend --all`, with
peak memory and the time that Ctrl-C takes.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import environment


def start(*arguments, **settings):
    command = [sys.executable, "-m", "alsoliked", *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # A shell's background job ignores Ctrl-C, and would hand that on.
    listen = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    return subprocess.Popen(command, env=environment.untuned() | settings, preexec_fn=listen, **quiet)


def run(*arguments, **settings):
    """Seconds, and peak megabytes."""
    began, process = time.perf_counter(), start(*arguments, **settings)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"alsoliked {' '.join(map(str, arguments))} failed")
    return time.perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 1024)


def interrupted(after, *arguments):
    """Seconds from Ctrl-C to the end."""
    process = start(*arguments)
    time.sleep(after)
    began = time.perf_counter()
    process.send_signal(signal.SIGINT)
    process.wait()
    return time.perf_counter() - began


def start_up(work, ratings):
    environment.print_head("command", "seconds")
    cold = {"NUMBA_CACHE_DIR": str(work / "cache")}
    for label in ("`demo`, the first time (compiling)", "`demo` again"):
        environment.print_row(label, f"{run('demo', work / 'demo', **cold)[0]:.1f}")
    model = work / "model"
    run("train", ratings or work / "demo" / "ratings.csv", "-a", "item-knn", "-o", model, **cold)
    for arguments in (
        ["--help"],
        ["recommend", model, "--user", 1],
        ["predict", model, "--user", 1, "--item", 2],
    ):
        seconds = statistics.median(run(*arguments, **cold)[0] for _ in range(5))
        environment.print_row(f"`{arguments[0]}`", f"{seconds:.2f}")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("-a", "--algorithms", nargs="+", default=["item-knn", "ials", "als"])
    parser.add_argument("--ratings", type=Path, help="the data behind the model whose start-up is timed")
    parser.add_argument("--train-only", action="store_true")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        model, lists = Path(folder) / "model", Path(folder) / "lists.parquet"
        if not options.tables:
            return start_up(Path(folder), options.ratings)
        environment.print_head("table", "algorithm", "`train`", "`recommend --all`", "Ctrl-C halfway")
        for table in options.tables:
            for spec in options.algorithms:
                model.unlink(missing_ok=True)  # or `train` maps it into memory, to check what it replaces
                train = ("train", table, "-a", spec, "-o", model)
                costs = [
                    run(*train),
                    *([] if options.train_only else [run("recommend", model, "--all", "-o", lists)]),
                ]
                cells = [f"{seconds:.1f} s, {megabytes:,.0f} MB" for seconds, megabytes in costs]
                cells += ["", ""] if options.train_only else [f"{interrupted(costs[0][0] / 2, *train):.1f} s"]
                environment.print_row(table.name, spec, *cells)
    return None


if __name__ == "__main__":
    main()
