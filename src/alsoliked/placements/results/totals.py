"""A placement's lists, clicks, and attributed orders and revenue: in all, by day and by position."""

from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from alsoliked.events.served import DAY
from alsoliked.placements.results.records import Day, Position, Totals


class Traffic(NamedTuple):
    """The rows of one placement. Each has the `day`, `experiment` and `arm` of its list."""

    counts: pl.DataFrame
    """As `ServedLog.counts`."""
    clicks: pl.DataFrame
    """As `named_clicks`."""
    lines: pl.DataFrame
    """As `attributed`."""

    def where(self, **values: object) -> "Traffic":
        return Traffic(*(rows.filter(**values) for rows in self))

    def totals(self) -> Totals:
        of_erased = self.clicks.filter(pl.col("person").is_null())
        return Totals(
            lists=int(self.counts["lists"].sum()),
            clicks=len(self.clicks),
            orders=int(self.lines["orders"].sum() + of_erased["orders"].sum()),
            revenue=round(float(self.lines["revenue"].sum() + of_erased["revenue"].sum()), 2),
        )

    def positions(self) -> list[Position]:
        ranks = pl.int_ranges("first_rank", pl.col("first_rank") + pl.col("length"))
        lists = self.counts.filter(pl.col("length") > 0).select("lists", position=ranks).explode("position")
        clicks = dict(self.clicks["position"].value_counts().rows())
        return [
            Position(position=at, shown=shown, clicks=clicks.get(at, 0), click_rate=clicks.get(at, 0) / shown)
            for at, shown in sorted(lists.group_by("position").sum().rows())
        ]

    def days(self) -> list[Day]:
        parts = [rows.partition_by("day", as_dict=True) for rows in self]
        days = []
        for day in sorted(parts[0]):
            own = Traffic(*(part.get(day, rows.clear()) for part, rows in zip(parts, self, strict=True)))
            date = datetime.fromtimestamp(day[0] * DAY, UTC).date().isoformat()
            days.append(Day(day=date, **own.totals(), positions=own.positions()))
        return days
