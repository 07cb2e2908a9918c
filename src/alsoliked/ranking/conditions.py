"""Conditions on the catalogue, such as genres=Comedy or stock>0, and the rules that are written with them."""

import math
import operator
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from alsoliked.data.catalogue.column_kinds import numbers_in
from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.errors import AlsoLikedError, closest, unknown
from alsoliked.forks import needs_polars_threads
from alsoliked.kernels.runtime.jit import Array
from alsoliked.progress import log

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"\s*([^\s=<>].*?)\s*(<=|>=|!=|==?|<|>)(.*)", re.DOTALL)
_LARGEST_FACTOR = 1000
_COMPARED = 20_000  # values among which a spelling mistake is sought


def column_of(names: ItemNames, column: str) -> pl.Series:
    """Each item's text in a catalogue column, whose name may be in any letter case."""
    columns = {name.lower(): name for name in names.table.columns}
    if column.lower() in columns:
        return names.table[columns[column.lower()]].cast(pl.String)
    if len(columns) == 1:
        raise AlsoLikedError(
            f"the column {column!r} needs a catalogue, and the model has none; train it with --items=FILE"
        )
    raise unknown("catalogue column", column, columns.values())


def values_in(cell: str | None) -> list[str]:
    """The values of a cell, which holds several as `A|B`."""
    return [part.strip() for part in (cell or "").split("|")]


class Condition(NamedTuple):
    column: str
    operator: str
    values: tuple[str, ...]
    """Those of which a cell must hold one (=) or none (!=), or the one number that it is compared with."""

    @classmethod
    def parse(cls, text: object, option: str = "--where") -> "Condition":
        if not (found := _CONDITION.fullmatch(str(text))):
            raise AlsoLikedError(
                f"{option} must be COLUMN=VALUE, such as genres=Comedy, or a comparison in quotes, such as "
                f"'stock>0', not {text!r}"
            )
        condition = cls(found[1], found[2].replace("==", "="), tuple(map(str.strip, found[3].split("|"))))
        if condition.operator in _COMPARISONS and math.isnan(condition._number):
            raise AlsoLikedError(f"in {text!r}, what follows {found[2]} must be a number or a date")
        return condition

    @property
    def subject(self) -> object:
        """A later condition with the same subject replaces this one. Exclusions add up."""
        return self.column.lower(), self.operator[0], self.values if self.operator == "!=" else ()

    def holds(self, names: ItemNames) -> Array:
        """Whether it holds for each item. A blank cell passes != and nothing else."""
        cells = column_of(names, self.column)
        if self.operator in ("=", "!="):
            return self._matching(cells.to_list()) == (self.operator == "=")  # type: ignore[no-any-return]
        numbers = _numbers(cells)
        if np.isnan(numbers).all():
            raise AlsoLikedError(
                f"{self} compares numbers, and the column {cells.name!r} has none; use = or !="
            )
        return _COMPARISONS[self.operator](numbers, self._number)  # type: ignore[no-any-return]

    def _matching(self, cells: list[str | None]) -> Array:
        wanted = {value.lower() for value in self.values}
        matches = {cell for cell in set(cells) if any(part.lower() in wanted for part in values_in(cell))}
        if not matches:
            mistake = self._likely_mistake(
                [part for cell in dict.fromkeys(cells) for part in values_in(cell)]
            )
            if mistake and self.operator == "=":  # under !=, there may simply be nothing to leave out
                raise AlsoLikedError(f"no item has {self.column}={self.values[0]!r}{mistake}")
            log.warning(f"No item has {self.column}={'|'.join(self.values)!r}{mistake or '.'}")
        return np.array([cell in matches for cell in cells])

    def _likely_mistake(self, present: list[str]) -> str:
        value, present = self.values[0], list(dict.fromkeys(present))[:_COMPARED]
        if {part.strip().lower() for part in value.split(",")} <= {each.lower() for each in present}:
            return f"; for either value, write {value.replace(',', '|')!r}"
        near = [] if value.isdigit() else closest(value, present, cutoff=0.75)
        return f"; did you mean {' or '.join(near)}?" if near else ""

    @property
    def _number(self) -> float:
        return _number_in("|".join(self.values))

    def __str__(self) -> str:
        return f"{self.column}{self.operator}{'|'.join(self.values)}"


class Cap(NamedTuple):
    """At most `most` items of a list may share a value in `column`."""

    column: str
    most: int

    @classmethod
    def parse(cls, text: object) -> "Cap":
        if not (found := re.fullmatch(r"\s*(\S.*?)\s*=\s*0*([1-9][0-9]{0,8})\s*", str(text))):
            raise AlsoLikedError(f"--max-per takes COLUMN=N with N from 1, such as brand=2, not {text!r}")
        return cls(found[1], int(found[2]))

    @property
    def subject(self) -> object:
        return self.column.lower()

    def __str__(self) -> str:
        return f"{self.column}={self.most}"


class Boost(NamedTuple):
    """The scores of the items that meet `condition` are multiplied by `factor`."""

    condition: Condition
    factor: float

    @classmethod
    def parse(cls, text: object) -> "Boost":
        found = re.fullmatch(r"(.*[=<>].*):\s*([0-9]*[.,]?[0-9]+)\s*", str(text))
        if not (
            found and 1 / _LARGEST_FACTOR <= (factor := float(found[2].replace(",", "."))) <= _LARGEST_FACTOR
        ):
            raise AlsoLikedError(
                f"--boost takes COLUMN=VALUE:FACTOR with a factor from {1 / _LARGEST_FACTOR} to "
                f"{_LARGEST_FACTOR}, such as brand=Acme:1.5, not {text!r}"
            )
        return cls(Condition.parse(found[1], "--boost"), factor)

    @property
    def column(self) -> str:
        return self.condition.column

    @property
    def subject(self) -> object:
        return str(self.condition).lower()

    def __str__(self) -> str:
        return f"{self.condition}:{self.factor:.15g}"


@needs_polars_threads
def _numbers(cells: pl.Series) -> Array:
    return numbers_in(cells)


@lru_cache(256)
def _number_in(text: str) -> float:
    return float(_numbers(pl.Series([text]))[0])


def followed_by(
    earlier: Iterable[Condition | Cap | Boost], later: list[Condition | Cap | Boost]
) -> tuple[object, ...]:
    """`later`, after those of `earlier` that it does not replace. An empty list lifts them all."""
    subjects = {each.subject for each in later}
    return (*(each for each in earlier if later and each.subject not in subjects), *later)
