"""What the results mean, in sentences."""

import re
from typing import Literal, NamedTuple

from alsoliked.evaluation.cross_validation import CrossValidation
from alsoliked.evaluation.results import Results

FEWEST_USERS = 20  # a bootstrap over fewer gives intervals that are far too narrow


class Verdict(NamedTuple):
    outcome: Literal["ahead", "unclear", "behind"]
    sentence: str


def verdict(results: Results, n: int) -> Verdict:
    if not results.users:
        return Verdict("unclear", "Lists could not be judged: no known user has a relevant held-out item.")
    best, baseline = results.challenger, results.baseline
    base, metric = baseline["algorithm"], f"NDCG@{n}"
    if best is None:
        return Verdict(
            "unclear", f"Only baselines were tested; {base} leads, with {metric} {baseline['ndcg']:.3f}."
        )
    name, scores = best["algorithm"], f"{metric} {best['ndcg']:.3f} against {baseline['ndcg']:.3f}"
    few = f"{amount(results.users, 'user')} cannot settle it" if results.users < FEWEST_USERS else ""
    if best["lead"] <= 0:
        caveat = f", though {few}" if few else ""
        return Verdict(
            "behind", f"Nothing beats the {base} baseline: the closest, {name}, has {scores}{caveat}."
        )
    if few or best["lead_low"] <= 0:
        doubt = few or "the lead is within its margin of error"
        return Verdict(
            "unclear", f"No clear winner: {name} is ahead of the {base} baseline ({scores}), but {doubt}."
        )
    ratio = best["ndcg"] / baseline["ndcg"] if baseline["ndcg"] else None
    size = "ahead of" if ratio is None else f"{ratio:.1f}×" if ratio >= 1.5 else f"{ratio - 1:.1%} above"
    return Verdict("ahead", f"{name} makes the best lists, {size} the {base} baseline ({scores}).")


def findings(results: Results, outcome: str) -> list[str]:
    """What else the table shows."""
    found = []
    if outcome == "ahead" and (close := results.close_behind):
        found.append(
            f"{_series(close)} {'is' if len(close) == 1 else 'are'} within the margin of error of it."
        )
    if predictors := results.predictors:
        best, bias = predictors[0], [row for row in predictors[1:] if row["spec"] == "bias"]
        against = f", against {bias[0]['rmse']:.3f} for the bias baseline" if bias else ""
        how = "best, with" if len(predictors) > 1 else "with"
        found.append(f"{best['algorithm']} predicts ratings {how} RMSE {best['rmse']:.3f}{against}.")
    found += [
        f"{row['algorithm']} chose {row['spec']}"
        for row in results.rows
        if row["algorithm"].strip().lower().startswith("auto")
    ]
    return found


def notes(
    cross_validation: CrossValidation, results: Results, split_notes: list[str], are_ratings: bool
) -> list[str]:
    """What was measured, and who and what was left out."""
    rules, counts, folds = cross_validation.rules, cross_validation.counts, len(cross_validation.labels)
    value = "rated" if are_ratings else "with a value of"
    relevant = (
        "every held-out item"
        if rules.liked_at is None
        else f"held-out items {value} {rules.liked_at:g} or more"
    )
    seen = "whether the user had it before or not" if rules.filters.include_seen else "if new to the user"
    lists = sum(map(len, cross_validation.users))
    scored = amount(results.users, "user") + (f", {lists:,} times in all" if lists > results.users else "")
    found = [*split_notes, f"Relevant: {relevant}, {seen}.", f"Scored: {scored}."]
    if cross_validation.left_out:
        each = "; ".join(f"{amount(count, 'user')} {why}" for why, count in cross_validation.left_out.items())
        found.append(f"Left out{', added up over the folds' if folds > 1 else ''}: {each}.")
    if counts["seen_before"]:
        found.append(f"Not counted: {amount(counts['seen_before'], 'held-out pair')} that training also has.")
    if chosen := rules.filters.to_json():
        found.append(f"Filters: {'; '.join(_filter(name, value) for name, value in chosen.items())}.")
    beyond = {"unknown_items": "missing from training", "filtered": "removed by the filters"}
    if parts := [f"{counts[name]:,} {why}" for name, why in beyond.items() if counts[name]]:
        total = amount(counts["relevant"], "relevant item")
        found.append(f"Of {total}, these count as misses in every list: {_series(parts)}.")
    if results.predictors:
        others = counts["ratings_passed_over"]
        sample = f", from a random sample of users ({others:,} more were held out)" if others else ""
        found.append(f"Predicted: {amount(counts['ratings'], 'held-out rating')}{sample}.")
    if counts["empty_folds"]:
        found.append(f"Passed over: {amount(counts['empty_folds'], 'fold')} with nothing to judge.")
    return found + [f"Skipped {label}: {why}." for label, why in cross_validation.skipped.items()]


def amount(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def without_folders(source: str | None) -> str | None:
    """A report is passed on, and a path may hold a person's or a client's name."""
    return source and re.sub(r".*[/\\](?=.)", "", source)


def _series(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _filter(name: str, value: object) -> str:
    if isinstance(value, tuple):
        value = ", ".join(value) if name == "where" else amount(len(value), "item")
    return name.replace("_", "-") + ("" if value is True else f" {value}")
