"""`auto` on Spark: its accuracy beside one machine's, and the driver's peak memory.

    python -m benchmarks.spark_auto accuracy DATA_FOLDER
    python -m benchmarks.spark_auto memory 2m.parquet 20m.parquet

The tasks are those of `benchmarks.accuracy`. The tables come from `benchmarks.synthetic`, and are made up.
Linux only, for the memory figures.
"""

import argparse
import logging
import multiprocessing
import warnings
from pathlib import Path

import polars as pl

import alsoliked as al
import alsoliked.spark
from benchmarks import environment
from benchmarks.spark import MASTER, SETTINGS, Meter
from benchmarks.tasks import TASKS, score

BLOCKS = 4
USUAL_TASKS = ["beauty-next", "ml-1m-next", "retail-new", "ml-1m"]


def session():
    warnings.filterwarnings("ignore", module="pyspark")
    logging.getLogger("alsoliked").setLevel(logging.ERROR)
    return al.spark.session(MASTER, SETTINGS)


def on_spark(spark, task, split):
    """The method that was chosen, and its lists."""
    train = spark.createDataFrame(split.train.to_arrow())
    with al.spark.fit(train, items=split.items, blocks=BLOCKS, **task.options) as model:
        if split.histories is None:
            lists = model.recommend_all(task.n)
        else:
            lists = al.spark.recommend(model, spark.createDataFrame(split.histories.to_arrow()), task.n)
        return model.spec.partition(":")[0], pl.DataFrame(lists.toArrow())


def accuracy(given):
    spark = session()
    environment.print_head("task", "method", f"NDCG on Spark, {BLOCKS} blocks", "on one machine", "share")
    for name in given.tasks:
        task = TASKS[name]
        split = task.split(given.data, given.develop)
        method, lists = on_spark(spark, task, split)
        spread, beside = score(split.truth, lists, task.n)["ndcg"], ("", "")
        if not given.spark_only:
            model = al.fit(split.train, items=split.items, **task.options)
            local = score(split.truth, model.recommend_all(task.n, histories=split.histories), task.n)["ndcg"]
            beside = f"{local:.4f}", f"{spread / local:.1%}"
        environment.print_row(name, method, f"{spread:.4f}", *beside)


def memory_of(path):
    spark = session()
    meter = Meter(spark)
    model, seconds, shuffled = meter.run(lambda: al.spark.fit(str(path)))
    method, blocks = model.spec.partition(":")[0], len(model.dataset.block_sizes)
    peaks = [f"{mb:,.0f} MB" for mb in meter.peak_mb().values()]
    model.close()
    spark.stop()
    return path.stem, method, str(blocks), f"{seconds:.0f} s", f"{shuffled / 1e6:,.0f} MB", *peaks


def memory(given):
    environment.print_head("table", "method", "blocks", "fit", "shuffled", "driver's Python", "driver's JVM")
    for path in given.tables:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:  # so that each table has its own peaks
            environment.print_row(*fresh.apply(memory_of, (path.resolve(),)))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    tasks = commands.add_parser("accuracy")
    tasks.add_argument("data", type=Path, help="a folder with one for each data set")
    tasks.add_argument("--tasks", nargs="+", choices=TASKS, default=USUAL_TASKS)
    tasks.add_argument("--develop", action="store_true", help="use a split of the training side")
    tasks.add_argument("--spark-only", action="store_true", help="do not fit on one machine too")
    tasks.set_defaults(run=accuracy)
    tables = commands.add_parser("memory")
    tables.add_argument("tables", nargs="+", type=Path)
    tables.set_defaults(run=memory)
    given = parser.parse_args()
    given.run(given)


if __name__ == "__main__":
    main()
