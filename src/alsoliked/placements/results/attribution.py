"""Attribution: a purchase belongs to the list in which its item was last clicked, within a week."""

from collections.abc import Sequence

import polars as pl

from alsoliked.events.log import EventLog
from alsoliked.events.served import DAY
from alsoliked.model.recommender import Recommender
from alsoliked.placements.results.naming import Naming
from alsoliked.placements.results.sales import sales

WINDOW_DAYS = 7


def named_clicks(log: EventLog, naming: Naming, users: Sequence[str] | None = None) -> pl.DataFrame:
    """`ServedLog.clicks`, each with its `person` and `product`."""
    clicks = log.served.clicks(users)
    return clicks.with_columns(
        person=naming.people(clicks["user_id"]), product=naming.products(clicks["item"])
    )


def attributed(clicks: pl.DataFrame, lines: pl.DataFrame) -> pl.DataFrame:
    """Those `lines` of `Sales` that followed one of the `named_clicks`, each with the columns of that click.

    `orders` is 1 on one line of each order for each placement, so that its sum counts the orders.
    """
    clicks = clicks.drop_nulls("person").drop("orders", "revenue").rename({"time": "clicked"})
    return (
        lines.join_asof(
            clicks.sort("clicked", "list_id"),
            left_on="latest",
            right_on="clicked",
            by=["person", "product"],
            check_sortedness=False,
        )
        .filter(pl.col("time") <= pl.col("clicked") + WINDOW_DAYS * DAY)
        .with_columns(orders=pl.struct("placement", "order").is_first_distinct().cast(pl.Int64))
    )


def keep_earnings_of(ids: Sequence[str], log: EventLog, model: Recommender) -> None:
    """Call this before erasing `ids`, so that the placements' totals keep what followed their clicks."""
    if log.served.clicks(ids).is_empty():
        return
    naming = Naming.of(log, model)
    sold = sales(log, naming, pl.Series(ids, dtype=pl.String))
    lines = attributed(named_clicks(log, naming, ids), sold.kept)
    earnings = lines.group_by("list_id", "item").agg(pl.col("orders", "revenue").sum())
    log.served.keep_earnings(earnings.select("orders", "revenue", "list_id", "item").rows())
