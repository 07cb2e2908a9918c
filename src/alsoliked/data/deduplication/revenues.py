"""Keeping the revenue of a line whose row is dropped because another export has the same line."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.rows import Rows


def with_revenues_handed_on(
    rows: Rows, compared: NDArray[np.intp], groups: NDArray[np.intp], is_dropped: NDArray[np.bool_]
) -> Rows:
    """Give the rows that stay the revenue of their dropped duplicates, if theirs is unknown or outdated.

    Args:
        rows: The rows of several exports.
        compared: The positions of the rows that may be duplicates.
        groups: For each of those, a number from 0 that the rows of one event share.
        is_dropped: For each of those, whether it is about to be dropped.
    """
    if rows.revenues is None or rows.exports is None:
        return rows
    own, exports, amounts = rows.revenues[compared], rows.exports[compared], np.abs(rows.values[compared])
    is_giver = is_dropped & ~np.isnan(own) & (amounts > 0)
    newest = np.full(groups.max(initial=0) + 1, -1, exports.dtype)
    np.maximum.at(newest, groups[is_giver], exports[is_giver])
    is_giver &= exports == newest[groups]
    given_revenue, given_amount, kept_amount = (
        np.bincount(groups, np.where(among, numbers, 0))[groups]
        for numbers, among in ((own, is_giver), (amounts, is_giver), (amounts, ~is_dropped))
    )
    is_outdated = (newest[groups] > exports) & (given_amount == kept_amount)
    takes = ~is_dropped & (given_amount > 0) & (np.isnan(own) | is_outdated)
    revenues = rows.revenues.copy()
    revenues[compared[takes]] = given_revenue[takes] * amounts[takes] / given_amount[takes]
    return replace(rows, revenues=revenues)
