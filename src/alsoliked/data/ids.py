"""Users' own ids, and their positions inside the model.

An id is text. `196`, `"196"` and `196.0` all spell "196"; `"007"` and `"7"` differ. A column whose ids
all spell 64-bit integers is held, and given back, as integers.
"""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from numbers import Integral, Real

import numpy as np
import polars as pl
from numpy.typing import NDArray

from alsoliked.data.slices import gather, occurs
from alsoliked.errors import AlsoLikedError

Id = int | str

_INTEGER = r"^(0|-?[1-9][0-9]*)$"
_SHORT_INTEGER = re.compile(r"0|[1-9][0-9]{0,17}|-[1-9][0-9]{0,16}")
_FLOAT_EXPORT = r"^(0|-?[1-9][0-9]*)\.0+$"
_FULL_WIDTH = r"^[０-９]+$"  # digits typed with an input method
_NO_BREAK_SPACE = "\u00a0"


def spell(value: object) -> str:
    """Convert an id of any type to its canonical text, by which ids are compared."""
    if type(value) is int:  # the usual case, which the tests for abstract types below would slow down
        return str(value)
    if isinstance(value, str):
        text = value.strip()
        if not text.isascii():
            text = unicodedata.normalize("NFC", text).replace(_NO_BREAK_SPACE, " ")
            text = unicodedata.normalize("NFKC", text) if re.match(_FULL_WIDTH, text) else text
        return match[1] if "." in text and (match := re.match(_FLOAT_EXPORT, text)) else text
    if isinstance(value, bytes):  # a UUID in Parquet, or text from an old writer
        text = value.decode(errors="replace")
        return spell(text) if text.isprintable() and "\ufffd" not in text else value.hex()
    if isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer()):
        return str(int(value))  # type: ignore[call-overload]
    if isinstance(value, Decimal):
        return spell(f"{value:f}")
    return str(value)


def typed(text: str) -> Id:
    """The integer that `text` spells, if it fits in 64 bits, and otherwise `text` itself."""
    is_integer = len(text) <= 20 and re.fullmatch(_INTEGER, text)
    return int(text) if is_integer and -(2**63) <= int(text) < 2**64 else text


def normalise(column: pl.Series) -> pl.Series:
    """A column of ids as Int64 (UInt64 where needed) or else as text. Blank and NaN become null."""
    if column.dtype == pl.Int64:
        return column
    if column.dtype.is_nested():
        raise AlsoLikedError(f"column {column.name!r} holds lists or records, not ids; give one id per row")
    if column.dtype in (pl.Object, pl.Binary, pl.Duration):
        column = pl.Series(
            column.name, [None if v is None or v != v else spell(v) for v in column], pl.String
        )
    if column.dtype == pl.String and (whole := _plain_integers(column)) is not None:
        return whole
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.dtype.is_integer() or (column.dtype.is_float() and (column == column.floor()).all()):
        whole = column.cast(pl.Int64, strict=False)
        if whole.null_count() == column.null_count():
            return whole
    text = column.cast(pl.String).str.strip_chars()
    if text.str.contains(r"[^\x00-\x7f]").any():
        text = text.str.normalize("NFC").str.replace_all(_NO_BREAK_SPACE, " ", literal=True)
        if (is_typed := text.str.contains(_FULL_WIDTH).fill_null(False)).any():
            text = text.str.normalize("NFKC").zip_with(is_typed, text)
    if text.str.contains(".0", literal=True).any():
        text = text.str.replace(_FLOAT_EXPORT, "${1}")
    if (text == "").any():
        text = text.replace("", None)
    if text.str.contains(_INTEGER).all():
        for dtype in (pl.Int64, pl.UInt64):
            whole = text.cast(dtype, strict=False)
            if whole.null_count() == text.null_count():
                return whole
    return text


def _plain_integers(text: pl.Series) -> pl.Series | None:
    """Parse a column of plain integers quickly. Return None if any cell is spelt in another way."""
    if (first := text.drop_nulls().head(1)).str.ends_with(".0").any():  # as pandas saves ids with blanks
        first, text = (each.str.strip_suffix(".0") for each in (first, text))
    if first.cast(pl.Int64, strict=False).has_nulls():
        return None
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() != text.null_count():
        return None
    numbers = whole.drop_nulls().to_numpy()
    # Any other spelling of a number is longer than its digits, so comparing total lengths detects it.
    powers = range(1, len(str(numbers.max(initial=0))))
    digits = len(numbers) + sum(int(np.count_nonzero(numbers >= 10**power)) for power in powers)
    return whole if text.str.len_bytes().drop_nulls().to_numpy().sum(dtype=np.int64) == digits else None


def same_type(*columns: pl.Series) -> list[pl.Series]:
    """Normalised id columns in one dtype, so that they can be joined or stacked."""
    if len({column.dtype for column in columns}) == 1:
        return list(columns)
    return [column.cast(pl.String) for column in columns]


