"""Puts a comparison into sentences for a shop's manager who knows no statistics."""

import math
from collections.abc import Iterable

from alsoliked.placements.results.records import Lift, Metric, Status, Verdict
from alsoliked.placements.statistics.comparing import Comparison
from alsoliked.placements.statistics.split import Split

YEAR = 365

INTERLEAVING_NOTE = (
    "Every visitor sees both arms mixed in one list, so this tells which list people prefer, "
    "and not how much more the shop would sell."
)


def verdict_of(comparison: Comparison, metric: Metric, days: float, *, has_ended: bool) -> Verdict:
    """The verdict on an experiment that has run for `days`. `days_to_verdict` counts from now."""
    split, days_to_verdict = comparison.split, None
    status: Status
    if split and split.is_off():
        status, sentences = "withheld", _why_withheld(split)
    elif comparison.winner is not None:
        status, sentences = "winner", _who_wins(comparison, comparison.winner, metric)
    else:
        status, sentences = "undecided", _what_may_be_hidden(comparison, metric, has_ended)
        if not has_ended:
            growth = comparison.growth_to_verdict() if days > 0 else None
            days_left = None if growth is None else days * (growth - 1)
            sentences.append(_how_long(days_left))
            days_to_verdict = None if days_left == math.inf else days_left
    if split is None:
        sentences.append(INTERLEAVING_NOTE)
    return Verdict(
        status=status,
        winner=comparison.winner,
        summary=sentences[0],
        details=sentences[1:],
        days_to_verdict=days_to_verdict,
        split_p=split.p_value() if split else None,
    )


def _why_withheld(split: Split) -> list[str]:
    total = sum(split.users.values())
    return [
        "No verdict: the visitors are not split between the arms as planned, so a comparison could mislead.",
        *(
            f"{name} should have {split.shares[name]:.1%} of the visitors, "
            f"and has {users / total:.1%} ({users:,.0f} of {total:,.0f})."
            for name, users in split.users.items()
        ),
        "Chance alone very rarely does this. The usual causes are an arm that fails or is slow on some "
        "server, a cache in front of the lists, and robots or tests that keep to one arm.",
        "Find the cause, and then start a new experiment.",
    ]


def _who_wins(comparison: Comparison, winner: str, metric: Metric) -> list[str]:
    control = comparison.control
    standings = _standings(comparison, metric)
    if winner == control:
        if len(standings) == 1:
            return [f"{control} wins: {next(iter(standings.values()))}"]
        return [f"{control} wins: every other arm brings {_less(metric)} {metric}.", *standings.values()]
    sentences = [standings.pop(winner), *standings.values()]
    if comparison.rivals:
        rivals = _listed(comparison.rivals, "or")
        sentences.append(f"{winner} cannot be told from {rivals}, which may be as good or better.")
    return sentences


def _what_may_be_hidden(comparison: Comparison, metric: Metric, has_ended: bool) -> list[str]:
    opening, verb = ("It ended with no winner", "was") if has_ended else ("No winner yet", "is")
    if not any(comparison.lifts.values()):
        return [
            f"{opening}: there {verb} too little data on {metric} to compare the arms.",
            "Even a very large difference could still be hidden.",
        ]
    standings = list(_standings(comparison, metric).values())
    if len(standings) == 1:
        summary = f"{opening}: the difference in {metric} between {_listed(comparison.lifts, 'and')}"
        return [f"{summary} could be chance.", *standings]
    return [f"{opening}: no arm has been shown to bring more {metric} than {comparison.control}.", *standings]


def _how_long(days: float | None) -> str:
    if days is None:
        return "It is too early to say how long a verdict will take."
    if days > YEAR:
        return (
            "If the arms really are as close as they look so far, a verdict would take over a year "
            "at this traffic, and may never come."
        )
    wait = "a day or so" if days < 1.5 else f"about {days:.0f} more days"
    return (
        f"If the difference seen so far is real and visitors keep coming at this pace, a verdict will take "
        f"{wait}. That is a rough guess, since early differences often change."
    )


def _standings(comparison: Comparison, metric: Metric) -> dict[str, str]:
    """A sentence on each arm other than the control."""
    control, sentences = comparison.control, {}
    for name in comparison.estimates:
        lift = comparison.lifts[name]
        if lift is None:
            sentences[name] = f"There is too little data to compare {name} with {control}."
        elif comparison.split:
            sentences[name] = f"{name} {_brings(lift, metric)} for each visitor than {control}."
        else:
            sentences[name] = f"{name} {_brings(lift, metric)} than {control} when both share a list."
    return sentences


def _brings(lift: Lift, metric: Metric) -> str:
    """The interval in words, such as "brings 4% to 19% more orders". Its ends are rounded outwards."""
    low, high, less = lift["low"], lift["high"], _less(metric)
    if low > 0:
        least = percent(low, up=False)
        amount = f"at least {least}" if high is None else f"{least} to {percent(high, up=True)}"
        return f"brings {amount} more {metric}"
    if high is not None and high < 0:
        return f"brings {percent(-high, up=False)} to {percent(-low, up=True)} {less} {metric}"
    most = "far" if high is None else percent(high, up=True)
    return f"could bring anything from {percent(-low, up=True)} {less} to {most} more {metric}"


def percent(share: float, *, up: bool) -> str:
    """A share in whole percent, or to its first digit if it is under 1%."""
    size = 100 * abs(share)
    decimals = -math.floor(math.log10(size)) if 0 < size < 1 else 0
    rounded = (math.ceil if up else math.floor)(round(size * 10**decimals, 9))
    return f"{rounded / 10**decimals:,.{decimals}f}%"


def _less(metric: Metric) -> str:
    return "less" if metric == "revenue" else "fewer"


def _listed(names: Iterable[str], conjunction: str) -> str:
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last
