"""`auto` on every accuracy task, with its time and size: `python -m benchmarks.accuracy DATA_FOLDER`.

Times are from frames in memory to a fitted model, after the kernels have been compiled.
"""

import argparse
import logging
import subprocess
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import polars as pl

import alsoliked as al
from benchmarks import environment
from benchmarks.tasks import TASKS, score

# Their requirements conflict, so each has an environment of its own.
RIVALS = {
    "sasrec": ["torch==2.13.0", "rectools[torch]==0.19.0"],
    "irspack": ["irspack==0.5.2"],
}
HALF_AN_HOUR = 1800
_HISTORY = 50
_COLUMNS = ("NDCG", "recall", "hit rate", "MRR", "RMSE", "train s", "lists/s", "one list ms", "file MB")


def ours(task, split, spec, folder):
    """The method that was chosen, and a figure for each of `_COLUMNS`."""
    began = perf_counter()
    model = al.fit(split.train, spec, items=split.items, **task.options)
    trained = perf_counter() - began
    model.save(path := folder / "model")
    model.recommend_all(task.n, users=model.data.users.values.head(1))
    began = perf_counter()
    lists = model.recommend_all(task.n, histories=split.histories)
    rate = lists["user"].n_unique() / (perf_counter() - began)
    rmse = ""
    if split.ratings is not None and model.algorithm.predicts_ratings:
        errors = (
            model.predict_many(split.ratings.select("user", "item"))["prediction"] - split.ratings["rating"]
        )
        rmse = f"{np.sqrt((errors**2).mean()):.4f}"
    figures = [f"{value:.4f}" for value in score(split.truth, lists, task.n).values()]
    sizes = (
        f"{trained:.0f}",
        f"{rate:,.0f}",
        f"{one_list(model, split) * 1e3:.2f}",
        f"{path.stat().st_size / 1e6:.0f}",
    )
    return model.spec.partition(":")[0], *figures, rmse, *sizes


def one_list(model, split):
    """The median seconds of a top-10 for a history of 50 consecutive rows' items."""
    items, seconds = split.train["item"], []
    for start in np.linspace(0, len(items) - _HISTORY, 300, dtype=int).tolist():
        history = items[start : start + _HISTORY].to_list()
        began = perf_counter()
        model.recommend(history=history)
        seconds.append(perf_counter() - began)
    return np.median(seconds)


def rival(task, split, folder):
    """RecTools' SASRec on an ordered task, and irspack's tuner on a task with no order or time."""
    if split.histories is not None or "time" in split.train.columns:
        return None
    name = "sasrec" if task.options.get("ordered") else "irspack"
    python = environment.peers_python(None, name, RIVALS[name])
    split.train.write_csv(folder / "train.csv")
    command = [python, Path(__file__).with_name("rivals.py"), name, folder, str(task.n)]
    try:
        subprocess.run(
            command, check=True, timeout=HALF_AN_HOUR, env=environment.untuned(), capture_output=True
        )
    except subprocess.TimeoutExpired:
        return name, "unfinished after half an hour"
    figures = score(split.truth, pl.read_csv(folder / "lists.csv"), task.n).values()
    return name, *(f"{value:.4f}" for value in figures), "", (folder / "seconds").read_text()


def warm_up():
    """Compile the kernels on a made-up table."""
    random = np.random.default_rng(0)
    users, items = random.integers(100, size=3000), random.zipf(1.2, 3000) % 80
    rows = pl.DataFrame({"user": users, "item": items, "rating": random.integers(1, 6, 3000)})
    for options in ({}, {"ordered": True}):
        al.fit(rows, "auto:effort=0.1", **options).recommend_all()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one for each data set")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("-a", "--algorithm", default="auto")
    parser.add_argument("--develop", action="store_true", help="use a split of the training side")
    parser.add_argument(
        "--rivals", nargs="*", choices=TASKS, help="run the peers too: on these tasks, or all"
    )
    options = parser.parse_args(arguments)
    with_rivals = [] if options.rivals is None else options.rivals or options.tasks
    if options.algorithm == "auto":
        warm_up()
    print(environment.machine())
    environment.print_head("task", "method", *_COLUMNS)
    for name in options.tasks:
        task = TASKS[name]
        split = task.split(options.data, options.develop)
        with tempfile.TemporaryDirectory() as folder:
            environment.print_row(name, *ours(task, split, options.algorithm, Path(folder)))
            if name in with_rivals and (row := rival(task, split, Path(folder))):
                environment.print_row(name, *row)


if __name__ == "__main__":
    logging.getLogger("alsoliked").setLevel(logging.ERROR)
    main()
