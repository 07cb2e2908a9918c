"""ials beside Spark MLlib's implicit ALS, on the same two executors.

    python -m benchmarks.spark TABLE.parquet...

A table's first two columns are integer users and items. One pair in 50 is held out to compare quality; the
rest is cached before the clocks start. Both sides are warmed up, and the best of the runs counts. MLlib gets
native BLAS from Debian's libopenblas0-pthread, libblas3 and liblapack3. Linux only, for the memory figures.
"""

import argparse
import multiprocessing
import os
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

FACTORS, SWEEPS, N, JUDGED_USERS = 64, 3, 10, 5000
MASTER = "local-cluster[2,1,2048]"
SETTINGS = {
    "spark.driver.memory": "1g",
    "spark.executor.memory": "2g",
    "spark.executorEnv.OPENBLAS_NUM_THREADS": "1",
    "spark.sql.shuffle.partitions": "4",
    "spark.cores.max": "2",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
}


class Meter:
    """Seconds and shuffled bytes of a job, and the driver's peak memory."""

    def __init__(self, spark):
        self._context = spark.sparkContext._jsc.sc()
        self._pids = {"Python": os.getpid(), "JVM": spark._jvm.ProcessHandle.current().pid()}

    def run(self, job):
        shuffled, start = self._shuffled(), time.perf_counter()
        result = job()
        return result, time.perf_counter() - start, self._shuffled() - shuffled

    def _shuffled(self):
        self._context.listenerBus().waitUntilEmpty()
        executors = self._context.statusStore().executorList(False)
        return sum(executors.apply(at).totalShuffleWrite() for at in range(executors.size()))

    def peak_mb(self):
        peaks = {}
        for name, pid in self._pids.items():
            status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
            peaks[name] = int(status["VmHWM"].split()[0]) / 1024
        return peaks


def consume(frame):
    frame.write.format("noop").mode("overwrite").save()


def cross_validation(meter, fit, lists, free, train, runs):
    """The last model, and the best (seconds, bytes) of its fit and of its lists."""
    warm = fit(train.sample(0.05, seed=0))
    consume(lists(warm))
    model, fits, listings = warm, [], []
    for _ in range(runs):
        free(model)
        model, *cost = meter.run(lambda: fit(train))
        fits.append(cost)
        listings.append(meter.run(lambda model=model: consume(lists(model)))[1:])
    return model, min(fits), min(listings)


def mllib_lists(model, train, users):
    """From MLlib's factors with seen items left out, which its own lists do not do."""
    (user_ids, user_vectors), (item_ids, item_vectors) = (
        (table["id"], table["features"].list.to_array(FACTORS).to_numpy())
        for table in (
            pl.DataFrame(side.toArrow()).sort("id") for side in (model.userFactors, model.itemFactors)
        )
    )
    seen = dict(train.group_by("user").agg("item").iter_rows())
    rows = []
    for user in filter(seen.__contains__, users):
        scores = item_vectors @ user_vectors[user_ids.search_sorted(user)]
        scores[np.searchsorted(item_ids.to_numpy(), seen[user])] = -np.inf
        rows += [(user, rank, item_ids[int(at)]) for rank, at in enumerate(np.argsort(-scores)[:N], 1)]
    return pl.DataFrame(rows, ["user", "rank", "item"], orient="row")


def ndcg(lists, held):
    hits = lists.join(held, on=["user", "item"], how="semi")
    gains = dict(hits.group_by("user").agg((1 / (pl.col("rank") + 1).log(2)).sum()).iter_rows())
    ideal = np.cumsum(1 / np.log2(np.arange(2, N + 2)))
    return np.mean(
        [gains.get(user, 0) / ideal[min(n, N) - 1] for user, n in held.group_by("user").len().rows()]
    )


