"""Each job on our side and on each peer's, in turn: `python -m benchmarks.speed TABLE...`."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse

import alsoliked as al
from alsoliked.io.sample import write_sample
from benchmarks import environment, ours
from benchmarks.jobs import JOBS
from benchmarks.proofs import ALPHA, PENALTY
from benchmarks.worker import Table


def prepare(source, folder, names):
    """Write what the sides need. For the lists, both get the same fitted numbers."""
    folder.mkdir()
    data = al.read(source)
    al.fit(data, "popular").save(folder / "data.model")
    matrix = scipy.sparse.csr_matrix((data.values, data.indices.view(np.int32), data.indptr.astype(np.int32)))
    scipy.sparse.save_npz(folder / "matrix.npz", matrix, compressed=False)
    if {"factor-lists", "one-user"} & set(names):
        model = al.fit(data, al.ImplicitALS(factors=64, iterations=3, alpha=ALPHA, regularization=PENALTY))
        model.save(folder / "factors.model")
        np.savez(folder / "factors.npz", **model.contents.state)
    if "knn-lists" in names:
        model = al.fit(data, f"item-knn:k=100,{ours.COSINE}")
        model.save(folder / "weights.model")
        scipy.sparse.save_npz(folder / "weights.npz", ours.weights(model), compressed=False)
    if "read" in names:
        rows = data.to_frame().rename({"value": "rating" if data.scale else "count"})
        rows.with_columns(pl.col("^time$").cast(pl.Int64)).sort("user", "item").write_csv(
            folder / "table.csv"
        )
    return data


def measure(side, arguments, options, work):
    """The side's evidence and measurements; None if this Python lacks the peer."""
    python = options.peers if side.startswith("peers:") else sys.executable
    places = [work / "small", work / "full", work / "result.npz"]
    command = [python, "-m", "benchmarks.worker", side, json.dumps(arguments), *places, str(options.budget)]
    done = subprocess.run(
        command, cwd=environment.ROOT, env=environment.untuned(), capture_output=True, text=True
    )
    if done.returncode and side.startswith("peers:") and "ModuleNotFoundError" in done.stderr:
        return None
    if done.returncode:
        sys.exit(f"{side} failed:\n{done.stderr}")
    return dict(np.load(work / "result.npz"))


def cost(side):
    return f"{side['seconds']:.3g} s, {side['megabytes']:,.0f} MB"


def compare(source, options, work):
    write_sample(work)
    prepare(work / "ratings.csv", work / "small", options.jobs)
    data = prepare(source, work / "full", options.jobs)
    print(f"\n{source.name}: {len(data):,} interactions, {data.n_users:,} users, {data.n_items:,} items")
    environment.print_head("job", "alsoliked", "peer", "the peer's", "faster by", "equal work")
    for job in (JOBS[name] for name in options.jobs if JOBS[name].suits(data)):
        own = measure(f"ours:{job.ours}", job.arguments, options, work)
        first = [job.title, cost(own)]
        for peer, side in job.peers.items():
            if theirs := measure(side, job.arguments, options, work):
                proof = job.proof(Table(work / "full"), own, theirs) if len(theirs) > 3 else ""
                environment.print_row(
                    *first, peer, cost(theirs), f"{theirs['seconds'] / own['seconds']:.3g}×", proof
                )
            else:
                environment.print_row(*first, peer, "not installed", "", "")
            first = ["", ""]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path, help="anything that alsoliked reads")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument(
        "--budget", type=float, default=10, help="seconds in which to repeat a side, up to 5 times"
    )
    environment.add_peer_options(parser)
    options = parser.parse_args(arguments)
    options.peers = environment.peers_python(options.peers)
    print(environment.machine())
    for source in options.tables:
        with tempfile.TemporaryDirectory() as work:
            compare(source, options, Path(work))


if __name__ == "__main__":
    main()
