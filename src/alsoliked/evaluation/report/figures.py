"""Which plots the report has, and the numbers in them."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from alsoliked.evaluation.report import plots
from alsoliked.evaluation.report.markup import Markup, tag
from alsoliked.evaluation.report.plots import LONGEST_NAME, Axis, Series
from alsoliked.evaluation.report.summary import Summary
from alsoliked.evaluation.results import Row
from alsoliked.evaluation.trials import POPULARITY_BANDS
from alsoliked.kernels.jit import Array

_TINTS = 8
_MOST_LINES = 5


def tint(row: Row, rows: list[Row]) -> str:
    """Baselines are grey; the others keep one colour throughout the page."""
    if row["is_baseline"]:
        return "grey"
    return f"tint{[each for each in rows if not each['is_baseline']].index(row) % _TINTS}"


def figures(summary: Summary) -> list[Markup]:
    rows, measure = summary.results.rows, f"NDCG@{summary.cross_validation.rules.n}"
    accuracy = [_series(row, rows, [row["ndcg"], row["ndcg_low"], row["ndcg_high"]]) for row in rows]
    leads = [_series(row, rows, [row["lead"], row["lead_low"], row["lead_high"]]) for row in rows]
    times = [math.log10(max(1e-3, row["fit_seconds"] + row["score_seconds"])) for row in rows]
    speed = [_series(row, rows, [time, row["ndcg"]]) for row, time in zip(rows, times, strict=True)]
    reach = [_series(row, rows, [row["coverage"], row["ndcg"]]) for row in rows]
    coverage = Axis.linear((row["coverage"] for row in rows), lambda share: f"{100 * share:g}%")
    return [
        _figure(
            "Accuracy",
            "Each bar is a 95% interval. The dashed line is the best baseline.",
            plots.intervals(accuracy, summary.results.baseline["ndcg"], measure),
        ),
        _figure(
            "Lead over the best baseline",
            "The same users on both sides. A bar that touches the dashed line may be chance.",
            plots.intervals(leads, 0.0, f"difference in {measure}"),
        ),
        _figure(
            "Accuracy against time",
            "Higher and further left is better.",
            plots.scatter(speed, Axis.of_seconds(min(times), max(times)), "time to fit and score", measure),
        ),
        _figure(
            "Accuracy against coverage",
            "Further right, more of the catalogue gets shown.",
            plots.scatter(reach, coverage, "items in somebody's list", measure),
        ),
        _by_activity(summary, measure),
        _long_tail(summary),
    ]


def _by_activity(summary: Summary, measure: str) -> Markup:
    results, sizes = summary.results, np.concatenate(summary.cross_validation.activity)
    starts = np.unique(np.quantile(sizes, [0, 0.25, 0.5, 0.75], method="lower"))
    group = np.searchsorted(starts, sizes, "right") - 1
    names = [f"{low}–{high - 1}" if high - low > 1 else str(low) for low, high in pairwise(starts)]
    leaders = [row for row in results.rows if not row["is_baseline"]][:_MOST_LINES]
    series = []
    for row in [*leaders, results.baseline]:
        scores = np.concatenate([trial.ndcg for trial in summary.cross_validation.trials[row["algorithm"]]])
        series.append(_series(row, results.rows, (np.bincount(group, scores) / np.bincount(group)).tolist()))
    return _figure(
        "By user activity",
        "The leaders and the best baseline. Compare within a group: groups differ in how much is held out.",
        plots.lines(series, [*names, f"{starts[-1]}+"], "items in the user's history", measure),
    )


def _long_tail(summary: Summary) -> Markup:
    cross_validation, rows, bands = summary.cross_validation, summary.results.rows, list(POPULARITY_BANDS)
    series = [Series("relevant items", "plain", _shares(cross_validation.liked))]
    for row in rows:
        listed = np.sum([trial.listed for trial in cross_validation.trials[row["algorithm"]]], axis=0)
        series.append(_series(row, rows, _shares(listed)))
    key = [tag("span", tag("i", class_=f"band{at}"), band) for at, band in enumerate(bands)]
    return _figure(
        "The long tail",
        "How popular the listed items are. The first bar is what users really chose.",
        plots.stacks(series, bands, "share of the places in lists"),
        tag("p", *key, class_="key"),
    )


def _shares(counts: Array) -> list[float]:
    return [float(count / max(1, counts.sum())) for count in counts]


def _series(row: Row, rows: list[Row], values: Sequence[float]) -> Series:
    name = row["algorithm"]
    if len(name) > LONGEST_NAME:  # its number in the table tells it from one that starts the same
        name = f"{rows.index(row) + 1}. {name}"[: LONGEST_NAME - 1] + "…"
    return Series(name, tint(row, rows), values, f"{row['algorithm']}: NDCG {row['ndcg']:.3f}")


def _figure(title: str, caption: str, *parts: Markup) -> Markup:
    return tag("figure", tag("figcaption", tag("h3", title), tag("p", caption)), *parts, class_="card")
