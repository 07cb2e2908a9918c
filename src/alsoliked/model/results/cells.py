"""The columns of a table that take their values or their type from a model: ids, titles and reasons."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
import polars as pl

from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.data.ids import Id, Ids, normalise, spell, typed
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.results.records import REASONS, Reason
from alsoliked.model.results.table import Table
from alsoliked.model.results.wording import reasons_in_words


class Titles(NamedTuple):
    """The titles of a model's items, for a `Lookup`."""

    names: ItemNames

    @property
    def values(self) -> pl.Series:
        return self.names.table["title"]

    @property
    def listed(self) -> list[str | None]:
        return self.names.titles


class AskedUser:
    """The user that a question named, in each of `size` rows. They may be unknown, or None for a visitor."""

    def __init__(self, users: Ids, user: object, size: int) -> None:
        self._users, self._user, self._size = users, user, size

    def __iter__(self) -> Iterator[Id | None]:
        return repeat(None if self._user is None else echoed_id(self._users, self._user), self._size)

    def in_polars(self) -> pl.Series:
        if self._user is None:
            return self._users.values.clear(self._size)
        asked = pl.Series([spell(self._user)])
        return echoed_column(asked, self._users.positions(asked), self._users).new_from_index(0, self._size)


class ReasonCells:
    """The reasons of each row. In a frame they are a list of structs, so their ids need one type."""

    def __init__(self, reasons: Sequence[tuple[Reason, ...]], users: Ids, names: ItemNames) -> None:
        self._reasons, self._users, self._names = reasons, users, names

    def __iter__(self) -> Iterator[tuple[Reason, ...]]:
        return iter(self._reasons)

    def in_polars(self) -> pl.Series:
        every = [reason for own in self._reasons for reason in own]
        fields = {name: [getattr(reason, name) for reason in every] for name in Reason._fields}
        ids = pl.Series("id", fields.pop("id"), self._id_type(every), strict=False)
        frame = Table(REASONS, len(every), {**fields}).frame().with_columns(ids)
        rows = pl.Series("row", [row for row, own in enumerate(self._reasons) for _ in own], pl.Int64)
        grouped = frame.with_columns(rows).group_by("row", maintain_order=True)
        return grouped.agg(reasons=pl.struct(*frame.columns))["reasons"]  # every row has a reason

    def _id_type(self, reasons: list[Reason]) -> pl.DataType:
        """The type of the items' ids or of the users', or text if the reasons name both and those differ."""
        items = {reason.id for reason in reasons if reason.kind == "item"}
        item_type = self._names.ids_for(np.array(self._names.ids.each_position(list(items)))).values.dtype
        user_type = self._users.values.dtype
        if not any(reason.kind == "user" for reason in reasons):
            return item_type
        return pl.String() if items and item_type != user_type else user_type


class ReasonsInWords:
    """A few words for the reasons of each row. Python's records lack them, so they are made on demand."""

    def __init__(self, reasons: Sequence[tuple[Reason, ...]], *, has_ratings: bool) -> None:
        self._reasons, self._has_ratings = reasons, has_ratings

    def __iter__(self) -> Iterator[str]:
        return (reasons_in_words(own, self._has_ratings) for own in self._reasons)

    def in_polars(self) -> pl.Series:
        return pl.Series(list(self), dtype=pl.String)


def echoed_id(ids: Ids, asked: object) -> Id:
    """An id from a question, known or not, in the type that the model gives ids of its kind."""
    text = spell(asked)
    return typed(text) if ids.are_integers or ids.gives_integers else text


def echoed_column(asked: pl.Series, positions: Array, ids: Ids) -> pl.Series:
    """A column of ids from a question, spelt as the model spells those that it knows.

    `positions` are theirs among `ids`, with -1 for an unknown one.
    """
    known = ids.values.gather(pl.Series(positions).replace(-1, None))
    if not known.has_nulls():
        return known.rename(asked.name)
    both = known.cast(pl.String).fill_null(asked.cast(pl.String)).rename(asked.name)
    return normalise(both) if ids.are_integers else both


def echoed_list(name: str, asked: list[object], positions: Array, ids: Ids) -> pl.Series:
    """As `echoed_column`, for ids in a Python list. It is safe in a fork, which lacks Polars' threads."""
    listed = [ids[at] if at >= 0 else echoed_id(ids, key) for key, at in zip(asked, positions, strict=True)]
    if ids.are_integers and all(isinstance(key, int) for key in listed):
        column = pl.Series(name, listed, ids.values.dtype, strict=False)
        if not column.has_nulls():  # else an unknown id is too large for the model's type
            return column
    return pl.Series(name, list(map(str, listed)), pl.String)
