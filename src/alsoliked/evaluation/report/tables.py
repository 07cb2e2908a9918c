"""The rows as cells of text, for the terminal and the page alike."""

from collections.abc import Callable
from typing import NamedTuple

from alsoliked.evaluation.results import Row


class Column(NamedTuple):
    heading: str
    meaning: str
    cell: Callable[[Row], str]


def _column(key: str, heading: str, meaning: str, style: str = "{:.3f}") -> Column:
    return Column(heading, meaning, lambda row: "-" if row[key] is None else style.format(row[key]))


def _against_baseline(style: str, itself: str) -> Callable[[Row], str]:
    return lambda row: itself if row["algorithm"] == row["lead_over"] else style.format_map(row)


_FIT = _column("fit_seconds", "Fit", "Seconds to fit one fold.", "{:.2f} s")
ACCURACY = (
    _column("ndcg", "NDCG", "How much of the best possible list was found; early places count more."),
    Column("Lead", "NDCG, less that of the best baseline.", _against_baseline("{lead:+.3f}", "baseline")),
    Column(
        "95% interval",
        "Where the lead falls when users are drawn again at random. If it spans 0, it may be chance.",
        _against_baseline("{lead_low:+.3f} to {lead_high:+.3f}", ""),
    ),
    _column("recall", "Recall", "The share of a user's relevant items that the list holds."),
    _column("precision", "Precision", "The share of the list's places that hold a relevant item."),
)
DETAIL = (
    _column("map", "MAP", "The precision at each hit, averaged over the hits that were possible."),
    _column("mrr", "MRR", "1 divided by the place of the first hit."),
    _column("hit_rate", "Hit rate", "The share of lists with at least one hit."),
    _column("coverage", "Coverage", "The share of all items that are in somebody's list.", "{:.1%}"),
    _column("novelty", "Novelty", "How rare the listed items are; 1 more is half as many users.", "{:.1f}"),
    _FIT,
    _column("score_seconds", "Score", "Seconds to make one fold's lists.", "{:.2f} s"),
)
RATINGS = (
    _column("rmse", "RMSE", "The root of the mean squared error of the predicted ratings."),
    _column("mae", "MAE", "The mean size of their errors."),
    _column("rating_fallback", "Fell back", "The share of ratings that were left to the baseline.", "{:.1%}"),
    _FIT,
    _column("predict_seconds", "Predict", "Seconds to predict one fold's ratings.", "{:.2f} s"),
)


def as_text(title: str, rows: list[Row], columns: tuple[Column, ...]) -> str:
    lines = [[title, *(column.heading for column in columns)]]
    lines += [[printable(row["algorithm"]), *(column.cell(row) for column in columns)] for row in rows]
    first, *widths = (max(map(len, cells)) for cells in zip(*lines, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines)


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
