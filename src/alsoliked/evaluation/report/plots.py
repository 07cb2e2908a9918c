"""Four kinds of SVG plot, drawn at the width of a phone so that their text is readable on one."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from alsoliked.evaluation.report.markup import Markup, joined, tag

WIDTH = 320.0
_LONGEST_NAME = 34  # letters that fit above a bar
_DIGIT_WIDTH = 7.6
_LINE_HEIGHT = 16.0
_ROW_HEIGHT = 36.0
_TOP, _BOTTOM, _LEFT, _RIGHT = 8.0, 56.0, 50.0, 22.0  # margins


class Series(NamedTuple):
    name: str
    colour: str
    """A CSS class."""
    values: Sequence[float]
    number: int | None = None
    """Its rank, as the tables show it."""


class Axis(NamedTuple):
    ticks: dict[float, str]
    """Each tick's value and label."""

    @classmethod
    def linear(cls, values: Iterable[float], style: Callable[[float], str] = "{:g}".format) -> "Axis":
        """An axis that covers `values` and 0 in at most four round steps, with labels written by `style`."""
        lowest, highest = min(ends := [0, *values]), max(0.004, *ends)
        power = 10.0 ** math.floor(math.log10((highest - lowest) / 4))
        for step in (power * factor for factor in (1, 2, 2.5, 5, 10, 20)):
            steps = range(math.floor(lowest / step + 1e-9), math.ceil(highest / step - 1e-9) + 1)
            if len(steps) <= 5:
                break
        return cls({step * at: style(step * at) for at in steps})

    @classmethod
    def of_seconds(cls, lowest: float, highest: float) -> "Axis":
        """A logarithmic axis of times. `lowest` and `highest` are base-10 logarithms of seconds."""
        low, high = math.floor(lowest), max(math.ceil(highest), math.floor(lowest) + 1)
        step = math.ceil((high - low) / 3)
        powers = range(low, high + step, step)
        return cls({at: f"{10.0**at:g} s" if at >= 0 else f"{10.0 ** (at + 3):g} ms" for at in powers})

    def onto(self, start: float, stop: float) -> Callable[[float], float]:
        """The function from a value to its coordinate, for an axis drawn from `start` to `stop`."""
        low, high = min(self.ticks), max(self.ticks)
        return lambda value: start + (stop - start) * ((value - low) / (high - low) if high > low else 0.5)


def intervals(series: list[Series], baseline: float, measure: str) -> Markup:
    """A bar for each of `series`, whose values are (value, low, high), with a dashed line at `baseline`."""
    bottom = _TOP + _ROW_HEIGHT * len(series)
    axis = Axis.linear(value for each in series for value in each.values)
    x = axis.onto(_RIGHT, WIDTH - _RIGHT)
    parts = [*_x_axis(axis, x, bottom, measure), _line(x(baseline), _TOP, x(baseline), bottom, "mark")]
    for row, each in enumerate(series):
        y, (value, low, high) = _TOP + _ROW_HEIGHT * row + 8, each.values
        figure = _text(f"{value:.3f}", WIDTH - 2, y, "end", "figure")
        bar = _line(x(low), y + 15, x(high), y + 15, "range")
        parts.append(_group(each, _name(each, y), figure, bar, _dot(x(value), y + 15)))
    return _svg(parts, bottom + _BOTTOM, f"{measure} of each algorithm, with its 95% interval")


def scatter(series: list[Series], x_axis: Axis, x_label: str, y_label: str) -> Markup:
    """A point for each of `series`, whose values are (x, y)."""
    points = [[(each.values[0], each.values[1])] for each in series]
    return _numbered(series, points, x_axis, x_label, y_label)


def lines(series: list[Series], groups: list[str], x_label: str, y_label: str) -> Markup:
    """A line for each of `series`, which has a value for each of `groups`."""
    points = [[(float(at), value) for at, value in enumerate(each.values)] for each in series]
    return _numbered(series, points, Axis(dict(enumerate(groups))), x_label, y_label)


def stacks(series: list[Series], bands: list[str], measure: str) -> Markup:
    """A stacked bar for each of `series`, which has a share for each of `bands`."""
    bottom = _TOP + (_ROW_HEIGHT + 4) * len(series)
    axis = Axis({share: f"{share:.0%}" for share in (0, 0.25, 0.5, 0.75, 1)})
    x = axis.onto(_RIGHT, WIDTH - _RIGHT)
    parts = _x_axis(axis, x, bottom, measure)
    for row, each in enumerate(series):
        y = _TOP + (_ROW_HEIGHT + 4) * row + 26
        parts.append(_group(each, _name(each, y - 18)))
        for band, (start, stop) in enumerate(pairwise(accumulate(each.values, initial=0.0))):
            tip, width = tag("title", f"{bands[band]}: {stop - start:.1%}"), x(stop) - x(start)
            parts.append(tag("rect", tip, x=x(start), y=y - 9, width=width, height=18, class_=f"band{band}"))
            if width > 36:
                parts.append(_text(f"{stop - start:.0%}", x(start) + width / 2, y, "middle", f"on{band}"))
    return _svg(parts, bottom + _BOTTOM, f"{measure}, by the popularity of the item")


