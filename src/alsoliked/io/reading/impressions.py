"""Collecting the impressions of one reading, in bounded memory however many the sources hold."""

import polars as pl

from alsoliked.data.event_table import EventTable
from alsoliked.data.impressions import as_impressions, latest_of
from alsoliked.io.reading.gathering import Gathered

_ROWS_BETWEEN_TRIMS = 5_000_000


class GatheredImpressions:
    """The latest impressions read so far. `add` appends a batch, and `take` gives them as one table."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._trimmed: EventTable | None = None
        self._recent = Gathered(name)

    def add(self, frame: pl.DataFrame | None) -> None:
        """Add rows of user, item and time, with ids normalised and no cell missing."""
        self._recent.add(frame)
        if self._recent.n_rows >= _ROWS_BETWEEN_TRIMS:
            self._trim()

    def take(self) -> EventTable | None:
        """Return the impressions, as `Interactions.impressions` holds them, and let go of them."""
        self._trim()
        table, self._trimmed = self._trimmed, None
        return as_impressions([table])

    def _trim(self) -> None:
        if self._recent.n_rows:
            self._trimmed = latest_of(self._trimmed, self._recent.take(ordered=False))
            self._recent = Gathered(self._name)
