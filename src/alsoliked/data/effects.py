"""What the kind of each row does: to its value, and to its pair."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.event_kinds import PURCHASE, EventKinds
from alsoliked.data.event_table import EventTable
from alsoliked.data.rows import CART, DISLIKE, GOAL, INTEREST, RETURN, Rows


def weighed(values: NDArray[np.floating], weights: NDArray[np.floating]) -> NDArray[np.floating]:
    """`values` times the `weights` of their kinds. A return is negative whichever sign its quantity has."""
    return np.where(weights < 0, np.abs(values) * weights, values * weights)


def with_heaviest_kind(
    kinds: EventKinds, names: Sequence[str], of_rows: NDArray[np.integer] | None
) -> EventKinds:
    """`kinds` for training rows whose kinds, `of_rows`, have these `names`. A row with none is a purchase."""
    has_kindless = of_rows is None or of_rows.min(initial=0) < 0
    return replace(kinds, heaviest=kinds.heaviest_of([*names, PURCHASE] if has_kindless else names))


def effects_of(rows: Rows, names: Sequence[str], kinds: EventKinds) -> NDArray[np.uint8] | None:
    """The `Rows.effects` of implicit `rows`, whose kinds have these `names`."""
    effects = [*(effect_of(name, kinds) for name in names), GOAL]  # the last is for rows with no kind
    return np.array(effects, np.uint8)[rows.kinds] if rows.kinds is not None and any(effects) else None


def with_effects(table: EventTable, kinds: EventKinds) -> EventTable:
    """A table of implicit rows, with their effects filled in."""
    effects = effects_of(table.rows, table.kinds.spellings(), kinds)
    return (
        table if effects is table.rows.effects else replace(table, rows=replace(table.rows, effects=effects))
    )


def effect_of(name: str, kinds: EventKinds) -> int:
    """The bits of `Rows.effects` for the kind of this `name`."""
    meaning = kinds.meaning(name)
    if meaning == "return":
        return RETURN
    if meaning == "remove from cart":
        return CART | (GOAL if kinds.is_goal("cart") else INTEREST)
    if kinds.is_negative(name):
        return DISLIKE
    return (CART if meaning == "cart" else 0) | (GOAL if kinds.is_goal(name) else INTEREST)
