"""Awkward cases, in CPU time: `python -m benchmarks.awkward RATINGS [--parts PART...] [-a NAME...]`.

hubs: every algorithm's fit and questions, with a made-up crawler and with an item that all users have.
reasons: those of a list of 100. titles: searches among made-up titles.
"""

import argparse
import statistics
import time
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

import alsoliked as al
from alsoliked.algorithms.algorithm import algorithm_classes
from alsoliked.progress import notices
from benchmarks import environment
from benchmarks.shop import made_up_titles

PARTS = ["hubs", "reasons", "titles"]
KINDS = ["timed", "untimed", "ordered", "one basket", "ratings"]
EXPLAINED = ["item-knn", "user-knn", "ease", "rp3beta", "ials", "svd", "ease@0.6+ials@0.4"]


def seconds(job):
    began = time.process_time()
    job()
    return time.process_time() - began


def best_of_two(job):
    """The first run may compile."""
    return min(seconds(job), seconds(job))


def with_crawler(rows, count, kind):
    """`rows` and a made-up user with `count` items, in the last day. Those that others have come first."""
    known = rows["item"].unique(maintain_order=True)
    items = pl.concat([known, pl.select(pl.format("page {}", pl.int_range(count))).to_series()])[:count]
    spread = pl.int_range(count) * (0 if kind == "one basket" else 86_400 / count)
    crawled = {"user": pl.lit("crawler"), "item": items, "value": rows["value"].max()}
    return rows.vstack(pl.select(**crawled, time=rows["time"].max() - spread).cast(rows.schema))


def with_item_for_all(rows):
    firsts = rows.unique("user", maintain_order=True)
    return rows.vstack(firsts.with_columns(item=pl.lit("carrier bag")))


def read_as(rows, kind):
    if kind == "ratings":
        return al.read(rows, feedback="ratings")
    return al.read(
        rows.drop("value", *["time"] * (kind in ("untimed", "ordered")), strict=False),
        ordered=kind == "ordered",
    )


def questions(model):
    """What to time on a model, by name. Those that no algorithm has a say in are asked of `popular`."""
    data = model.data
    asked = {
        "recommend_all": model.recommend_all,
        "similar_items": partial(model.similar_items, data.items[1]),
        "similar_users": partial(model.similar_users, data.users[0]),
        "similar_all": model.similar_all,
        "audience": partial(model.audience, data.items[1]),
        "update": partial(model.update, data.to_frame().head(10)),
    }
    if model.algorithm.name == "popular":
        shelves = {"together": model.together_all, "trending": model.trending, "due": model.due_all}
        asked |= {name: ask for name, ask in shelves.items() if name in model.shelves.available}
    return asked


def timed_jobs(data, name):
    """The seconds of each job of an algorithm, or of `evaluate`, by name."""
    if name == "evaluate":
        return {name: seconds(partial(al.evaluate, data))}
    if name != "auto" and algorithm_classes()[name].unmet_need(data):
        return {}
    began, model = time.process_time(), al.fit(data, name)
    fit = {f"{name}: fit": time.process_time() - began}
    return fit | {f"{name}: {question}": seconds(ask) for question, ask in questions(model).items()}


def time_hubs(rows, kind, crawled, names):
    """A table with a row for each job, and a column for the plain rows and for each hub."""
    tables = {f"a crawler with {count:,}": with_crawler(rows, count, kind) for count in crawled}
    tables = {"plain": rows, **tables, "an item for all": with_item_for_all(rows)}
    each_data = [read_as(table, kind) for table in tables.values()]
    environment.print_head(f"{kind}, CPU seconds", *tables)
    for name in names:
        timed_jobs(read_as(rows.head(3000), kind), name)  # which loads and compiles
        columns = [timed_jobs(data, name) for data in each_data]
        for job in columns[0]:
            environment.print_row(job, *(f"{column[job]:.2f}" for column in columns))


def time_reasons(data):
    environment.print_head("100 entries with all their reasons", "median ms", "slowest ms")
    users = data.users.values.sample(min(40, data.n_users), seed=0)
    for name in EXPLAINED:
        explain = partial(al.fit(data, name).recommend, n=100, explain=True)
        times = [1000 * best_of_two(partial(explain, user)) for user in users]
        environment.print_row(name, f"{statistics.median(times):.1f}", f"{max(times):.1f}")


def titled_model(count):
    pairs = pl.DataFrame({"user": np.arange(count) // 10, "item": np.arange(count)})
    catalogue = pl.DataFrame({"item": np.arange(count), "title": made_up_titles(count)})
    return al.fit(pairs, "popular", items=catalogue)


def ask_for_unknown(model, title):
    with suppress(al.AlsoLikedError):
        model.recommend(history=[title])


def time_titles(count):
    model = titled_model(count)
    names = model.engine.names
    titles = names.titles[:: max(1, count // 30)]
    typed = [title[:length] for title in titles for length in (1, 2, 4, 12, None)]
    mistyped = [title[:2] + "q" + title[3:] for title in titles] + ["Nothing Like It At All (1999)"]
    for label, job, texts in (
        ("a search", names.search, typed + mistyped),
        ("an unknown title", partial(ask_for_unknown, model), mistyped),
    ):
        times = [1000 * best_of_two(partial(job, text)) for text in texts]
        print(f"| {label} | {count:,} | {statistics.median(times):.1f} | {max(times):.1f} |")


def main(arguments=None):
    everything = [*algorithm_classes(), "auto", "evaluate"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", help="with times")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--crawled", type=int, nargs="+", default=[50_000, 200_000])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS[:1], help="how hubs' data is read")
    parser.add_argument(
        "-a", "--algorithms", nargs="+", choices=everything, default=everything, metavar="NAME"
    )
    parser.add_argument("--titles", type=int, nargs="+", default=[30_000, 500_000])
    options = parser.parse_args(arguments)
    rows = al.read(options.ratings).to_frame().cast({"user": pl.String, "item": pl.String})
    if "hubs" in options.parts and "time" not in rows.columns:
        parser.error(f"{options.ratings} has no times, which the part called hubs needs")
    for kind in options.kinds if "hubs" in options.parts else ():
        time_hubs(rows, kind, options.crawled, options.algorithms)
    if "reasons" in options.parts:
        time_reasons(read_as(rows, "untimed"))
    if "titles" in options.parts:
        environment.print_head("question", "titles", "median ms", "slowest ms")
        for count in options.titles:
            time_titles(count)


if __name__ == "__main__":
    with notices(shown=False):
        main()
