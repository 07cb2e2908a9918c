"""Four kinds of plot. They fit a phone, and their names stand in a column, so that none can overlap."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from alsoliked.evaluation.report.markup import Markup, tag

WIDTH = 400.0
LONGEST_NAME = 21
_LETTER = 6.7  # the width of a letter of the names' fixed-width font, at most
_DIGIT = 7.0
_LINE = 16.0
_ROW = 24.0
_TOP = 12.0
_FOOT = 53.0
_LEFT = 48.0


class Series(NamedTuple):
    name: str
    """At most LONGEST_NAME letters."""
    tint: str
    """The class that colours it."""
    values: Sequence[float]
    tip: str = ""


class Axis(NamedTuple):
    ticks: dict[float, str]

    @classmethod
    def linear(cls, values: Iterable[float], style: Callable[[float], str] = "{:g}".format) -> "Axis":
        """Over `values` and 0, in at most four round steps."""
        lowest, highest = min(ends := [0, *values]), max(0.004, *ends)
        power = 10.0 ** math.floor(math.log10((highest - lowest) / 4))
        for step in (power * factor for factor in (1, 2, 2.5, 5, 10, 20)):
            steps = range(math.floor(lowest / step + 1e-9), math.ceil(highest / step - 1e-9) + 1)
            if len(steps) <= 5:
                break
        return cls({step * at: style(step * at) for at in steps})

    @classmethod
    def of_seconds(cls, lowest: float, highest: float) -> "Axis":
        """For the logarithms of times, given as such."""
        low, high = math.floor(lowest), max(math.ceil(highest), math.floor(lowest) + 1)
        step = math.ceil((high - low) / 3)
        powers = range(low, high + step, step)
        return cls({at: f"{10.0**at:g} s" if at >= 0 else f"{10.0 ** (at + 3):g} ms" for at in powers})

    def onto(self, start: float, stop: float) -> Callable[[float], float]:
        low, high = min(self.ticks), max(self.ticks)
        return lambda value: start + (stop - start) * ((value - low) / (high - low) if high > low else 0.5)


def intervals(series: list[Series], baseline: float, measure: str) -> Markup:
    """A row for each series of (value, low, high), and a line at `baseline`."""
    left, bottom = _names_width(series) + 10, _TOP + _ROW * len(series)
    axis = Axis.linear(value for each in series for value in each.values)
    x = axis.onto(left, WIDTH - 50)
    parts = [*_upright_grid(axis, x, bottom, measure), _line(x(baseline), _TOP, x(baseline), bottom, "mark")]
    for place, each in enumerate(series):
        y, (value, low, high) = _TOP + _ROW * (place + 0.5), each.values
        name, figure = _name(each, left - 10, y, "end"), _text(f"{value:.3f}", WIDTH - 2, y, "end", "figure")
        parts.append(_group(each, name, _line(x(low), y, x(high), y, "range"), _dot(x(value), y), figure))
    return _drawing(parts, bottom + _FOOT, f"{measure} of each algorithm, with its 95% interval")


def scatter(series: list[Series], across: Axis, x_label: str, y_label: str) -> Markup:
    """A point for each series of (x, y)."""
    return _labelled(
        series, [[(each.values[0], each.values[1])] for each in series], across, x_label, y_label
    )


def lines(series: list[Series], groups: list[str], x_label: str, y_label: str) -> Markup:
    """A line for each series of a value for each group."""
    points = [[(float(at), value) for at, value in enumerate(each.values)] for each in series]
    return _labelled(series, points, Axis(dict(enumerate(groups))), x_label, y_label)


def stacks(series: list[Series], bands: list[str], measure: str) -> Markup:
    """A bar for each series of shares that add up to 1."""
    left, bottom = _names_width(series) + 10, _TOP + _ROW * len(series)
    axis = Axis({share: f"{share:.0%}" for share in (0, 0.25, 0.5, 0.75, 1)})
    x = axis.onto(left, WIDTH - 18)
    parts = _upright_grid(axis, x, bottom, measure)
    for place, each in enumerate(series):
        y = _TOP + _ROW * (place + 0.5)
        parts.append(_group(each, _name(each, left - 10, y, "end")))
        for band, (start, stop) in enumerate(pairwise(accumulate(each.values, initial=0.0))):
            tip, width = tag("title", f"{bands[band]}: {stop - start:.1%}"), x(stop) - x(start)
            parts.append(tag("rect", tip, x=x(start), y=y - 9, width=width, height=18, class_=f"band{band}"))
            if width > 36:
                parts.append(_text(f"{stop - start:.0%}", x(start) + width / 2, y, "middle", f"on{band}"))
    return _drawing(parts, bottom + _FOOT, f"{measure}, by the popularity of the item")


def spread(wanted: Sequence[float], gap: float, low: float, high: float) -> list[float]:
    """Places between `low` and `high`, in the order of those `wanted`, near them and at least `gap` apart."""
    order = sorted(range(len(wanted)), key=wanted.__getitem__)
    runs: list[list[float]] = []  # labels that touch, each as the top that it would like the run to have

    def top(run: list[float]) -> float:
        return max(low, min(sum(run) / len(run), high - gap * (len(run) - 1)))

    for at in order:
        runs.append([wanted[at]])
        while len(runs) > 1 and top(runs[-2]) + gap * len(runs[-2]) > top(runs[-1]):
            lower = runs.pop()
            runs[-1] += [place - gap * len(runs[-1]) for place in lower]
    places = dict(zip(order, (top(run) + gap * at for run in runs for at in range(len(run))), strict=True))
    return [places[at] for at in range(len(wanted))]


def _labelled(
    series: list[Series], points: list[list[tuple[float, float]]], across: Axis, x_label: str, y_label: str
) -> Markup:
    names_at, top = WIDTH - _names_width(series), _TOP + 14
    right, bottom = names_at - 24, top + max(200, _LINE * len(series))
    up = Axis.linear(y for each in points for _, y in each)
    x, y = across.onto(_LEFT, right), up.onto(bottom, top)
    parts = [*_upright_grid(across, x, bottom, x_label, top), _text(y_label, 2.0, 8.0, "start")]
    for value, label in up.ticks.items():
        parts += [_line(_LEFT, y(value), right, y(value), "grid"), _text(label, _LEFT - 8, y(value), "end")]
    places = spread([y(each[-1][1]) for each in points], _LINE, top, bottom)
    # The best is drawn last, and so on top.
    for each, own, place in reversed(list(zip(series, points, places, strict=True))):
        drawn = [(x(a), y(b)) for a, b in own]
        leader = _path([drawn[-1], (right + 4, drawn[-1][1]), (names_at - 4, place)], "leader")
        dots = [_dot(a, b, 4.5 if len(drawn) == 1 else 2.5) for a, b in drawn]
        parts.append(
            _group(each, leader, _path(drawn, "trend"), *dots, _name(each, names_at, place, "start"))
        )
    return _drawing(parts, bottom + _FOOT, f"{y_label} against {x_label}")


def _upright_grid(
    axis: Axis, x: Callable[[float], float], bottom: float, label: str, top: float = _TOP
) -> list[Markup]:
    parts = []
    room = abs(x(max(axis.ticks)) - x(min(axis.ticks))) / max(1, len(axis.ticks) - 1)
    is_crowded = any(_DIGIT * (len(a) + len(b)) / 2 + 4 > room for a, b in pairwise(axis.ticks.values()))
    for place, (value, text) in enumerate(axis.ticks.items()):
        y = bottom + 15 + 13 * (is_crowded and place % 2)
        parts += [_line(x(value), top, x(value), bottom, "grid"), _text(text, x(value), y, "middle")]
    middle = (x(min(axis.ticks)) + x(max(axis.ticks))) / 2
    parts.append(_text(label, middle, bottom + (44 if is_crowded else 34), "middle"))
    return parts


def _names_width(series: list[Series]) -> float:
    return _LETTER * max(len(each.name) for each in series) + 2


def _drawing(parts: list[Markup], height: float, description: str) -> Markup:
    return tag("svg", *parts, viewBox=f"0 0 {WIDTH:g} {height:g}", role="img", aria_label=description)


def _group(series: Series, *parts: Markup) -> Markup:
    return tag("g", tag("title", series.tip or series.name), *parts, class_=series.tint)


def _name(series: Series, x: float, y: float, anchor: str) -> Markup:
    return _text(series.name, x, y, anchor, "name")


def _text(text: str, x: float, y: float, anchor: str, kind: str | None = None) -> Markup:
    return tag("text", text, x=x, y=y + 4, text_anchor=anchor, class_=kind)


def _line(x1: float, y1: float, x2: float, y2: float, kind: str) -> Markup:
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, class_=kind)


def _path(points: list[tuple[float, float]], kind: str) -> Markup:
    return tag("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points), class_=kind)


def _dot(x: float, y: float, radius: float = 4.5) -> Markup:
    return tag("circle", cx=x, cy=y, r=radius)
