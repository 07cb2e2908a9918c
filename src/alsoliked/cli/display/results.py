"""A placement's results in a terminal: one sentence first, then plots over time, then the table."""

import math
from datetime import UTC, date, datetime, timedelta
from typing import Literal

from alsoliked.cli.display.tables import show_paragraph, show_table
from alsoliked.cli.display.terminal import BOLD, DIM, YELLOW, can_draw, say
from alsoliked.placements.results.records import ExperimentResults, Lift, Results
from alsoliked.placements.statistics.verdict import percent

_TOTALS: dict[Literal["lists", "clicks", "orders", "revenue"], str] = {
    "lists": "lists shown",
    "clicks": "clicks",
    "orders": "orders after a click",
    "revenue": "revenue after a click",
}
_MOST_DAYS = 35  # that a plot shows, a column for each
_MOST_MOMENTS = 7  # at which a lift is drawn, a line for each
_LIFT_COLUMNS = 41


def show_results(results: Results, *, in_full: bool) -> None:
    """Print a placement's results. Unless `in_full`, earlier experiments get a sentence each."""
    experiment = results["experiment"]
    show_paragraph(f"{results['placement']}: {results['summary']}", BOLD)
    if results["is_made_up"]:
        show_paragraph("MADE-UP TRAFFIC: the demo invented these visitors, clicks and orders.", YELLOW)
    if experiment:
        _show_experiment(experiment)
    if results["days"]:
        say()
        _show_days(results)
        for note in results["notes"]:
            show_paragraph(note, DIM)
    for earlier in results["earlier_experiments"]:
        say()
        show_paragraph(f"Earlier, in {_name_and_dates(earlier)}: {earlier['summary']}")
        if in_full:
            _show_experiment(earlier)


def _name_and_dates(experiment: ExperimentResults) -> str:
    start, ended = _day(experiment["started"]), experiment["ended"]
    dates = f"since {start}" if ended is None else f"{start} to {_day(ended)}"
    return f'the experiment "{experiment["name"]}" ({dates})'


def _show_experiment(experiment: ExperimentResults) -> None:
    for sentence in experiment["details"]:
        show_paragraph(sentence)
    control, *others = arms = experiment["arms"]
    compared = [] if experiment["status"] == "withheld" else others
    for name in compared:
        _show_lift(experiment, name, control)
    say()
    show_paragraph(f"All versions in {_name_and_dates(experiment)}")
    show_table(
        {
            "version (arm)": list(arms),
            "visitors": [arm["users"] for arm in arms.values()],
            "clicks": [arm["clicks"] for arm in arms.values()],
            "orders": [arm["orders"] for arm in arms.values()],
            "revenue": [round(arm["revenue"]) for arm in arms.values()],
            f"{experiment['metric']} each": [arm["mean"] for arm in arms.values()],
            "difference": [
                _range(arm["lift"]) if arm["lift"] and name in compared else None
                for name, arm in arms.items()
            ],
        }
    )
    if experiment["interleave"]:
        show_paragraph("Each version has what followed clicks on its own items.", DIM)
    else:
        show_paragraph("All of a visitor's orders since their first list count here, clicked or not.", DIM)


def _show_lift(experiment: ExperimentResults, arm: str, control: str) -> None:
    """Draw the range of an arm's lift on some days, a line for each, so that it is seen to narrow."""
    by_day = {
        _day(moment["time"]): lift
        for moment in experiment["timeline"]
        if (lift := moment["arms"][arm]["lift"])
    }
    if not by_day:
        return
    step = math.ceil(len(by_day) / _MOST_MOMENTS)
    days = list(by_day)[::-step][::-1]
    # The first ranges are so wide that they would squash the rest, so the scale is fitted to the last.
    last = by_day[days[-1]]
    high = max(1.0, last["estimate"]) if last["high"] is None else last["high"]
    margin = max(high - last["low"], 0.01)
    ends = max(-1.0, min(0.0, last["low"]) - margin), max(0.0, high) + margin
    say()
    show_paragraph(f'{experiment["metric"].capitalize()} for each visitor: "{arm}" against "{control}"')
    for day in days:
        say(f"{day}  {_drawn(by_day[day], *ends)}  {_range(by_day[day])}")
    show_paragraph("The upright line is no difference, and the dot is the best guess.", DIM)


def _drawn(lift: Lift, left: float, right: float) -> str:
    """One line of a plot that goes from `left` to `right`."""

    def column(value: float) -> int:
        return round((_LIFT_COLUMNS - 1) * (min(max(value, left), right) - left) / (right - left))

    line, zero, crossing, dot = "─│┼●" if can_draw() else "-|+o"
    covered = range(column(lift["low"]), column(right if lift["high"] is None else lift["high"]) + 1)
    cells = [line if place in covered else " " for place in range(_LIFT_COLUMNS)]
    cells[column(0)] = crossing if lift["low"] <= 0 and column(0) in covered else zero
    cells[column(lift["estimate"])] = dot
    return "".join(cells)


def _show_days(results: Results) -> None:
    by_date = {date.fromisoformat(day["day"]): day for day in results["days"]}
    first, last = min(by_date), max(by_date)
    length = min(_MOST_DAYS, (last - first).days + 1)
    dates = [last - timedelta(days=back) for back in reversed(range(length))]
    totals = [f"{results[total]:,.0f}" for total in _TOTALS]
    heading = f"since {first}"
    show_table(
        {
            "": list(_TOTALS.values()),
            f"by day, to {last}": [
                _bars([by_date[day][total] if day in by_date else 0 for day in dates]) for total in _TOTALS
            ],
            heading: [total.rjust(len(heading)) for total in totals],
        }
    )
    if rates := [f"{each['click_rate']:.1%}" for each in results["positions"]]:
        show_paragraph(f"Click rate by position, from the first: {', '.join(rates)}")


def _bars(values: list[float]) -> str:
    """A character for each value, as tall as its share of the largest."""
    heights = "▁▂▃▄▅▆▇█" if can_draw() else ".:-=+*#"
    tallest = max(values)
    return "".join(
        heights[math.ceil(len(heights) * (value / tallest)) - 1] if value > 0 else "_" for value in values
    )


def _range(lift: Lift) -> str:
    """The lift's interval, rounded outwards as it is in the verdict."""
    low, high = lift["low"], lift["high"]
    least = ("+" if low > 0 else "-") + percent(low, up=low < 0)
    return (
        f"{least} or more"
        if high is None
        else f"{least} to {'-' if high < 0 else '+'}{percent(high, up=high > 0)}"
    )


def _day(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).date().isoformat()
