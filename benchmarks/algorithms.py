"""Each algorithm at its defaults, beside the peers': `python -m benchmarks.algorithms DATA_FOLDER`."""

import argparse
import tempfile
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import alsoliked as al
from alsoliked.data.splits.folds import Fold
from alsoliked.evaluation.metrics import Truth, list_metrics
from benchmarks import environment
from benchmarks.speed import measure, prepare

RANKERS = ["item-knn", "user-knn", "rp3beta", "personal-rank", "svd", "ials", "ease"]
PREDICTORS = ["bias", "als", "bayes-mf"]
PEERS = {"implicit's ALS": "als", "implicit's cosine kNN": "cosine"}


def by_checksum(path):
    """A fifth of the pairs, without times: those for which the CRC-32 of "user,item" divides by 5."""
    data = al.read(path)
    rows = data.to_frame().select("user", "item", "value")
    held = np.array([zlib.crc32(f"{user},{item}".encode()) % 5 == 0 for user, item, _ in rows.iter_rows()])
    return [al.read(rows.filter(side), feedback=data.feedback, scale=data.scale) for side in (~held, held)]


def by_date(path):
    rows, cut_off = al.read(path).to_event_frame(), datetime(2011, 11, 18, tzinfo=UTC)
    period = pl.col("time").is_between(
        cut_off.timestamp(), (cut_off + timedelta(14)).timestamp(), closed="left"
    )
    sides = pl.col("time") < cut_off.timestamp(), period
    return [al.read(rows.filter(side), feedback="implicit") for side in sides]


def published(folder):
    return [al.read(folder / f"{side}.csv.gz") for side in ("train", "test")]


SETS = {
    "ml-100k": (by_checksum, "ml-100k/u.data", 10),
    "ml-latest-small": (by_checksum, "ml-latest-small/ratings.csv", 10),
    "ml-1m": (by_checksum, "ml-1m/ratings.dat.gz", 10),
    "lastfm-2k": (by_checksum, "lastfm-2k/user_artists.dat", 10),
    "online-retail": (by_date, "online-retail/*.gz", 10),
    "gowalla": (published, "gowalla", 20),
}


def peer_rows(train, test, n, options):
    fold = Fold.of(train, test, "")
    truth = Truth.of(fold)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        prepare(train, work / "full", [])
        for name, model in PEERS.items():
            if found := measure("peers:implicit_defaults", {"model": model, "n": n}, options, work):
                marks = list_metrics(found["lists"][truth.users], truth, n)
                yield {"algorithm": name, "ndcg": marks["ndcg"].mean(), "recall": marks["recall"].mean()}
        users, items = train.users.positions(fold.test["user"]), train.items.positions(fold.test["item"])
        np.savez(work / "full" / "asked.npz", users=users, items=items)
        if train.scale and (found := measure("peers:surprise_defaults", {}, options, work)):
            errors = found["predictions"] - fold.test["value"].to_numpy()
            yield {"algorithm": "Surprise's SVD", "rmse": np.sqrt(np.mean(errors**2))}


def print_table(results, measure_name, digits=4):
    names = [name for name, rows in results.items() if any(row.get(measure_name) for row in rows.values())]
    environment.print_head(measure_name, *names)
    for algorithm in dict.fromkeys(algorithm for name in names for algorithm in results[name]):
        cells = [results[name].get(algorithm, {}).get(measure_name) for name in names]
        if any(cells):
            environment.print_row(algorithm, *(f"{cell:.{digits}f}" if cell else "" for cell in cells))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one for each set")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    environment.add_peer_options(parser)
    options, results = parser.parse_args(arguments, argparse.Namespace(budget=0)), {}
    options.peers = environment.peers_python(options.peers)
    print(environment.machine())
    for name in options.sets:
        split, path, n = SETS[name]
        train, test = split(options.data / path)
        singles = RANKERS + (PREDICTORS if train.scale else [])
        rows = list(al.evaluate(train, singles, test=test, n=n))
        rows += peer_rows(train, test, n, options)
        results[name] = {row["algorithm"]: row for row in rows}
    for measure_name in ("ndcg", "recall", "rmse"):
        print_table(results, measure_name)


if __name__ == "__main__":
    main()
