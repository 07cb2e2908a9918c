"""A row per order, with numbered columns for its items, as WooCommerce's export plug-ins write it.

An item has either several columns ("Product Item 1 SKU", "Product Item 1 Quantity"), or one ("line_item_1")
whose cells are packed like "name:Fern Mug|product_id:15|quantity:2".
"""

import re
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from alsoliked.io.cells.numbers import as_text
from alsoliked.io.columns.lookup import best_named, find_column
from alsoliked.io.columns.names import role_of
from alsoliked.io.layouts.reshaping import reshaped
from alsoliked.io.options import ReadOptions
from alsoliked.io.table import Table

_NUMBERED = re.compile(r"(?P<before>\D+?)[\s_#]*(?P<number>\d{1,4})[\s_]*(?P<after>\D*)")
_ORDER_LINE = re.compile(r"(?i)^(product|line|order)[\s_]?item$")
_PACKED_KEYS = {
    "product id": "product_id",
    "product sku": "sku",
    "product name": "name",
    "product quantity": "quantity",
    "line total": "total",
}

_Slot = dict[str, str]
"""The columns of one numbered item, by their names without the number."""


def with_numbered_items_stacked(table: Table, options: ReadOptions) -> Table:
    """`table` with a row for each item, if its items stand in numbered columns; otherwise as it is."""
    if not table.has_header or best_named("item", table.columns):
        return table
    if options.item_col is not None and find_column(options.item_col, table.columns):
        return table
    slots = _slots(table.columns)
    if not slots or not (fields := _fields(slots[0], table.sample)):
        return table
    numbered = [column for slot in slots for column in slot.values()]

    def step(frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
        texts = pl.DataFrame([as_text(frame[column]) for column in numbered]).with_row_index("row")
        items = pl.concat([texts.select("row", *_cells(slot, fields)) for slot in slots])
        items = items.filter(pl.any_horizontal(pl.col(fields).is_not_null())).sort("row", maintain_order=True)
        rows = items["row"]
        return frame[rows].with_columns(items.drop("row")).drop(numbered), rows

    def needs(wanted: Sequence[str]) -> list[str]:
        return [*(column for column in wanted if column not in fields), *numbered]

    table.how["items in a row"] = (
        f"in {len(slots):,} numbered {'set' if len(slots) == 1 else 'sets'} of columns"
    )
    return reshaped(table, lambda: step, needs)


def _slots(columns: Sequence[str]) -> list[_Slot]:
    """Group the columns of ids, titles, quantities and totals by their number, in order of that number."""
    slots: dict[int, _Slot] = defaultdict(dict)
    for column in columns:
        if found := _NUMBERED.fullmatch(column):
            name = f"{_ORDER_LINE.sub('product', found['before'])} {found['after']}".strip().lower()
            if role_of(name) in ("item", "title", "value"):
                slots[int(found["number"])][name] = column
            elif name == "product total":  # under its own name, it might be taken for the value
                slots[int(found["number"])]["line total"] = column
    return [slots[number] for number in sorted(slots)]


def _fields(slot: _Slot, sample: pl.DataFrame) -> list[str]:
    """The columns that each item gets in the result. Empty for "Item 1" alone, which holds ratings."""
    names = list(slot)
    if "product" in slot and as_text(sample[slot["product"]]).str.contains(_packed("product_id|sku")).any():
        names.remove("product")
        return names if set(names) - {"line total"} else list(_PACKED_KEYS)
    return names if len(names) > 1 and {"item", "title"} & set(map(role_of, names)) else []


def _cells(slot: _Slot, fields: list[str]) -> list[pl.Expr]:
    """Expressions that take each of the `fields` from one numbered item's columns, or its packed cell."""

    def cells(field: str) -> pl.Expr:
        if field in slot:
            return pl.col(slot[field])
        if field in _PACKED_KEYS and "product" in slot:
            packed = pl.col(slot["product"]).str.extract(_packed(_PACKED_KEYS[field]))
            return packed.str.strip_chars().replace("", None)
        return pl.lit(None, pl.String)

    return [cells(field).alias(field) for field in fields]


def _packed(key: str) -> str:
    """The pattern of a `key` and its value within a packed cell."""
    return rf"(?:^|\|)\s*(?:{key}):([^|]*)"
