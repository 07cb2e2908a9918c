"""From a contest's totals to one row for each algorithm."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from alsoliked.data.ids import encode
from alsoliked.evaluation.bootstrap import interval, resampled_means
from alsoliked.evaluation.cross_validation import CrossValidation
from alsoliked.evaluation.metrics import LIST_METRICS
from alsoliked.evaluation.trials import Trial

Row = dict[str, Any]

_NUMBERS = (
    *LIST_METRICS,
    *("coverage", "novelty", "list_fallback", "rmse", "mae", "rating_fallback"),
    *("ndcg_low", "ndcg_high", "lead", "lead_low", "lead_high"),
    *("fit_seconds", "score_seconds", "predict_seconds"),
)
SCHEMA = pl.Schema(
    {"algorithm": pl.String}
    | dict.fromkeys(_NUMBERS, pl.Float64)
    | {"lead_over": pl.String, "is_baseline": pl.Boolean, "users": pl.Int64, "spec": pl.String}
)


@dataclass(frozen=True)
class Results:
    rows: list[Row]
    """The best first; of equals, a baseline first."""
    users: int
    close_behind: list[str]
    """The algorithms whose gap to the first is within its own interval."""

    @classmethod
    def of(cls, cross_validation: CrossValidation) -> "Results":
        ids, users = encode(pl.concat(cross_validation.users))
        rows: list[Row] = [
            dict.fromkeys(SCHEMA)
            | _averages(cross_validation.trials[entry.label])
            | {"algorithm": entry.label, "is_baseline": entry.is_baseline, "users": len(ids)}
            for entry in cross_validation.entries
        ]
        if not len(ids):
            return cls(sorted(rows, key=lambda row: np.inf if row["rmse"] is None else row["rmse"]), 0, [])
        rows.sort(key=lambda row: (-row["ndcg"], not row["is_baseline"]))
        scores = [
            np.concatenate([trial.ndcg for trial in cross_validation.trials[row["algorithm"]]])
            for row in rows
        ]
        means = resampled_means(np.array(scores).T, users, cross_validation.rules.seed).T
        baseline = next(place for place, row in enumerate(rows) if row["is_baseline"])
        for row, mean in zip(rows, means, strict=True):
            row["ndcg_low"], row["ndcg_high"] = interval(mean)
            row["lead_low"], row["lead_high"] = interval(mean - means[baseline])
            row["lead"], row["lead_over"] = row["ndcg"] - rows[baseline]["ndcg"], rows[baseline]["algorithm"]
        close = [
            rows[at]["algorithm"] for at in range(1, len(rows)) if interval(means[0] - means[at])[0] <= 0
        ]
        return cls(rows, len(ids), close)

    @property
    def baseline(self) -> Row:
        return next(row for row in self.rows if row["is_baseline"])

    @property
    def challenger(self) -> Row | None:
        """The best that is no baseline."""
        return next((row for row in self.rows if not row["is_baseline"]), None)

    @property
    def predictors(self) -> list[Row]:
        return sorted((row for row in self.rows if row["rmse"] is not None), key=lambda row: row["rmse"])


def _averages(trials: list[Trial]) -> Row:
    totals: Any = Counter()
    for trial in trials:
        totals.update(trial.totals)
    lists, listed = sum(len(trial.ndcg) for trial in trials), sum(int(trial.listed.sum()) for trial in trials)
    row: Row = {"spec": trials[-1].spec, "fit_seconds": sum(t.fit_seconds for t in trials) / len(trials)}
    if lists:
        scored_folds = sum(len(trial.ndcg) > 0 for trial in trials)
        row |= {name: totals[name] / lists for name in LIST_METRICS}
        row["coverage"] = totals["covered"] / scored_folds
        row["score_seconds"] = totals["score_seconds"] / scored_folds
    if listed:
        row["novelty"], row["list_fallback"] = totals["bits"] / listed, totals["filled"] / listed
    if ratings := totals["ratings"]:
        row["rmse"], row["mae"] = (totals["squared"] / ratings) ** 0.5, totals["absolute"] / ratings
        row["rating_fallback"] = totals["from_baseline"] / ratings
        row["predict_seconds"] = totals["predict_seconds"] / len(trials)
    return row
