"""Collecting converted batches in as little memory as their rows need."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from alsoliked.data.ids import Ids, encode
from alsoliked.data.rows import Rows, ScratchRows
from alsoliked.data.slices import gather
from alsoliked.io.limits import BYTES_PER_ROW
from alsoliked.machine import require_memory


class _Growing:
    """An array that is filled batch by batch. Room that is never written to costs no memory."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._room: NDArray[Any] = np.empty(0, dtype)
        self._size = 0

    @property
    def values(self) -> NDArray[Any]:
        return self._room[: self._size]

    def extend(self, values: NDArray[Any], expected: int, dtype: DTypeLike | None = None) -> None:
        end = self._size + len(values)
        dtype = np.promote_types(self._room.dtype, dtype or self._room.dtype)
        if end > len(self._room) or dtype != self._room.dtype:
            room = np.empty(max(end, expected, self._size * 3 // 2), dtype)
            room[: self._size] = self.values
            self._room = room
        self._room[self._size : end] = values
        self._size = end


class _IdColumn:
    """Integer ids as themselves and, from the first that is not one, all ids as codes for their text."""

    def __init__(self) -> None:
        self._numbers = _Growing(np.int32)
        self._kept: pl.Series | None = None  # Polars forgets the codes once no series uses them
        self._categories = pl.Categories.random()

    def extend(self, ids: pl.Series, expected: int) -> None:
        if self._kept is None and ids.dtype == pl.Int64:
            numbers = ids.to_numpy()
            is_small = numbers.min() >= -(2**31) and numbers.max() < 2**31
            self._numbers.extend(numbers, expected, np.int32 if is_small else np.int64)
            return
        if self._kept is None:
            earlier, positions = encode(pl.Series(self._numbers.values))
            self._numbers = _Growing(np.int32)
            self._numbers.extend(self._coded(earlier.values)[positions], expected)
        self._numbers.extend(self._coded(ids), expected)

    def _coded(self, ids: pl.Series) -> NDArray[np.uint32]:
        self._kept = ids.cast(pl.String).cast(pl.Categorical(self._categories))
        return self._kept.to_physical().to_numpy()

    def encoded(self) -> tuple[Ids, NDArray[np.int32]]:
        numbers, self._numbers = self._numbers.values, _Growing(np.int32)
        if self._kept is None:
            return encode(pl.Series(numbers), out=numbers if numbers.dtype == np.int32 else None)
        ids, positions = encode(self._categories.to_series())
        return ids, gather(positions, numbers, out=numbers)


class Gathered:
    """The rows read so far."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._users, self._items = _IdColumn(), _IdColumn()
        self._values, self._times = _Growing(np.float32), _Growing(np.float64)
        self.n_rows = 0

    @property
    def values(self) -> NDArray[np.float32]:
        return self._values.values

    def add(self, frame: pl.DataFrame, done: float) -> None:
        """Add converted rows. `done`, the share of the input read, says how many more to expect."""
        if frame.is_empty():
            return
        before, self.n_rows = self.n_rows, self.n_rows + len(frame)
        # A few rows say little about the size of the rest.
        expected = int(self.n_rows / done) if self.n_rows > 100_000 else self.n_rows
        require_memory(
            expected * BYTES_PER_ROW,
            f"reading the {expected:,} or so rows of {self._name}",
            "read part of it, or use a larger machine or `alsoliked spark`",
        )
        expected += expected // 4
        self._users.extend(frame["user"], expected)
        self._items.extend(frame["item"], expected)
        self._values.extend(
            frame["value"].to_numpy() if "value" in frame.columns else np.ones(len(frame)), expected
        )
        if "time" in frame.columns and frame["time"].count():
            self._pad_times(before, expected)
            self._times.extend(frame["time"].to_numpy(), expected)

    def _pad_times(self, length: int, expected: int) -> None:
        self._times.extend(np.broadcast_to(np.nan, length - len(self._times.values)), expected)

    def take(self) -> tuple[Ids, Ids, Rows]:
        """Hand the rows over, keeping nothing, so that each array can be freed as soon as it is sorted."""
        times = None
        if len(self._times.values):
            self._pad_times(self.n_rows, self.n_rows)
            times = self._times.values
        (users, user_codes), (items, item_codes) = self._users.encoded(), self._items.encoded()
        rows = ScratchRows(user_codes, item_codes, self.values, times)
        self._values, self._times = _Growing(np.float32), _Growing(np.float64)
        return users, items, rows
