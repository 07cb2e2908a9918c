"""The lines of orders, whether they were posted or exported: each once, and less what was returned."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from alsoliked.data.deduplication.posts import without_exported_posts
from alsoliked.data.effects import effect_of
from alsoliked.data.event_kinds import EventKinds
from alsoliked.data.event_table import EventTable
from alsoliked.data.ids import encode
from alsoliked.data.interactions import Interactions
from alsoliked.data.rows import DISLIKE, FROM_FILE, INTEREST, POSTED
from alsoliked.events.log import EVENT_TABLE, EventLog
from alsoliked.events.served import DAY
from alsoliked.placements.results.naming import Naming
from alsoliked.placements.results.returns import less_returns

_SIDE_BY_SIDE = 1e-4  # seconds; the events of a batch that have no time are stamped a microsecond apart


class Sales(NamedTuple):
    """The lines of orders, sorted by `latest`. A sale is an event of the goal.

    Each has the `user` under whose id it came, their `person` and `Naming.known_since`, the `product`, a
    number for its `order`, its `revenue` (null: unknown), whether it `is_posted`, and its `time`. If that was
    given only to the day, minute or second, the sale may have been as late as `latest`.
    """

    bought: pl.DataFrame
    """The lines as they were bought."""
    kept: pl.DataFrame
    """What is left of them after returns."""


def sales(log: EventLog, naming: Naming, ids: pl.Series) -> Sales:
    """The sales to the users with these `ids`. One with no time is left out, as it cannot be placed."""
    data = naming.model.data if naming.model else None
    kinds = data.event_kinds if data else EventKinds()
    lines = _posted(log, kinds, ids, are_ratings=bool(data and data.scale))
    if data and not data.scale:
        lines = pl.concat([_exported(data, ids), lines], how="diagonal")
    lines = lines.with_columns(person=naming.people(lines["user"]), product=naming.products(lines["item"]))
    lines = _with_latest(_each_once(lines, kinds).drop_nulls("time"))
    lines = lines.with_columns(known_since=naming.known_since(lines["user"]))
    bought = _with_orders(lines.filter(pl.col("value") > 0))
    both = bought, less_returns(bought, lines.filter(pl.col("value") < 0))
    columns = "user", "person", "known_since", "product", "order", "revenue", "is_posted", "time", "latest"
    return Sales(*(each.select(columns) for each in both))


def _is_sale_or_return(kinds: EventKinds, kind: str) -> bool:
    return not (effect_of(kind, kinds) & (INTEREST | DISLIKE) or kinds.is_ignored(kind))


def _posted(log: EventLog, kinds: EventKinds, ids: pl.Series, *, are_ratings: bool) -> pl.DataFrame:
    """The posted lines. Their `value` is the quantity, which is negative for a return."""
    few = ids.to_list() if len(ids) < 1000 else None  # many are quicker read in one pass
    events = log.table(lambda kind: _is_sale_or_return(kinds, kind), few)
    undoing = [kind for kind in events["kind"].unique() if kinds.is_negative(kind)]
    quantity = pl.lit(1.0) if are_ratings else pl.col("value").fill_null(1)
    value = pl.when(pl.col("kind").is_in(undoing)).then(-quantity.abs()).otherwise(quantity)
    revenue = pl.col("revenue")  # as in an export, a return's may have either sign, but no purchase's
    return events.filter(pl.col("user").is_in(ids.implode())).with_columns(
        value=value,
        revenue=pl.when((value < 0) | (revenue >= 0)).then(revenue.abs()),
        has_quantity=pl.col("value").is_not_null(),
        is_posted=True,
    )


def _exported(data: Interactions, ids: pl.Series) -> pl.DataFrame:
    """The lines that the model has from files, in the form of `_posted`."""
    table = data.event_table()
    is_asked = np.zeros(len(table.users) + 1, np.bool_)
    is_asked[table.users.positions(ids)] = True
    is_asked[-1] = False  # which stands for the unknown ids, and for guests
    rows = table.rows.take(is_asked[table.rows.users] & table.rows.from_file()).without_visits()
    if rows.effects is not None:
        rows = rows.take((rows.effects & (INTEREST | DISLIKE)) == 0)
    given = replace(table, rows=rows).to_frame()
    if rows.variants is not None:
        variants = table.variants.values.gather(pl.Series(rows.variants).replace(-1, None))
        given = given.with_columns(item=pl.coalesce(variants.cast(pl.String), pl.col("item").cast(pl.String)))
    if rows.revenues is not None:
        given = given.with_columns(revenue=pl.Series(rows.revenues).fill_nan(None))
    lines = pl.DataFrame(
        {
            name: given.get_column(name, default=pl.repeat(None, len(given), eager=True))
            for name in EVENT_TABLE
        }
    ).cast(EVENT_TABLE)
    weights = {kind: abs(data.event_kinds.weight(kind) or 1.0) for kind in data.kind_names}
    weight = pl.col("kind").replace_strict(weights, default=1.0, return_dtype=pl.Float64)
    return lines.with_columns(pl.col("value") / weight, has_quantity=True, is_posted=False)


def _each_once(lines: pl.DataFrame, kinds: EventKinds) -> pl.DataFrame:
    """Drop the posts that an export has too. Its line takes from them what it lacks."""
    posts = lines.filter("is_posted")
    others, lines = (
        lines.join(posts, ["person", "product"], how, maintain_order="left") for how in ("anti", "semi")
    )
    if lines["is_posted"].all():
        return pl.concat([others, lines])
    table = EventTable.from_frame(
        lines.select("value", "time", "kind", "basket", user="person", item="product")
    )
    origins = np.where(lines["is_posted"].to_numpy(), POSTED, FROM_FILE).astype(np.uint8)
    _, variants = encode(lines["item"].set(lines["item"] == lines["product"], None))
    places = np.arange(len(lines), dtype=np.int32)
    rows = replace(table.rows, origins=origins, variants=variants, sequence=places)
    kept = without_exported_posts(rows, kinds.meanings(table.kinds.spellings()))
    assert kept.sequence is not None and kept.origins is not None
    routes = np.zeros(len(lines), np.uint8)
    routes[kept.sequence] = kept.origins
    is_matched = (routes == 0) | (routes == FROM_FILE | POSTED)
    return pl.concat([others, lines.filter(~is_matched), _filled_from_posts(lines.filter(is_matched))])


def _filled_from_posts(matched: pl.DataFrame) -> pl.DataFrame:
    """The exported lines among `matched`, with their posts' time, and any order id or revenue that they lack.

    The lines and posts of a product belong together if they name one order. The rest pair off in turn.
    """
    has_both = pl.col("is_posted").n_unique().over("person", "product", "basket") == 2
    alike = ["person", "product", "is_return", "shared_order"]
    turn = pl.when(pl.col("shared_order").is_null()).then(pl.int_range(pl.len()).over(*alike, "is_posted"))
    paired = (
        matched.sort("time", "item")
        .with_columns(is_return=pl.col("value") < 0, shared_order=pl.when(has_both).then("basket"))
        .with_columns(turn=turn)
    )
    keys, revenue = [*alike, "turn"], pl.col("revenue")
    posts = (
        paired.filter("is_posted")
        .group_by(keys)
        .agg(
            pl.col("user", "time", "basket").first(),
            pl.col("value").sum(),
            pl.when(revenue.count() > 0).then(revenue.sum()),
        )
    )
    lines = paired.filter(is_posted=False).join(posts, keys, how="left", suffix="_posted", nulls_equal=True)
    share = (pl.col("value") / pl.col("value").sum().over(keys)).fill_nan(None)
    posted_value = pl.col("value_posted") * share  # an export without quantities counts each line as 1
    return lines.with_columns(
        user=pl.coalesce("user_posted", "user"),
        time=pl.coalesce("time_posted", "time"),
        basket=pl.coalesce("basket", "basket_posted"),
        revenue=pl.coalesce(revenue, pl.col("revenue_posted") * share),
        value=pl.when(revenue.is_null(), posted_value > 1, value=1).then(posted_value).otherwise("value"),
        is_posted=True,
    ).select(matched.columns)


def _with_latest(lines: pl.DataFrame) -> pl.DataFrame:
    """Add the end of the day, minute or second that a round time stands for."""
    time, is_exported = pl.col("time"), ~pl.col("is_posted")
    span = (
        pl.when(is_exported & (time % DAY == 0))
        .then(DAY)
        .when(is_exported & (time % 60 == 0))
        .then(60)
        .when(time % 1 == 0)
        .then(1)
    )
    return lines.with_columns(latest=pl.coalesce(time + span - 1e-3, time))


def _with_orders(lines: pl.DataFrame) -> pl.DataFrame:
    """Number the orders. Lines without a basket are one order if they have the same time."""
    lines = lines.sort("person", "basket", "time")
    is_later = pl.col("basket").is_null() & (pl.col("time").diff().fill_null(0) > _SIDE_BY_SIDE)
    is_other = pl.struct("person", "basket").is_first_distinct()
    return lines.with_columns(order=(is_later | is_other).cum_sum()).sort("latest", maintain_order=True)
