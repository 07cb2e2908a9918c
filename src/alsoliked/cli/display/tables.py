"""Tables for people. Nothing is ever cut: a terminal gets wrapped cells, and a pipe gets long lines."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from alsoliked.cli.display import terminal
from alsoliked.cli.display.terminal import BOLD, DIM, plain, styled

Columns = Mapping[str, Sequence[Any]]
_GAP = "  "
_NARROWEST = 12


def show_table(columns: Columns, *, header: bool = True) -> None:
    """Print a table, with numbers aligned to the right and text to the left. None is an empty cell."""
    for text in table_text([columns], terminal.width(), header=header):
        terminal.write(text)


def show_facts(facts: Mapping[str, object]) -> None:
    """Print each name beside its value."""
    show_table({"fact": list(facts), "value": list(map(str, facts.values()))}, header=False)


def show_paragraph(text: str, style: str = "") -> None:
    """Print text, wrapped to the width of the terminal."""
    for line in _wrapped(plain(text), terminal.width()):
        terminal.say(line, style)


def table_text(
    batches: Iterable[Columns],
    width: int | None,
    *,
    header: bool = True,
    below: str | None = None,
    fewest_decimals: int = 0,
) -> Iterator[str]:
    """One table, a batch of rows at a time. A column widens when a later batch needs it to.

    `width` is the terminal's. If the table is wider, the column `below` goes under each row instead.
    """
    widest: dict[str, int] = {}
    decimals: dict[str, int] = {}
    for number, batch in enumerate(batches):
        cells, numeric = {}, set()
        for name, values in batch.items():
            present = [value for value in values if value is not None]
            if present and all(type(value) in (int, float) for value in present):
                numeric.add(name)
                if any(type(value) is float for value in present):
                    decimals[name] = max(decimals.get(name, fewest_decimals), _decimals(present))
            form = f".{decimals[name]}f" if name in decimals and name in numeric else ""
            cells[name] = ["" if value is None else plain(format(value, form)) for value in values]
            widest[name] = max(widest.get(name, len(name) * header), *map(_length, cells[name]), 0)
        layout = _Layout(widest, numeric, width, below)
        lines = [styled(layout.heading(), BOLD if width else "")] if header and number == 0 else []
        for row in zip(*cells.values(), strict=True):
            lines += layout.lines(dict(zip(cells, row, strict=True)))
        yield "".join(line + "\n" for line in lines)


class _Layout:
    """The widths of a table's columns. Those of text shrink, widest first, until the table fits."""

    def __init__(
        self, widest: dict[str, int], numeric: set[str], width: int | None, below: str | None
    ) -> None:
        self.widths, self.numeric, self.width = dict(widest), numeric, width
        self.below = below if below in widest and self._excess() > 0 else None
        if self.below:
            del self.widths[self.below]
        texts = [name for name in self.widths if name not in numeric]
        while texts and self._excess() > 0:
            name = max(texts, key=self.widths.__getitem__)
            if self.widths[name] <= max(_NARROWEST, len(name)):
                break
            self.widths[name] -= max(1, self._excess() // (2 * len(texts)))
            self.widths[name] = max(self.widths[name], _NARROWEST)

    def heading(self) -> str:
        return self._joined(map(plain, self.widths))

    def lines(self, row: dict[str, str]) -> list[str]:
        if self.width is None:
            return [self._joined(row.values())]
        parts = [_wrapped(row[name], width) for name, width in self.widths.items()]
        lines = [self._joined(line) for line in zip_longest(*parts, fillvalue="")]
        if self.below and row[self.below]:
            indent = min(sum(list(self.widths.values())[:2]) + 2 * len(_GAP), self.width // 4)
            note = _wrapped(f"{self.below}: {row[self.below]}", self.width - indent)
            lines += [" " * indent + styled(line, DIM) for line in note]
        return lines

    def _joined(self, cells: Iterable[str]) -> str:
        padded = []
        for (name, width), cell in zip(self.widths.items(), cells, strict=True):
            padding = " " * (width - _length(cell))
            padded.append(padding + cell if name in self.numeric else cell + padding)
        return _GAP.join(padded).rstrip()

    def _excess(self) -> int:
        needed = sum(self.widths.values()) + len(_GAP) * (len(self.widths) - 1)
        return needed - self.width if self.width else 0


def _decimals(numbers: list[float]) -> int:
    """How many decimal places a column of `numbers` shows.

    Whole numbers need none, and a column that reaches 100 gets one. Any other gets at least three, and
    enough for three significant digits of its largest number.
    """
    largest = max((abs(number) for number in numbers if math.isfinite(number)), default=0)
    if not largest or all(float(number).is_integer() for number in numbers):
        return 0
    return 1 if largest >= 100 else min(12, max(3, 2 - math.floor(math.log10(largest))))


def _length(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _wrapped(text: str, width: int | None) -> list[str]:
    if width is None or _length(text) <= width:
        return [text]
    from rich import get_console
    from rich.text import Text

    return [line.plain.rstrip() for line in Text(text).wrap(get_console(), width, overflow="fold")]
