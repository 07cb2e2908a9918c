"""The lines of orders, whether they were posted or exported: each once, and less what was returned."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from alsoliked.data.deduplication.posts import without_exported_posts
from alsoliked.data.effects import effect_of
from alsoliked.data.event_kinds import EventKinds
from alsoliked.data.event_table import EventTable
from alsoliked.data.interactions import Interactions
from alsoliked.data.rows import DISLIKE, FROM_FILE, INTEREST, POSTED
from alsoliked.events.log import EVENT_TABLE, EventLog
from alsoliked.events.served import DAY
from alsoliked.placements.results.naming import Naming

_SIDE_BY_SIDE = 1e-4  # seconds; the events of a batch that have no time are stamped a microsecond apart


def sales(log: EventLog, naming: Naming, ids: pl.Series) -> pl.DataFrame:
    """What the users with these `ids` have bought and kept, in order of time. A sale is an event of the goal.

    Returns:
        A row for each line, with the `user` under whose id it came, their `person`, the `product`, a number
        for its `order`, its `revenue` (null: unknown), and its `time`. If that was given only to the day,
        minute or second, the sale may have been as late as `latest`. A sale with no time is older than all.
    """
    data = naming.model.data if naming.model else None
    kinds = data.event_kinds if data else EventKinds()
    lines = _posted(log, kinds, ids, are_ratings=bool(data and data.scale))
    if data and not data.scale:
        lines = pl.concat([_exported(data, ids), lines], how="diagonal")
    lines = lines.with_columns(person=naming.people(lines["user"]), product=naming.products(lines["item"]))
    lines = _with_latest(_each_once(lines, kinds)).sort("time", maintain_order=True)
    return _with_orders(_less_returns(lines)).select("user", "person", "product", "order", "revenue", "time", "latest")


def _is_sale_or_return(kinds: EventKinds, kind: str) -> bool:
    return not (effect_of(kind, kinds) & (INTEREST | DISLIKE) or kinds.is_ignored(kind))


def _posted(log: EventLog, kinds: EventKinds, ids: pl.Series, *, are_ratings: bool) -> pl.DataFrame:
    """The posted lines. Their `value` is the quantity, which is negative for a return."""
    few = ids.to_list() if len(ids) < 1000 else None  # many are quicker read in one pass
    events = log.table(lambda kind: _is_sale_or_return(kinds, kind), few)
    undoing = [kind for kind in events["kind"].unique() if kinds.is_negative(kind)]
    quantity = pl.lit(1.0) if are_ratings else pl.col("value").fill_null(1)
    return events.filter(pl.col("user").is_in(ids.implode())).with_columns(
        value=pl.when(pl.col("kind").is_in(undoing)).then(-quantity.abs()).otherwise(quantity),
        revenue=pl.col("revenue").abs(),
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
    if rows.revenues is not None:
        given = given.with_columns(revenue=pl.Series(rows.revenues).fill_nan(None))
    lines = pl.DataFrame(
        {name: given.get_column(name, default=pl.repeat(None, len(given), eager=True)) for name in EVENT_TABLE}
    ).cast(EVENT_TABLE)
    weights = {kind: abs(data.event_kinds.weight(kind) or 1.0) for kind in data.kind_names}
    weight = pl.col("kind").replace_strict(weights, default=1.0, return_dtype=pl.Float64)
    return lines.with_columns(pl.col("value") / weight, is_posted=False)


def _each_once(lines: pl.DataFrame, kinds: EventKinds) -> pl.DataFrame:
    """Drop the posts that an export has too. Its line takes the post's time, and any revenue that it lacks."""
    if lines["is_posted"].n_unique() < 2:
        return lines
    table = EventTable.from_frame(lines.select("value", "time", "kind", "basket", user="person", item="product"))
    origins = np.where(lines["is_posted"].to_numpy(), POSTED, FROM_FILE).astype(np.uint8)
    rows = replace(table.rows, origins=origins, sequence=np.arange(len(lines), dtype=np.int32))
    kept = without_exported_posts(rows, kinds.meanings(table.kinds.spellings()))
    assert kept.sequence is not None and kept.origins is not None
    routes = np.zeros(len(lines), np.uint8)
    routes[kept.sequence] = kept.origins
    lines = lines.with_columns(is_return=pl.col("value") < 0, at=pl.col("time").fill_null(0))
    posts = lines.filter(routes == 0).select(
        "person", "product", "is_return", "at", posted_at="time", price=pl.col("revenue") / pl.col("value")
    )
    matched = (
        lines.filter(routes == FROM_FILE | POSTED)
        .sort("at")
        .join_asof(posts.sort("at"), on="at", by=["person", "product", "is_return"], strategy="nearest", check_sortedness=False)
        .with_columns(
            revenue=pl.coalesce("revenue", (pl.col("price") * pl.col("value")).fill_nan(None)),
            time=pl.coalesce("posted_at", "time"),
            is_posted=True,
        )
    )
    return pl.concat([lines.filter((routes == FROM_FILE) | (routes == POSTED)), matched.select(lines.columns)])


def _with_latest(lines: pl.DataFrame) -> pl.DataFrame:
    time, is_exported = pl.col("time"), ~pl.col("is_posted")
    span = (
        pl.when(is_exported & (time % DAY == 0))
        .then(DAY)
        .when(is_exported & (time % 60 == 0))
        .then(60)
        .when(time % 1 == 0)
        .then(1)
    )
    latest = pl.coalesce(time + span - 1e-3, time)
    return lines.with_columns(time.fill_null(-np.inf), latest=latest.fill_null(-np.inf))


def _less_returns(lines: pl.DataFrame) -> pl.DataFrame:
    """Take each return from its own order's line, or else from the latest earlier ones of that product."""
    bought, returns = lines.filter(pl.col("value") > 0).with_row_index(), lines.filter(pl.col("value") < 0)
    affected = bought.join(returns, on=["person", "product"], how="semi", maintain_order="left").to_dicts()
    latest_first = defaultdict(list)
    for line in reversed(affected):
        latest_first[line["person"], line["product"]].append(line)
    for back in returns.iter_rows(named=True):
        earlier = [line for line in latest_first[back["person"], back["product"]] if line["time"] <= back["latest"]]
        _take_back(back, sorted(earlier, key=lambda line: back["basket"] is None or line["basket"] != back["basket"]))
    changed = pl.DataFrame(affected, bought.schema)
    return bought.update(changed.select("index", "value", "revenue"), on="index", maintain_order="left").filter(pl.col("value") > 0)


def _take_back(back: dict[str, Any], lines: Sequence[dict[str, Any]]) -> None:
    """Lower the quantity and revenue of `lines` in turn, until they cover the return `back`."""
    left = -back["value"]
    for line in lines:
        if (taken := min(left, line["value"])) <= 0:
            continue
        priced = line if back["revenue"] is None else back
        refund = (priced["revenue"] or 0) * taken / abs(priced["value"])
        left, line["value"] = left - taken, line["value"] - taken
        if line["revenue"]:
            line["revenue"] = max(0.0, line["revenue"] - refund)
            if line["revenue"] < 0.005:  # all of the money has been paid back
                line["value"] = 0.0


def _with_orders(lines: pl.DataFrame) -> pl.DataFrame:
    """Number the orders. Lines without a basket are one order if they have the same time."""
    lines = lines.sort("person", "basket", "time")
    is_later = (pl.col("time").diff().fill_nan(0) > _SIDE_BY_SIDE).fill_null(True) & pl.col("basket").is_null()
    is_other = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in ("person", "basket"))
    return lines.with_columns(order=(is_later | is_other).cum_sum()).sort("latest")
