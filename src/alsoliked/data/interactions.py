"""Who did what with which item: the one form in which every algorithm gets its data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from alsoliked.data.catalogue import Catalogue
from alsoliked.data.clock import Clock
from alsoliked.data.ids import Ids
from alsoliked.data.ledger import EventLedger
from alsoliked.data.read_report import ReadReport
from alsoliked.data.scale import Scale

Feedback = Literal["ratings", "implicit"]


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """Distinct (user, item) pairs as a CSR table, a row per user, sorted within each row. Never modified.

    Users are numbered by id, and items by falling number of users and then by id, so the numbering does
    not depend on the order of the input. `building.merge` keeps the numbers and appends newcomers.
    """

    users: Ids
    items: Ids
    indptr: NDArray[np.int64]
    indices: NDArray[np.uint32]
    values: NDArray[np.float32]
    """A rating (NaN: seen, but not rated), or a positive sum of implicit values."""
    feedback: Feedback
    scale: Scale | None = None
    """Set for ratings, and only for them."""
    times: NDArray[np.float64] | None = None
    """Each pair's latest time, in seconds since 1970 UTC (NaN: unknown)."""
    repeats: NDArray[np.float32] | None = None
    """How many implicit rows each pair stands for; None where that is always 1."""
    log: pl.DataFrame | None = None
    """The implicit rows before they were added up; None where the pairs say it all."""
    catalogue: Catalogue | None = None
    report: ReadReport = field(default_factory=ReadReport)
    ledger: EventLedger = field(default_factory=EventLedger)
    """The posted events that are in here, and the users who have been erased."""
    complete: bool = True
    """False in a model exported from a cluster, which was fitted on rows that it does not hold."""
    fitted_counts: NDArray[np.int64] | None = None
    """Where the rows are not complete, each item's number of users among all of them."""
    now: float | None = None
    """Where `latest` is not to be taken from `times`."""
    event_weights: Mapping[str, float] | None = None
    """What each kind of event was read as counting."""

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def n_users(self) -> int:
        return len(self.users)

    @property
    def n_items(self) -> int:
        return len(self.items)

    @cached_property
    def item_counts(self) -> NDArray[np.int64]:
        """Each item's number of users."""
        return count(self.indices, self.n_items)

    @cached_property
    def latest(self) -> float | None:
        """The time of the newest interaction that is not a stray: "now", wherever age matters."""
        return Clock.of(self.times).now if self.now is None else self.now

    @cached_property
    def is_timed(self) -> bool:
        """Whether most pairs have a time. A few timed events added to an untimed file tell nothing of age."""
        return self.times is not None and 2 * int(np.count_nonzero(np.isnan(self.times))) < len(self)

    def pair_users(self) -> NDArray[np.int32]:
        """Each pair's user, as `indices` gives its item."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), np.diff(self.indptr))

    def to_frame(self) -> pl.DataFrame:
        """The pairs, with users' own ids: user, item, value (null: not rated) and, if known, time."""
        columns = {
            "user": self.users.take(self.pair_users()),
            "item": self.items.take(self.indices),
            "value": pl.Series(self.values).fill_nan(None),
        }
        if self.times is not None:
            columns["time"] = pl.Series(self.times).fill_nan(None)
        return pl.DataFrame(columns)

    def events(self) -> pl.DataFrame:
        """As `to_frame`, but with implicit rows not yet added up: what to split, or to add new rows to."""
        return self.to_frame() if self.log is None else self.log

    def __repr__(self) -> str:
        kind = f"ratings from {self.scale}" if self.scale else "implicit interactions"
        return f"<Interactions: {len(self):,} {kind}, {self.n_users:,} users, {self.n_items:,} items>"


def count(positions: NDArray[np.integer], size: int, weights: NDArray[Any] | None = None) -> NDArray[Any]:
    """`np.bincount` in slices, since it widens its whole input to 64 bits first."""
    totals = np.zeros(size, np.int64 if weights is None else np.float64)
    step = max(1 << 18, 4 * size)
    for start in range(0, len(positions), step):
        part = slice(start, start + step)
        totals += np.bincount(positions[part], None if weights is None else weights[part], size)
    return totals