def measure(path, runs):
    warnings.filterwarnings("ignore", module="pyspark")
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import functions

    import alsoliked.spark as ours

    spark = ours.session(MASTER, SETTINGS)
    meter, table = Meter(spark), spark.read.parquet(str(path))
    # Lists have 64-bit ids. Spark's hash depends on the width, and must pick the same users in both.
    pairs = table.select(*(table[name].cast("long") for name in table.columns[:2])).toDF("user", "item")
    is_held = functions.pmod(functions.hash("user", "item"), functions.lit(50)) == 0
    train = pairs.where(~is_held).cache()
    rows = train.count()

    popular, _, reading = meter.run(lambda: ours.fit(train, "popular"))
    shape = popular.dataset.n_users, popular.item_side.data.n_items
    popular.close()
    spec = f"ials:factors={FACTORS},iterations={SWEEPS}"
    model, *own = cross_validation(
        meter,
        lambda data: ours.fit(data, spec),
        lambda m: m.recommend_all(N),
        lambda m: m.close(),
        train,
        runs,
    )
    peaks = meter.peak_mb()

    # MLlib multiplies its penalty by each row's count. This gives it the same penalty in all.
    penalty = model.algorithm.regularization * sum(shape) / (2 * rows)
    blocks = len(model.dataset.block_sizes)
    peer = ALS(rank=FACTORS, maxIter=SWEEPS, implicitPrefs=True, alpha=model.algorithm.alpha, seed=0)
    peer.setRegParam(penalty).setNumBlocks(blocks)

    def fit_peer(data):
        return peer.fit(data.withColumn("rating", functions.lit(1.0)))

    peer_model, *theirs = cross_validation(
        meter, fit_peer, lambda m: m.recommendForAllUsers(N), lambda m: None, train, runs
    )
    libraries = [
        f"reflect('dev.ludovic.netlib.{name.lower()}.{name}', 'getInstance')" for name in ("BLAS", "LAPACK")
    ]
    used = spark.range(1).selectExpr(*libraries).first()  # asked on an executor

    judged = functions.pmod(functions.hash("user"), functions.lit(max(1, shape[0] // JUDGED_USERS))) == 0
    held, seen, lists = (
        pl.DataFrame(frame.where(judged).toArrow())
        for frame in (pairs.where(is_held), train, model.recommend_all(N))
    )
    quality = ndcg(lists, held), ndcg(mllib_lists(peer_model, seen, held["user"].unique()), held)
    spark.stop()

    def line(what, mine, peers, ratio=""):
        return f"| {path.stem} | {what} | {mine} | {peers} | {ratio} |"

    names = ", ".join(name.rpartition(".")[2].partition("@")[0] for name in used)
    return [
        *(
            line(what, f"{mine[0]:.2f} s", f"{peers[0]:.2f} s", f"{peers[0] / mine[0]:.1f}×")
            for what, mine, peers in zip(("fit", f"top-{N} for everyone"), own, theirs, strict=True)
        ),
        line(f"held-out NDCG@{N}", *(f"{each:.4f}" for each in quality)),
        line("native BLAS", "", f"{'yes' if names.count('JNI') == 2 else 'NO'} ({names})"),
        line(
            "peak driver memory (1 GB of heap)",
            ", ".join(f"{name} {mb:,.0f} MB" for name, mb in peaks.items()),
            "",
        ),
        line("shuffled by the fit", f"{own[0][1] / 1e6:,.1f} MB", f"{theirs[0][1] / 1e6:,.1f} MB"),
        line(f"of which to read {rows:,} rows into {blocks} blocks", f"{reading / 1e6:,.1f} MB", ""),
        line("shuffled by the lists", f"{own[1][1] / 1e6:,.1f} MB", f"{theirs[1][1] / 1e6:,.1f} MB"),
    ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=3, help="the JVMs keep getting faster for about three")
    given = parser.parse_args()
    print("| table | measure | alsoliked | MLlib | faster by |\n|---|---|---|---|---|", flush=True)
    for path in given.tables:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:  # so that each table has its own peaks
            print("\n".join(fresh.apply(measure, (path.resolve(), given.runs))), flush=True)


if __name__ == "__main__":
    main()
