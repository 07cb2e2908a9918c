"""Taking returns and refunds from the purchases that they undo."""

from collections import defaultdict
from typing import Any

import polars as pl

_Line = dict[str, Any]
_HALF_A_CENT = 0.005


def less_returns(bought: pl.DataFrame, returns: pl.DataFrame) -> pl.DataFrame:
    """What is left of the lines that were `bought`, in the same order.

    Each return is taken from its own order's lines, and then from the latest earlier ones of that product.
    Its `value` is the quantity, as a negative number.
    """
    bought, owner = bought.with_row_index(), ["person", "product"]
    affected = bought.join(returns, on=owner, how="semi", maintain_order="left").to_dicts()
    waiting = sorted(affected, key=lambda line: line["time"])[::-1]
    of_product: defaultdict[tuple[str, str], list[_Line]] = defaultdict(list)
    of_order: defaultdict[tuple[str, str, str], list[_Line]] = defaultdict(list)
    for back in returns.sort("latest", maintain_order=True).iter_rows(named=True):
        while waiting and waiting[-1]["time"] <= back["latest"]:
            line = waiting.pop()
            of_product[line["person"], line["product"]].append(line)
            if line["basket"] is not None:
                of_order[line["person"], line["product"], line["basket"]].append(line)
        _take_back(back, of_order[back["person"], back["product"], back["basket"]])
        _take_back(back, of_product[back["person"], back["product"]])
    changed = pl.DataFrame(affected, bought.schema).select("index", "value", "revenue")
    return bought.update(changed, on="index", maintain_order="left").filter(pl.col("value") > 0)


def _take_back(back: _Line, lines: list[_Line]) -> None:
    """Take what is left of the return `back` from the last of `lines`, and drop each that is used up."""
    while lines and back["value"] < 0:
        if lines[-1]["value"] > 0:
            _settle(back, lines[-1])
        if lines[-1]["value"] <= 0:
            lines.pop()


def _settle(back: _Line, line: _Line) -> None:
    """Lower the quantity and revenue of a return and of a purchase, until one of the two is used up."""
    if back["revenue"] and line["revenue"] and not back["has_quantity"]:  # a refund of money alone
        back["value"] = -line["value"] * back["revenue"] / line["revenue"]
    taken = min(-back["value"], line["value"])
    priced = line if back["revenue"] is None else back
    refund = (priced["revenue"] or 0) * taken / abs(priced["value"])
    back["value"] += taken
    line["value"] -= taken
    if back["revenue"]:
        back["revenue"] -= refund
    if line["revenue"]:
        line["revenue"] -= refund
        if line["revenue"] < _HALF_A_CENT:  # all of the money has been paid back
            line["value"] = 0.0
