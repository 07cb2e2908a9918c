"""Real logs, replayed in order of time against a server on loopback. Nothing is updated or retrained.

python -m benchmarks.replay DATA_FOLDER [news news-shown shop] [--develop] [-a SPEC]

Each list is asked for just before a user acts, and is scored on the items that are new to them. Where the log
has the pages that the site showed, `POST /v1/rank` orders each page too.
"""

import argparse
import math
import random
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from json import loads
from pathlib import Path

import numpy as np
import polars as pl

import alsoliked as al
from benchmarks.serving import SERVE, started

N = 10
HALF_LIVES = np.array([600, 3_600, 21_600, 86_400, 604_800])
"""Of the live bestsellers, in seconds. The best one for each stream is reported."""
TO_CLICK = 1
"""Seconds from a page to its clicks, for which the newspaper's log has no times."""


@dataclass
class Stream:
    train: pl.DataFrame
    steps: pl.DataFrame
    """user, time in seconds, the items that were `taken` and, if known, those that were `shown`."""
    has_kinds: bool = False
    """Whether the model and the server are told what was shown."""


def in_seconds(rows):
    return rows.with_columns(pl.col("time").dt.epoch("s"))


def news(has_kinds, folder, develop):
    """A newspaper's 24 hours."""
    start = datetime(2023, 5, 25, 7) - timedelta(days=develop)
    pages = pl.read_parquet(folder / "ebnerd/lists.parquet").rename({"clicked": "taken"})
    past = in_seconds(pages.filter(pl.col("time") < start))
    parts = [
        in_seconds(pl.read_parquet(folder / "ebnerd/earlier-reads.parquet")).select("user", "item", "time"),
        past.explode("taken").select("user", item="taken", time=pl.col("time") + TO_CLICK),
    ]
    if has_kinds:
        parts = [part.with_columns(event=pl.lit("click")) for part in parts]
        parts.append(past.explode("shown").select("user", item="shown", time="time", event=pl.lit("shown")))
    steps = pages.filter(pl.col("time") >= start, pl.col("time") < start + timedelta(days=1))
    return Stream(pl.concat(parts, how="vertical_relaxed"), in_seconds(steps), has_kinds)


def shop(folder, develop):
    """A shop's week of orders."""
    start = datetime(2011, 11, 18) - timedelta(weeks=develop)
    files = sorted((folder / "online-retail").glob("*.gz"))
    lines = pl.concat(pl.read_csv(file, infer_schema=False) for file in files)
    rows = lines.filter(pl.col("Quantity").cast(pl.Int64) > 0).select(
        user=pl.col("CustomerID").str.strip_suffix(".0"),
        item="StockCode",
        time=pl.col("InvoiceDate").str.to_datetime(),
    )
    rows = rows.drop_nulls("user")
    week = rows.filter(pl.col("time") >= start, pl.col("time") < start + timedelta(weeks=1))
    orders = week.unique().group_by("user", "time").agg(taken=pl.col("item").sort())
    return Stream(in_seconds(rows.filter(pl.col("time") < start)), in_seconds(orders))


STREAMS = {"news": partial(news, False), "news-shown": partial(news, True), "shop": shop}


class LiveBestsellers:
    """The most taken items so far, at each of HALF_LIVES. It shares no code with the library."""

    def __init__(self, now):
        self.now, self.counts = now, [Counter() for _ in HALF_LIVES]

    def add(self, item, time):
        # Later events weigh more, which ranks as ageing all the earlier ones would.
        for counts, weight in zip(self.counts, np.exp2((time - self.now) / HALF_LIVES).tolist(), strict=True):
            counts[item] += weight

    def lists(self, had):
        """A list for each half-life, without the items `had`."""
        best = (counts.most_common(N + len(had)) for counts in self.counts)
        return [[item for item, _ in each if item not in had][:N] for each in best]


def ndcg(listed, relevant):
    found = sum(1 / math.log2(rank + 1) for rank, item in enumerate(listed, 1) if item in relevant)
    return found / sum(1 / math.log2(rank + 2) for rank in range(min(N, len(relevant))))


def auc(ranked, taken):
    """The chance that a taken item of the page stands above an ignored one."""
    is_ignored = np.array([item not in taken for item in ranked])
    return 1 - is_ignored.cumsum()[~is_ignored].mean() / is_ignored.sum()


def events_of(step, has_kinds):
    """What the site posts for one step."""
    user, time = step["user"], step["time"]
    taken = [{"user": user, "item": item, "time": time + TO_CLICK} for item in step["taken"]]
    if not has_kinds:
        return taken
    shown = [{"user": user, "item": item, "time": time, "kind": "shown"} for item in step["shown"]]
    return shown + [event | {"kind": "click"} for event in taken]


def replay(stream, server):
    """The server's NDCG, that of the best live bestsellers, and the AUC of its order of the site's pages."""

    def items(path, body=None):
        return [str(row["item"]) for row in loads(server.ask(path, body))]

    steps, past = stream.steps.sort("time", "user"), stream.train
    past = past.filter(pl.col("event") == "click") if stream.has_kinds else past
    bestsellers, had = LiveBestsellers(steps["time"][0]), defaultdict(set)
    for user, item, time in past.select("user", pl.col("item").cast(pl.String), "time").iter_rows():
        bestsellers.add(item, time)
        had[user].add(item)
    served, baselines, pages, shuffler = [], [], [], random.Random(0)
    for step in steps.iter_rows(named=True):
        user, taken = step["user"], set(map(str, step["taken"]))
        if relevant := taken - had[user]:
            served.append(ndcg(items(f"/v1/users/{user}/recommendations?n={N}"), relevant))
            baselines.append([ndcg(listed, relevant) for listed in bestsellers.lists(had[user])])
        if (page := set(map(str, step.get("shown", ())))) > taken:
            shuffled = shuffler.sample(sorted(page), len(page))  # so that ties give nothing away
            pages.append(auc(items("/v1/rank", {"user": user, "items": shuffled}), taken))
        server.ask("/v1/events", events_of(step, stream.has_kinds))
        had[user] |= taken
        for item in taken:
            bestsellers.add(item, step["time"] + TO_CLICK)
    return np.mean(served), np.mean(baselines, axis=0).max(), np.mean(pages) if pages else None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("streams", nargs="*", help=f"any of {', '.join(STREAMS)}; by default, all")
    parser.add_argument("--develop", action="store_true", help="replay the period before the test period")
    parser.add_argument("-a", "--algorithm", default="auto", metavar="SPEC")
    options = parser.parse_args()
    if unknown := set(options.streams) - set(STREAMS):
        parser.error(f"unknown stream {min(unknown)!r}")
    print(f"| stream | NDCG@{N} | live bestsellers | AUC |\n|---|---|---|---|")
    for name in options.streams or STREAMS:
        stream = STREAMS[name](options.folder, options.develop)
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch, "replay.model")
            al.fit(stream.train, options.algorithm).save(model)
            with started(SERVE, "serve", str(model), "--port=0", f"--events={scratch}/events.db") as server:
                figures = replay(stream, server)
        cells = ["" if figure is None else f"{figure:.3f}" for figure in figures]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
