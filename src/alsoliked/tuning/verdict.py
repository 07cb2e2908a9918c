"""`auto`'s leaderboard, and what it shows in a sentence or two."""

from typing import NamedTuple

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.combined import Blend
from alsoliked.kernels.jit import Array
from alsoliked.tuning.validation import N, leads


class Row(NamedTuple):
    """One algorithm on the leaderboard."""

    algorithm: Algorithm
    """Its parameters are those for all of the data."""
    per_user_ndcg: Array

    @property
    def ndcg(self) -> float:
        return float(self.per_user_ndcg.mean())

    @property
    def name(self) -> str:
        if isinstance(self.algorithm, Blend):
            return "a blend of " + " and ".join(part.name for part in self.algorithm.parts)
        is_recent = self.algorithm.is_baseline and self.algorithm.fallback_half_life
        return f"{'recent ' * bool(is_recent)}{self.algorithm.name}"


def verdict(chosen: Row, board: list[Row], second_stage: Row | None) -> str:
    """How `chosen` compares with the best baseline of `board`, and what the second stage gained."""
    baseline = max((row for row in board if row.algorithm.is_baseline), key=lambda row: row.ndcg)
    score = f"NDCG@{N} {chosen.ndcg:.3f}"
    if chosen is baseline:
        return f"Nothing beats the baseline on this data, so that is the model: {baseline.name} ({score})."
    who = f"A{chosen.name[1:]}" if isinstance(chosen.algorithm, Blend) else chosen.name
    against = f"{score} against {baseline.ndcg:.3f} for {baseline.name}"
    # The best of many tries is ahead by some luck, so it takes more than the usual two standard errors.
    if not leads(chosen.per_user_ndcg, baseline.per_user_ndcg, errors=2.5):
        return (
            f"Nothing clearly beats the baseline on this data. {who} is ahead, but within chance: {against}."
        )
    sentence = f"{who} beats the baseline{_lead(chosen, baseline)}: {against}."
    other = max((row for row in board if row is not chosen), key=lambda row: row.ndcg)
    if chosen is not second_stage or other is baseline:
        return sentence
    doubt = "" if leads(chosen.per_user_ndcg, other.per_user_ndcg, errors=2) else ", which is within chance"
    return f"{sentence} Its second stage leads {other.name} ({other.ndcg:.3f}){_lead(chosen, other)}{doubt}."


def _lead(row: Row, other: Row) -> str:
    return f" by {row.ndcg / other.ndcg - 1:.0%}" if other.ndcg else ""
