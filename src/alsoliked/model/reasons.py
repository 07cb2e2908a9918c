"""From a scorer's shares to reasons that people can read, and that add up to the score."""

from collections import Counter

import numpy as np

from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.data.histories import Histories
from alsoliked.data.item_names import ItemNames
from alsoliked.kernels.jit import Array
from alsoliked.model.records import Reason


def popular_reason(score: float) -> Reason:
    return Reason("other", None, "popularity", None, score)


def reasons_for(
    scorer: Scorer, names: ItemNames, history: Histories, item: int, score: float
) -> list[Reason]:
    """The largest first. Whatever the shares leave over is a reason too."""
    amounts: dict[tuple[str, int], float] = Counter()  # type: ignore[assignment]
    for kind, positions, shares in scorer.contributions(history, item):
        for position, share in zip(positions.tolist(), shares.tolist(), strict=True):
            amounts[kind, position] += share
    data, reasons = scorer.data, []
    own = dict(zip(history.table.indices.tolist(), history.table.values.tolist(), strict=True))
    for (kind_of, position), amount in amounts.items():
        if amount and kind_of == "item":
            reasons.append(
                Reason("item", names.ids[position], names.titles[position], _value(own[position]), amount)
            )
        elif amount:
            row = slice(data.indptr[position], data.indptr[position + 1])
            value = _value_at(data.indices[row], data.values[row], item)
            reasons.append(Reason("user", data.users[position], None, value, amount))
    rest = score - sum(reason.contribution for reason in reasons)
    if abs(rest) > 1e-5 * abs(score) or not reasons:
        reasons.append(Reason("other", None, scorer.remainder, None, rest))
    return sorted(reasons, key=lambda reason: -reason.contribution)


def _value_at(items: Array, values: Array, item: int) -> float | None:
    return _value(values[np.searchsorted(items, item)])


def _value(value: float) -> float | None:
    # Through its shortest spelling, so that a rating of 0.1 is shown as it was given.
    return None if np.isnan(value) else float(str(np.float32(value)))
