"""Rows together with the ids that their positions stand for: what is read, split, merged and stored."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from alsoliked.data.ids import Ids, encode, no_ids, normalise
from alsoliked.data.ordering import event_order
from alsoliked.data.rows import Rows
from alsoliked.data.slices import gather, occurs

ID_COLUMNS = {"user": "users", "item": "items", "kind": "kinds", "basket": "baskets"}
"""For each column of ids in a frame, the name of its ids in a table and of its positions in the rows."""
ID_ARRAYS = (*ID_COLUMNS.values(), "variants")
"""The arrays of `Rows` that hold positions among the table's ids of the same name."""


@dataclass(frozen=True, eq=False)
class EventTable:
    """A table of raw interactions: `Rows`, together with the ids that their positions stand for.

    Data has this form when it is read, split, merged, deduplicated and stored. It keeps every row as it came,
    including repeats, returns, cancelled rows and guests' baskets. `build_table` adds those up into the
    user-item matrix of an `Interactions`, which keeps the table as its `log`.

    Row `r` is about the user `users[rows.users[r]]` and the item `items[rows.items[r]]`, and likewise for
    `kinds`, `baskets` and `variants`. Selecting rows leaves the ids as they are, so some may be unused.
    """

    users: Ids
    items: Ids
    rows: Rows
    kinds: Ids = field(default_factory=no_ids)
    baskets: Ids = field(default_factory=no_ids)
    ordered: bool = False
    """Whether the rows are in the order in which they happened."""
    variants: Ids = field(default_factory=no_ids)

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, *, ordered: bool = False) -> "EventTable":
        """Build a table from the columns user and item, and any of value, time, kind and basket.

        Times are in seconds since 1970.

        A null value means seen, but not rated. A null id gets the position -1.
        """
        ids: dict[str, Any] = {}
        arrays: dict[str, Any] = {"values": np.ones(len(frame), np.float32)}
        for column, name in ID_COLUMNS.items():
            if column in frame.columns:
                ids[name], arrays[name] = encode(frame[column])
        if "value" in frame.columns:
            values = frame["value"]
            arrays["values"] = (values if values.dtype == pl.Float32 else values.cast(pl.Float64)).to_numpy()
        if "time" in frame.columns:
            arrays["times"] = frame["time"].cast(pl.Float64).to_numpy()
        return cls(rows=Rows(**arrays), ordered=ordered, **ids)

    def to_frame(self) -> pl.DataFrame:
        """The columns that `from_frame` takes."""
        arrays, frame = self.rows.arrays(), {}
        for column in ("user", "item", "value", "time", "kind", "basket"):
            name = f"{column}s"
            if name in arrays and column in ID_COLUMNS:
                positions = pl.Series(arrays[name]).replace(-1, None)
                frame[column] = normalise(getattr(self, name).values.gather(positions))
            elif name in arrays:
                frame[column] = pl.Series(arrays[name]).fill_nan(None)
        return pl.DataFrame(frame)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def indptr(self) -> NDArray[np.int64]:
        """Where each user's rows start, once the table is in order. Guests' rows come before the first."""
        return np.searchsorted(self.rows.users, np.arange(len(self.users) + 1, dtype=np.int32))

    def says_more_than(self, pairs: Rows) -> bool:
        """Whether these rows hold anything that their totals, `pairs`, lack, such as order or kinds."""
        rows = self.rows
        details = (rows.kinds, rows.baskets, rows.origins, rows.variants, rows.revenues)
        return self.ordered or len(pairs) < len(self) or any(array is not None for array in details)

    def where(self, which: NDArray[np.integer] | NDArray[np.bool_]) -> "EventTable":
        """Only the rows that `which` indexes, with the same ids."""
        return replace(self, rows=self.rows.take(which))

    def in_order(self) -> "EventTable":
        """Sorted by user, and each user's rows from the oldest, in the types that a model stores."""
        order, arrays = event_order(self.rows, self.ordered), self.rows.arrays()
        arrays["values"] = arrays["values"].astype(np.float32, copy=False)
        if "kinds" in arrays:
            arrays["kinds"] = arrays["kinds"].astype(np.int16 if len(self.kinds) < 1 << 15 else np.int32)
        return replace(self, rows=Rows(**{name: gather(array, order) for name, array in arrays.items()}))

    def renumbered(self, users: Ids, items: Ids) -> "EventTable":
        """Renumber the rows so that `users` and `items` come first, followed by the table's other ids."""
        return self.with_ids(users=users.extended(self.users), items=items.extended(self.items))

    def followed_by(self, more: "EventTable", *, same_input: bool = False) -> "EventTable":
        """As `Rows.followed_by`. The new ids of `more` come after this table's."""
        ids = {name: getattr(self, name).extended(getattr(more, name)) for name in ID_ARRAYS}
        rows = self.rows.followed_by(more.with_ids(**ids).rows, same_input=same_input)
        return EventTable(rows=rows, ordered=self.ordered or more.ordered, **ids)

    def without_unused_ids(self) -> "EventTable":
        """The same rows, with only the ids that they use."""
        ids = {}
        for name, positions in self.rows.arrays().items():
            if name in ID_ARRAYS:
                own = getattr(self, name)
                is_used = occurs(positions, len(own) + 1)[:-1]  # the extra element absorbs the -1s
                ids[name] = Ids(normalise(own.values.filter(is_used)))
        return self.with_ids(**ids)

    def with_ids(self, **ids: Any) -> "EventTable":
        """The same rows, renumbered for the `ids` that are given by name, such as `kinds`."""
        arrays = self.rows.arrays()
        for name, new in ids.items():
            if name in arrays and new is not (old := getattr(self, name)):
                arrays[name] = np.append(new.positions(old.values), np.int32(-1))[arrays[name]]
        return replace(self, rows=Rows(**arrays), **ids)