class Ids:
    """A two-way mapping between the ids in the user's data and the positions 0, 1, 2, ... in a model.

    Algorithms work only on positions. There is one `Ids` for the users and one for the items, and others for
    baskets and kinds of event. `ids[position]` gives an id, and `ids.position(id)` gives its position, or -1
    if it is unknown. A look-up accepts any spelling, so `196`, `"196"` and `196.0` find the same position. An
    instance never changes: `extended` and `with_others` return one in which the old ids keep their positions.

    Args:
        values: The ids in order of position. They must be distinct, and have been through `normalise`.
        gives_integers: Whether those that spell an integer are given back as one, even among text. So a
            model's ids keep their type when an event brings one such as "undefined".
    """

    def __init__(self, values: pl.Series, *, gives_integers: bool = False) -> None:
        self.values = values.rename("id")
        self._size = len(values)
        self.gives_integers = gives_integers or (self.are_integers and len(values) > 0)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, position: int) -> Id:
        return self.listed[position]

    @property
    def are_integers(self) -> bool:
        return self.values.dtype.is_integer()

    def position(self, key: object) -> int:
        """The position of the id `key`, in any spelling, or -1."""
        return self._position_of.get(spell(key), -1)

    def each_position(self, keys: Sequence[object]) -> list[int]:
        """`position` for each of a few Python values. For a column, `positions` is quicker."""
        found = list(map(self._position_of.get, map(str, keys), repeat(-1)))  # most need no respelling
        if -1 in found:
            return [self.position(key) if at < 0 else at for key, at in zip(keys, found, strict=True)]
        return found

    def positions(self, keys: pl.Series) -> NDArray[np.int32]:
        """The position of each of `keys`, or -1."""
        own, asked = same_type(self.values, normalise(keys))
        return _look_up(asked, own, np.arange(len(own), dtype=np.int32))

    def spellings(self) -> list[str]:
        """Every id as text."""
        return self.values.cast(pl.String).to_list()

    def take(self, positions: NDArray[np.integer]) -> pl.Series:
        """The ids at `positions`."""
        return self.values[positions]  # several times as quick as `gather`

    def extended(self, other: "Ids") -> "Ids":
        """These ids in their places, followed by those of `other` that are new."""
        if not len(other):
            return self
        both = normalise(pl.concat(same_type(self.values, other.values)).unique(maintain_order=True))
        return Ids(both, gives_integers=self.gives_integers)

    def with_others(self, others: "Ids") -> "Ids":
        """These ids in their places, followed in order of id by the new ones among `others`.

        Unlike `extended`, it needs none of Polars' threads.
        """
        if not len(others):
            return self
        if self.values.dtype == others.values.dtype == pl.Int64:
            own = self.values.to_numpy()
            added = np.sort(np.setdiff1d(others.values.to_numpy(), own, assume_unique=True))
            return Ids(pl.Series(np.append(own, added))) if len(added) else self
        if not (new := set(others.spellings()) - self._position_of.keys()):
            return self
        if self.are_integers and all(map(_SHORT_INTEGER.fullmatch, new)):
            numbers = sorted(map(int, new))
            if self.values.dtype == pl.Int64 or numbers[0] >= 0:
                return Ids(pl.Series([*self.listed, *numbers], dtype=self.values.dtype))
        spellings = pl.Series([*self._position_of, *sorted(new)], dtype=pl.String)
        return Ids(spellings, gives_integers=self.gives_integers)

    def followed_by(self, new: list[str]) -> "Ids":
        """These ids and then `new` ones, which are canonical text. It is quick enough for each new item."""
        if self.values.dtype == pl.Int64 and all(map(_SHORT_INTEGER.fullmatch, new)):
            values = pl.Series(np.append(self.values.to_numpy(), list(map(int, new))))
        else:
            values = self.values.cast(pl.String).clone().append(pl.Series(new, dtype=pl.String)).rechunk()
        ids = Ids(values, gives_integers=self.gives_integers)
        ids.listed = self.listed + [typed(text) if ids.gives_integers else text for text in new]
        ids._position_of = self._position_of | {text: len(self) + place for place, text in enumerate(new)}
        return ids

    @cached_property
    def listed(self) -> list[Id]:
        """Every id, in order. Do not change the list."""
        listed = self.values.to_list()
        return list(map(typed, listed)) if self.gives_integers and not self.are_integers else listed

    @cached_property
    def _position_of(self) -> dict[str, int]:
        return dict(zip(self.spellings(), range(len(self)), strict=True))


class Positions(Ids):
    """Ids that are their own positions. They stand in for real ones, and take no room in a pickle."""

    def __init__(self, size: int) -> None:
        super().__init__(pl.Series(np.arange(size)))

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Positions, (len(self),)


def no_ids() -> Ids:
    return Ids(pl.Series([], dtype=pl.Int64))


def encode(column: pl.Series, out: NDArray[np.int32] | None = None) -> tuple[Ids, NDArray[np.int32]]:
    """The sorted distinct ids of a raw column, and each row's position among them (-1 where blank).

    `out` is an array that may be overwritten with the positions.
    """
    if column.dtype == pl.Object:
        column = normalise(column)
    if column.dtype.is_integer() and column.dtype != pl.Int128 and len(column) and not column.has_nulls():
        numbers = column.to_numpy()
        # Small integers, the usual case, index a table directly: several times faster than hashing.
        if numbers.min() >= 0 and (highest := int(numbers.max())) < 4 * len(numbers) + 1024:
            present = occurs(numbers, highest + 1)
            position = np.cumsum(present, dtype=np.int32) - 1
            return Ids(pl.Series(np.flatnonzero(present), dtype=pl.Int64)), gather(position, numbers, out)
    spellings = column.drop_nulls().unique()
    meanings = normalise(spellings)
    ids = Ids(meanings.drop_nulls().unique().sort())
    return ids, _look_up(column, spellings, ids.positions(meanings))


def _look_up(asked: pl.Series, keys: pl.Series, found: NDArray[np.int32]) -> NDArray[np.int32]:
    table = pl.DataFrame({"key": keys, "found": found})
    joined = asked.to_frame("key").join(table, on="key", how="left", maintain_order="left")
    return joined["found"].fill_null(-1).to_numpy(writable=True)
