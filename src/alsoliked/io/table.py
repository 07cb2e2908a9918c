"""What every format gives: named columns, a sample, and batches of rows that know where they came from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from itertools import islice
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from alsoliked.errors import AlsoLikedError
from alsoliked.io.limits import check_columns
from alsoliked.io.options import ReadOptions

SAMPLE_ROWS = 500
BATCH_CELLS = 4_000_000

Types = Mapping[str, type[pl.DataType]]
"""Columns that a parser of text may, for speed, read as Float64, or as Int64 if they are plainly spelled."""


@dataclass(frozen=True)
class Request:
    """What a table is opened for, since that decides which row or sheet looks like its header."""

    options: ReadOptions
    purpose: Literal["long", "wide", "lines", "catalogue", "users"] = "long"
    """Interactions with a row each, a cell each, or several to a line; or a row per item or user."""
    sample_rows: int = SAMPLE_ROWS

    @classmethod
    def for_interactions(cls, options: ReadOptions) -> "Request":
        """The request for interactions in the layout that `options` name."""
        layout = options.layout or "long"
        return cls(options, "long" if layout == "long" else "wide" if layout == "wide" else "lines")

    @property
    def describes(self) -> Literal["item", "user"] | None:
        """What each row is about, in a table of attributes; None for interactions."""
        return "item" if self.purpose == "catalogue" else "user" if self.purpose == "users" else None


@dataclass(frozen=True)
class Batch:
    """Some consecutive rows of a table."""

    frame: pl.DataFrame
    lines: int | NDArray[np.int64]
    """Each row's line in its source or, where they run on without gaps, the first row's."""
    done: float
    """The share of the table that has been read."""
    faults: Sequence[tuple[int, str]] = ()
    """Lines that could not be split into cells, and why."""

    def line(self, row: int) -> int:
        """The line in the source of the `row` at this position."""
        return self.lines + row if isinstance(self.lines, int) else int(self.lines[row])

    def all_lines(self) -> NDArray[np.int64]:
        """Each row's line in the source."""
        return np.arange(len(self.frame)) + self.lines if isinstance(self.lines, int) else self.lines


@dataclass(frozen=True)
class Table:
    """A table that can be read any number of times, with its cells as the source has them."""

    name: str
    sample: pl.DataFrame
    """The first rows, under distinct column names."""
    batches: Callable[[Sequence[str], Types], Iterator[Batch]]
    """Given the columns wanted, and the types that some of them may be given on the way."""
    has_header: bool = True
    unit: str = "row"
    sep: str | None = None
    how: dict[str, str] = field(default_factory=dict)
    """Facts for the report. Complete once the batches have been read."""
    first_lines: Sequence[Sequence[str]] = ()
    """For text, all the cells of the first rows, even of those that are longer than the table is wide."""
    export: int = 0
    """Its place in `Parts.exports`. The parts of a table that was cut into several files share one."""

    @property
    def columns(self) -> list[str]:
        return self.sample.columns

    def place(self, line: int) -> str:
        """A `line` of this table, for a message."""
        return f"{self.name}, {self.unit} {line:,}"


class BadRows:
    """Stops at the first bad row or, if told to skip them, counts them."""

    def __init__(self, skip: bool) -> None:
        self.skip = skip
        self.count = 0
        self.first = ""

    def add(self, place: str, problem: str, count: int = 1) -> None:
        """Report `count` bad rows, of which the first is at `place` and has this `problem`."""
        if not self.skip:
            raise AlsoLikedError(f"{place}: {problem}, or leave such rows out with --skip-bad-rows=True")
        self.count += count
        self.first = self.first or f"{place}: {problem.rpartition('; ')[0]}"

    def add_faults(self, table: Table, batch: Batch) -> None:
        """Report the lines of `batch` that could not be split into cells."""
        if batch.faults:
            line, problem = batch.faults[0]
            self.add(table.place(line), problem, len(batch.faults))


def labels(names: Iterable[object]) -> list[str]:
    """Distinct column names: "column 3" for a blank one, "rating (2)" for a second "rating"."""
    taken: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        label = " ".join(str("" if name is None else name).split()) or f"column {position}"
        # Polars would take these for patterns.
        if label == "*" or (label.startswith("^") and label.endswith("$")):
            label += " "
        while label in taken:
            label += f" ({position})"
        taken[label] = None
    return list(taken)


def frame_table(name: str, frame: pl.DataFrame, *, has_header: bool = True, first_row: int = 1) -> Table:
    """A table that is already in memory."""
    check_columns(frame.width, name)
    frame = frame.clone()
    frame.columns = labels(frame.columns)

    def batches(columns: Sequence[str], _types: Types) -> Iterator[Batch]:
        chosen, step = frame[list(columns)], max(1, BATCH_CELLS // len(columns))
        for start in range(0, len(frame), step):
            yield Batch(chosen.slice(start, step), first_row + start, min(1, (start + step) / len(frame)))

    return Table(name, frame.head(SAMPLE_ROWS), batches, has_header)


def series(name: str, values: Sequence[Any]) -> pl.Series:
    """A column of Python values. Mixed types become text, which loses nothing."""
    kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, list | tuple | set | np.ndarray) for kind in kinds):
        lists = [v if isinstance(v, list | tuple | set | np.ndarray) else [v] for v in values]
        return pl.Series(
            name, [[str(v) for v in each if v is not None] for each in lists], pl.List(pl.String)
        )
    if kinds in ({str}, {int}, {float}, {bool}, {date}, {bytes}):
        with suppress(OverflowError, TypeError, UnicodeError):
            return pl.Series(name, values)
    texts = [None if v is None or _is_nan(v) else str(v).encode(errors="replace").decode() for v in values]
    return pl.Series(name, texts, pl.String)


def _is_nan(value: object) -> bool:
    return isinstance(value, float | np.floating) and value != value


def as_doubles(column: pl.Series) -> pl.Series:
    """Floats as Float64, with null for what is not finite. A 32-bit 0.3 becomes 0.3, not 0.30000001."""
    numbers = column.cast(pl.String).cast(pl.Float64) if column.dtype == pl.Float32 else column
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def shown(value: object) -> str:
    """A user's cell or column name for a message: quoted, escaped and short."""
    if isinstance(value, float):
        return f"{value:.15g}"
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Iterable[object], limit: int = 8) -> str:
    """Up to `limit` of `values` for a message, each as `shown` gives it."""
    items = list(islice(values, limit + 1))
    return ", ".join(map(shown, items[:limit])) + (", ..." if len(items) > limit else "")
