"""`evaluate`: from data and some SPECs to a report."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from alsoliked.data import splits
from alsoliked.data.interactions import Interactions
from alsoliked.data.splits import Fold
from alsoliked.errors import AlsoLikedError
from alsoliked.evaluation import default_models
from alsoliked.evaluation.cross_validation import CrossValidation, Rules
from alsoliked.evaluation.report.report import PAGE_SUFFIXES, Report
from alsoliked.evaluation.report.summary import Summary
from alsoliked.evaluation.report.wording import amount, without_folders
from alsoliked.evaluation.split_plans import Plan, choose_plan
from alsoliked.forks import needs_polars_threads
from alsoliked.machine import use_threads
from alsoliked.model.fitting import Spec, data_and_filters
from alsoliked.progress import log, notices, task
from alsoliked.ranking.filters import FILTER_NAMES, whole_number

MAX_USERS = 50_000
_LONGEST_LIST = 10**9


@needs_polars_threads
def evaluate(
    data: Any,
    algorithms: Spec | Iterable[Spec] | None = None,
    *,
    split: str | None = None,
    test: Any = None,
    test_period: str | timedelta | None = None,
    folds: int | None = None,
    liked_at: float | None = None,
    n: int = 10,
    max_users: int = MAX_USERS,
    seed: int | None = None,
    threads: int | None = None,
    report: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Report:
    """Compare algorithms, and the baselines, on held-out interactions.

    `split` is time, last, random or kfold, and by default suits the data; or `test` holds the test side.
    `report` is a path for the page. `options` are input options and filters.
    """
    entries = default_models.named(algorithms, seed)
    n, max_users = min(whole_number("n", n, 1), _LONGEST_LIST), whole_number("max_users", max_users, 1)
    split_seed = 0 if seed is None else whole_number("seed", seed, 0)
    if test is not None and (split, test_period, folds) != (None, None, None):
        raise AlsoLikedError("--test gives the test side, so leave out --split, --test-period and --folds")
    if report is not None:
        _require_page_path(Path(report).expanduser())
    with use_threads(threads), notices():
        whole, filters = data_and_filters(data, options)
        rules = Rules(n, _threshold(liked_at, whole), filters, max_users, split_seed)
        seen, plan = filters.include_seen, None
        if test is None:
            plan = choose_plan(
                whole, split, test_period=test_period, folds=folds, liked_at=rules.liked_at, include_seen=seen
            )
            each_fold, notes = (
                _folds(whole, plan, rules, options.get("scale")),
                _split_notes(whole, plan, seen),
            )
        else:
            given = _given_fold(whole, test, seen, options)
            each_fold, notes = iter([given]), [f"Held out: {given.label}."]
        cross_validation = CrossValidation(rules)
        for fold in each_fold:
            if not cross_validation.entries and len(fold.train):
                cross_validation.entries = default_models.completed(
                    entries, fold.train, plan.test_period if plan else None, seen, seed
                )
            cross_validation.play(fold)
            del fold  # or two training sides would be held at once
        if not cross_validation.labels:
            raise _nothing_to_judge(cross_validation, plan)
        if plan and plan.kind == "time":
            notes.insert(1, f"Tested {', '.join(cross_validation.labels)}; fitted on all that came before.")
        result = Report(Summary.of(whole, cross_validation, notes))
    if not any(row["ndcg"] is not None or row["rmse"] is not None for row in result):
        raise _nothing_to_judge(cross_validation, plan)
    if report is not None:
        result.save(report)
        log.info(f"Wrote {report}. It shows a few users' histories, without their ids.")
    return result


def _require_page_path(path: Path) -> None:
    if path.suffix.lower() not in PAGE_SUFFIXES:
        raise AlsoLikedError(f"the report is a web page, so its name must end in .html, not {path.name!r}")
    if not os.path.isdir(path.parent) or os.path.isdir(path):  # noqa: PTH112 (pathlib raises on a long name)
        raise AlsoLikedError(f"cannot write {path}: it must be a file in a folder that exists")


def _threshold(liked_at: object, data: Interactions) -> float | None:
    if liked_at is None:
        return data.scale.liked_at if data.scale else None
    if isinstance(liked_at, bool) or not isinstance(liked_at, Real) or not math.isfinite(liked_at):
        raise AlsoLikedError(f"liked_at must be a number, not {liked_at!r}")
    if data.scale and float(liked_at) > data.scale.high:
        raise AlsoLikedError(f"no rating from {data.scale} reaches --liked-at={float(liked_at):g}; lower it")
    return float(liked_at)


def _folds(data: Interactions, plan: Plan, rules: Rules, declared_scale: object) -> Iterator[Fold]:
    with task("Splitting"):
        folds = plan.split(data, rules.seed, include_seen=rules.filters.include_seen)
    if declared_scale is None:
        return folds
    return (replace(fold, train=replace(fold.train, scale=data.scale)) for fold in folds)


def _split_notes(data: Interactions, plan: Plan, include_seen: bool) -> list[str]:
    notes = [f"Held out: {plan}.", *filter(None, [plan.why if plan.kind != "time" else ""])]
    if plan.kind in ("random", "kfold"):
        notes.append("A random split lets a model see the future, so live results are usually lower.")
    if include_seen and (plan.kind != "time" or data.log is None):
        notes.append(
            "Here no pair is both before and after the split, so a seen item in a list is always a miss. "
            "Measuring repeats takes repeated rows and --split=time."
        )
    return notes


def _given_fold(train: Interactions, source: Any, include_seen: bool, options: dict[str, Any]) -> Fold:
    from alsoliked.io import read, read_more

    reading = {
        name: value for name, value in options.items() if name not in (*FILTER_NAMES, "items", "title_col")
    }
    is_guessed = train.scale is not None and options.get("scale") is None and splits.has_own_scale(train)
    if isinstance(source, Interactions):
        test = source
    elif is_guessed:  # the only half star may well be in the test file
        test = read(source, **reading | {"feedback": "ratings"})
    else:
        test = read_more(source, train, **reading)
    name = without_folders(test.report.how.get("source")) or "the test data"
    if test.feedback != train.feedback:
        raise AlsoLikedError(
            f"the training data holds {train.feedback} feedback and {name} {test.feedback}; "
            f"read it with --feedback={train.feedback}"
        )
    if scale := train.scale:
        margin = (scale.high - scale.low) / 2 if is_guessed else 0
        is_off = (test.values < np.float32(scale.low - margin)) | (
            test.values > np.float32(scale.high + margin)
        )
        if is_off.any():
            raise AlsoLikedError(
                f"the rating {test.values[is_off][0]:g} in {name} is off the training data's scale of "
                f"{scale}; correct it, or set --scale"
            )
    fold = splits.given(train, test, name, include_seen=include_seen)
    if fold.seen_before and len(fold.test):
        log.warning(f"Left out {amount(fold.seen_before, 'pair')} of {name} that the training data also has.")
    return fold


def _nothing_to_judge(cross_validation: CrossValidation, plan: Plan | None) -> AlsoLikedError:
    if cross_validation.counts["seen_before"] and not cross_validation.counts["held"]:
        return AlsoLikedError(
            "every held-out pair is also in the training data; keep the two apart, "
            "or measure repeats with --include-seen"
        )
    left_out = "; ".join(f"{amount(count, 'user')} {why}" for why, count in cross_validation.left_out.items())
    advice = "give more data, or try another --split" if plan else "check that both sides use the same ids"
    if cross_validation.rules.liked_at is not None:
        advice = f"lower --liked-at, or {advice}"
    return AlsoLikedError(
        f"there is nothing to evaluate on ({left_out or 'no rows were held out'}); {advice}"
    )
