"""Awkward cases, in CPU time: `python -m benchmarks.awkward RATINGS [--crawled N...] [--titles N...]`.

Fits with and without a made-up crawler, lists with and without an item that all users have, the
reasons of a list of 100, and searches among made-up titles.
"""

import argparse
import statistics
import time
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

import alsoliked as al
from alsoliked.progress import notices

EXPLAINED = ["item-knn", "user-knn", "ease", "rp3beta", "ials", "svd", "ease@0.6+ials@0.4"]


def seconds(job):
    began = time.process_time()
    job()
    return time.process_time() - began


def best_of_two(job):
    """The first run may compile."""
    return min(seconds(job), seconds(job))


def with_rows(pairs, users, items):
    added = pl.select(user=users, item=items).cast(pl.String)
    return al.read(pl.concat([pairs, added]))


def titled_model(count):
    """A model of `count` made-up titles. A few of their words are common and most are rare, as in English."""
    random = np.random.default_rng(0)
    letters = random.choice(list("eeeetttaaaooiinnsshhrrdlcumwfgypbvk"), (count, 9))
    words = [
        "".join(row[:length]) for row, length in zip(letters, random.integers(3, 10, count), strict=True)
    ]
    chosen = (count ** random.random((count, 5))).astype(int) - 1
    titles = [f"{' '.join(words[at] for at in row)} ({1950 + row[0] % 70})".title() for row in chosen]
    pairs = pl.DataFrame({"user": np.arange(count) // 10, "item": np.arange(count)})
    return al.fit(pairs, "popular", items=pl.DataFrame({"item": np.arange(count), "title": titles}))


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings")
    parser.add_argument("--crawled", type=int, nargs="+", default=[50_000, 200_000])
    parser.add_argument("--titles", type=int, nargs="+", default=[30_000, 500_000])
    options = parser.parse_args(arguments)
    pairs = al.read(options.ratings).to_frame().select("user", "item").cast(pl.String)
    plain = al.read(pairs)

    print("| fit | crawler's items | seconds |\n|---|--:|--:|")
    for count in [0, *options.crawled]:
        data = with_rows(pairs, pl.repeat("crawler", count), pl.int_range(count)) if count else plain
        for name in ("item-knn", "rp3beta"):
            print(f"| {name} | {count:,} | {best_of_two(partial(al.fit, data, name)):.2f} |")

    print("\n| user-knn, all lists | seconds |\n|---|--:|")
    shared = with_rows(pairs, plain.users.values, pl.repeat("bag", plain.n_users))
    for label, data in (("as it is", plain), ("with an item that all have", shared)):
        print(f"| {label} | {best_of_two(al.fit(data, 'user-knn').recommend_all):.2f} |")

    print("\n| 100 entries with all their reasons | median ms | slowest ms |\n|---|--:|--:|")
    users = plain.users.values.sample(min(40, plain.n_users), seed=0)
    for name in EXPLAINED:
        explain = partial(al.fit(plain, name).recommend, n=100, explain=True)
        times = [1000 * best_of_two(partial(explain, user)) for user in users]
        print(f"| {name} | {statistics.median(times):.1f} | {max(times):.1f} |")

    print("\n| question | titles | median ms | slowest ms |\n|---|--:|--:|--:|")
    for count in options.titles:
        time_titles(count)


if __name__ == "__main__":
    with notices(shown=False):
        main()