def spread(wanted: Sequence[float], gap: float, low: float, high: float) -> list[float]:
    """Place labels near their `wanted` coordinates, in order, `gap` apart and between `low` and `high`."""
    order = sorted(range(len(wanted)), key=wanted.__getitem__)
    runs: list[list[float]] = []  # groups of touching labels; each label gives its ideal top for the group

    def top(run: list[float]) -> float:
        return max(low, min(sum(run) / len(run), high - gap * (len(run) - 1)))

    for at in order:
        runs.append([wanted[at]])
        while len(runs) > 1 and top(runs[-2]) + gap * len(runs[-2]) > top(runs[-1]):
            lower = runs.pop()
            runs[-1] += [start - gap * len(runs[-1]) for start in lower]
    placed = dict(zip(order, (top(run) + gap * at for run in runs for at in range(len(run))), strict=True))
    return [placed[at] for at in range(len(wanted))]


def _numbered(
    series: list[Series], points: list[list[tuple[float, float]]], x_axis: Axis, x_label: str, y_label: str
) -> Markup:
    """Draw points or lines, with their numbers in a column at the right and a legend that names them."""
    numbers_at, top = WIDTH - 18, _TOP + 20
    right, bottom = numbers_at - 26, top + max(200, _LINE_HEIGHT * len(series))
    y_axis = Axis.linear(y for each in points for _, y in each)
    x, y = x_axis.onto(_LEFT, right), y_axis.onto(bottom, top)
    parts = [*_x_axis(x_axis, x, bottom, x_label, top), _text(y_label, 2.0, 8.0, "start")]
    for value, label in y_axis.ticks.items():
        parts += [_line(_LEFT, y(value), right, y(value), "grid"), _text(label, _LEFT - 6, y(value), "end")]
    heights = spread([y(each[-1][1]) for each in points], _LINE_HEIGHT, top, bottom)
    # The best is drawn last, and so on top.
    for each, own, height in reversed(list(zip(series, points, heights, strict=True))):
        drawn = [(x(a), y(b)) for a, b in own]
        leader = _path([drawn[-1], (right + 4, drawn[-1][1]), (numbers_at - 4, height)], "leader")
        dots = [_dot(a, b, 4.5 if len(drawn) == 1 else 2.5) for a, b in drawn]
        number = _text(str(each.number), numbers_at, height, "start", "name")
        parts.append(_group(each, leader, _path(drawn, "trend"), *dots, number))
    legend = [tag("span", tag("b", each.number), f" {each.name}", class_=each.colour) for each in series]
    return joined(
        _svg(parts, bottom + _BOTTOM, f"{y_label} against {x_label}"), tag("p", *legend, class_="key")
    )


def _x_axis(
    axis: Axis, x: Callable[[float], float], bottom: float, label: str, top: float = _TOP
) -> list[Markup]:
    parts = []
    room = abs(x(max(axis.ticks)) - x(min(axis.ticks))) / max(1, len(axis.ticks) - 1)
    is_crowded = any(
        _DIGIT_WIDTH * (len(a) + len(b)) / 2 + 4 > room for a, b in pairwise(axis.ticks.values())
    )
    for number, (value, text) in enumerate(axis.ticks.items()):
        y = bottom + 16 + 15 * (is_crowded and number % 2)
        parts += [_line(x(value), top, x(value), bottom, "grid"), _text(text, x(value), y, "middle")]
    middle = (x(min(axis.ticks)) + x(max(axis.ticks))) / 2
    parts.append(_text(label, middle, bottom + (47 if is_crowded else 36), "middle"))
    return parts


def _svg(parts: list[Markup], height: float, description: str) -> Markup:
    return tag("svg", *parts, viewBox=f"0 0 {WIDTH:g} {height:g}", role="img", aria_label=description)


def _group(series: Series, *parts: Markup) -> Markup:
    return tag("g", tag("title", series.name), *parts, class_=series.colour)


def _name(series: Series, y: float) -> Markup:
    name = series.name if series.number is None else f"{series.number} {series.name}"
    shown = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
    return _text(shown, _RIGHT, y, "start", "name")


def _text(text: str, x: float, y: float, anchor: str, kind: str | None = None) -> Markup:
    return tag("text", text, x=x, y=y + 4, text_anchor=anchor, class_=kind)


def _line(x1: float, y1: float, x2: float, y2: float, kind: str) -> Markup:
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, class_=kind)


def _path(points: list[tuple[float, float]], kind: str) -> Markup:
    return tag("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points), class_=kind)


def _dot(x: float, y: float, radius: float = 4.5) -> Markup:
    return tag("circle", cx=x, cy=y, r=radius)
