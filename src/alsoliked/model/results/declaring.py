"""Declaring a kind of result: which columns it has, in which order, and of which types."""

from collections.abc import Mapping
from enum import Enum, auto
from functools import reduce
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

from alsoliked.data.ids import Id

Record = TypeVar("Record", bound=NamedTuple)

_USUAL_COLUMNS = {"user": Id, "item": Id, "rank": int}


class Shown(Enum):
    """When a JSON row has a column's key. A field that is not annotated with one is shown `ALWAYS`."""

    ALWAYS = auto()
    IF_AVAILABLE = auto()
    """In every row or in none, as with titles, which need a catalogue. An empty cell is null."""
    IF_FILLED = auto()
    """Only in the rows whose cell is not empty."""


class Column(NamedTuple):
    """One column of a result."""

    type: Any
    """The Python type of a cell that is not empty."""
    may_be_empty: bool
    shown: Shown
    holds_records: bool
    """Whether a cell is a tuple of records, as the reasons of an entry are."""

    @classmethod
    def of(cls, hint: Any) -> "Column":
        """The column that a type hint declares, such as `Annotated[float | None, Shown.IF_FILLED]`."""
        hint, shown = get_args(hint) if get_origin(hint) is Annotated else (hint, Shown.ALWAYS)
        if not (isinstance(hint, UnionType) and NoneType in get_args(hint)):
            return cls(hint, False, shown, get_origin(hint) is tuple)
        return cls(reduce(or_, (each for each in get_args(hint) if each is not NoneType)), True, shown, False)


class Result(Generic[Record]):
    """A kind of result. Its columns are the fields of a record, with those that only a table needs.

    Args:
        name: What the OpenAPI schema calls a row.
        record: The named tuple that Python gives for a row.
        first: The names of the columns that come first, in order. The record's other fields follow. The
            `rank`, and the `user` or `item` that was asked about, need not be fields of the record.
        hints: The type hints of any other columns that the record lacks, or that differ from its own.
        without: The names of fields that this result never fills.
        note: What the OpenAPI schema says about a row.
    """

    def __init__(
        self,
        name: str,
        record: type[Record],
        first: str = "",
        *,
        hints: Mapping[str, Any] | None = None,
        without: str = "",
        note: str | None = None,
    ) -> None:
        self.name, self.record, self.note = name, record, note
        declared = {**_USUAL_COLUMNS, **get_type_hints(record, include_extras=True), **(hints or {})}
        names = [name for name in (*first.split(), *record._fields) if name not in without.split()]
        self.columns = {name: Column.of(declared[name]) for name in names}
