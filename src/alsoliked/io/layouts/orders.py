"""A shop's orders and their lines: in two tables, or with each order's cells only on its first line."""

from collections.abc import Sequence

import polars as pl

from alsoliked.data.ids import normalise
from alsoliked.errors import AlsoLikedError
from alsoliked.io.cells.numbers import as_text
from alsoliked.io.columns.names import basket_column, is_basket, role_of, squeezed
from alsoliked.io.layouts.reshaping import Step, reshaped
from alsoliked.io.table import BadRows, Table, shown


def with_order_cells_repeated(table: Table) -> Table:
    """Copy each order's cells, such as its customer and date, down to all the lines of that order.

    Shopify's export fills those only on an order's first line. It is known by its columns called "Lineitem
    ...", and any other table is returned as it is.
    """
    of_order = [name for name in table.columns if not squeezed(name).startswith("lineitem")]
    if len(of_order) == len(table.columns) or (order := basket_column(table.columns)) is None:
        return table

    def new_step() -> Step:
        last_row: list[pl.DataFrame] = []

        def step(frame: pl.DataFrame) -> tuple[pl.DataFrame, None]:
            shared = [pl.col(name) for name in frame.columns if name in of_order]
            rows = pl.concat([*last_row, frame], how="vertical_relaxed")
            filled = (cells.forward_fill().over(pl.col(order).rle_id()) for cells in shared)
            rows = rows.with_columns(
                pl.when(pl.col(order).is_not_null()).then(new).otherwise(old)
                for new, old in zip(filled, shared, strict=True)
            )
            last_row[:] = [rows.tail(1)]
            return rows.tail(len(frame)), None

        return step

    return reshaped(table, new_step, lambda wanted: [order, *wanted])


def lacks_users(table: Table) -> bool:
    """Whether this is a table of order lines, which names items and their orders but no customers."""
    return (
        table.has_header
        and _has_column_for(table, "item")
        and not _has_user_column(table)
        and _order_key(table) != "id"
    )


def lacks_items(table: Table) -> bool:
    """Whether this is a table of orders, which names customers and their orders but no items."""
    return (
        table.has_header
        and _has_user_column(table)
        and not (_has_column_for(table, "item") or _has_column_for(table, "title"))
    )


def joined(lines: Table, orders: Table) -> Table | None:
    """Join the table of order `lines` to the table of `orders`. None if they share no column of order ids."""
    key = _order_key(lines)
    same = (name for wanted in (key, "id") for name in orders.columns if squeezed(name) == squeezed(wanted))
    if (own_key := next(same, None)) is None:
        return None
    taken = set(map(squeezed, lines.columns))
    added = [name for name in orders.columns if squeezed(name) not in taken and name != own_key]
    wanted: list[str] = []

    def needs(columns: Sequence[str]) -> list[str]:
        wanted[:] = [name for name in columns if name in added]
        return [key, *(name for name in columns if name not in added)]

    def new_step() -> Step:
        known: list[pl.DataFrame] = []

        def step(frame: pl.DataFrame) -> tuple[pl.DataFrame, None]:
            known[:] = known or [_all_orders(orders, own_key, wanted or added).rename({own_key: key})]
            keys = normalise(frame[key]).cast(pl.String).to_frame(key)
            return frame.hstack(
                keys.join(known[0], on=key, how="left", maintain_order="left").drop(key)
            ), None

        return step

    lines.how["joined with"] = f"{orders.name}, by {shown(key)}"
    return reshaped(lines, new_step, needs)


def _all_orders(orders: Table, key: str, columns: list[str]) -> pl.DataFrame:
    """Load the `key` and `columns` of all orders as text. An order that comes twice is an error."""
    frames = [pl.DataFrame(schema=dict.fromkeys([key, *columns], pl.String))]
    for batch in orders.batches([key, *columns], {}):
        BadRows(skip=False).add_faults(orders, batch)
        frames.append(pl.DataFrame([as_text(normalise(c) if c.name == key else c) for c in batch.frame]))
    rows = pl.concat(frames).drop_nulls(key)
    if (repeated := rows[key].filter(rows[key].is_duplicated())).len():
        raise AlsoLikedError(f"{orders.name} has the order {shown(repeated[0])} twice; keep one row for each")
    return rows


def _order_key(table: Table) -> str:
    """The name of the column of order ids, or "id" if no column has a usual name for that."""
    return basket_column(table.columns) or "id"


def _has_column_for(table: Table, role: str) -> bool:
    """Whether any column has a usual name for `role`."""
    return any(role_of(name) == role for name in table.columns)


def _has_user_column(table: Table) -> bool:
    """Whether a column is named for customers, and not only for the orders that can stand in for them."""
    return any(role_of(name) == "user" and not is_basket(name) for name in table.columns)
