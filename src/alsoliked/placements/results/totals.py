"""A placement's lists, clicks, and attributed orders and revenue: in all, by day and by position."""

from datetime import UTC, datetime
from operator import itemgetter
from typing import Any, NamedTuple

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
        return _as_totals(self._by_day().sum().row(0, named=True))

    def positions(self) -> list[Position]:
        return _as_positions(self._by_day_and_position().group_by("position").sum().to_dicts())

    def days(self) -> list[Day]:
        positions = self._by_day_and_position().rows_by_key("day", named=True)
        return [
            Day(
                day=datetime.fromtimestamp(row["day"] * DAY, UTC).date().isoformat(),
                **_as_totals(row),
                positions=_as_positions(positions.get(row["day"], [])),
            )
            for row in self._by_day().sort("day").to_dicts()
        ]

    def _by_day(self) -> pl.DataFrame:
        of_erased = self.clicks.filter(pl.col("person").is_null())  # whose purchases are gone
        earnings = (rows.select("day", "orders", "revenue") for rows in (self.lines, of_erased))
        return _summed(
            ["day"], self.counts.select("day", "lists"), self.clicks.select("day", clicks=1), *earnings
        )

    def _by_day_and_position(self) -> pl.DataFrame:
        ranks = pl.int_ranges("first_rank", pl.col("first_rank") + pl.col("length"))
        shown = self.counts.filter(pl.col("length") > 0).select("day", position=ranks, shown="lists")
        return _summed(
            ["day", "position"], shown.explode("position"), self.clicks.select("day", "position", clicks=1)
        )


def _summed(keys: list[str], *parts: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(parts, how="diagonal").group_by(keys).sum()


def _as_totals(row: dict[str, Any]) -> Totals:
    return Totals(
        lists=row["lists"], clicks=row["clicks"], orders=row["orders"], revenue=round(row["revenue"], 2)
    )


def _as_positions(rows: list[dict[str, Any]]) -> list[Position]:
    return [
        Position(
            position=row["position"],
            shown=row["shown"],
            clicks=row["clicks"],
            click_rate=row["clicks"] / row["shown"],
        )
        for row in sorted(rows, key=itemgetter("position"))
        if row["shown"]
    ]
