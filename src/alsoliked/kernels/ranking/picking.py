"""Greedy reranking for `max_per` and `variety`: picking a list from a longer one, an entry at a time."""

from typing import NamedTuple

import numpy as np

from alsoliked.kernels.runtime.jit import Array, helper, kernel
from alsoliked.kernels.sparse import Sparse, tidy

UNSURE = -2
"""Ends a row of candidates that goes on, in an order that is not known yet."""


class Picking(NamedTuple):
    """The limits on a list: a cap on each group of items, and penalties for items that are alike."""

    groups: Sparse
    """The groups of each item. Items past its rows are in none."""
    caps: Array
    """The most items of each group in one list, as int64."""
    penalties: Sparse
    """What picking an item takes off the worth of each other item. Those past its rows take off nothing."""
    window: int
    """Each pick compares this many of the best candidates that are left."""


class _Scratch(NamedTuple):
    picked_of_group: Array
    penalty_of_item: Array
    is_gone: Array


def pick(positions: Array, tiers: Array, worth: Array, n: int, picking: Picking) -> tuple[Array, Array]:
    """For each row, the places of its `n` picks (then -1), and whether it ran out of candidates.

    A pick does not depend on `n`. Nor does it on further candidates, unless the row ran out.

    Args:
        positions: A row of items for each list, best first, and then -1 or UNSURE.
        tiers: For each candidate, a label. No pick passes over a candidate with another label.
        worth: What a candidate in each place is worth, before penalties.
        n: How many to pick.
        picking: The caps and the penalties.
    """
    places, ran_out = np.full((len(positions), n), -1, np.int64), np.zeros(len(positions), np.bool_)
    n_items = max(picking.penalties.n_cols, positions.max(initial=0) + 1)
    scratch = _Scratch(np.zeros_like(picking.caps), np.zeros(n_items), np.empty(positions.shape[1], np.bool_))
    _pick(
        tidy(positions, np.int32),
        tidy(tiers, np.uint8),
        tidy(worth, np.float64),
        picking,
        scratch,
        places,
        ran_out,
    )
    return places, ran_out


def closest_earlier(positions: Array, likeness: Sparse) -> Array:
    """For each entry of each list, the greatest `likeness` that an entry before it has to it."""
    found = np.zeros(positions.shape, np.float32)
    n_items = max(likeness.n_cols, positions.max(initial=0) + 1)
    _closest_earlier(tidy(positions, np.int32), likeness, np.zeros(n_items, np.float32), found)
    return found


@helper
def _entries(table: Sparse, row: int) -> range:
    if 0 <= row < len(table.indptr) - 1:
        return range(table.indptr[row], table.indptr[row + 1])
    return range(np.int64(0), np.int64(0))


@helper
def _is_capped(picking: Picking, picked_of_group: Array, item: int) -> bool:
    for entry in _entries(picking.groups, item):
        group = picking.groups.indices[entry]
        if picked_of_group[group] >= picking.caps[group]:
            return True
    return False


@kernel
def _pick(
    positions: Array,
    tiers: Array,
    worth: Array,
    picking: Picking,
    scratch: _Scratch,
    places: Array,
    ran_out: Array,
) -> None:
    picked_of_group, penalty_of_item, is_gone = scratch
    groups, penalties, depth = picking.groups, picking.penalties, positions.shape[1]
    for row in range(len(positions)):
        is_gone[:] = False
        first = 0
        for rank in range(places.shape[1]):
            best, most, compared, place = -1, -np.inf, 0, first
            while compared < picking.window and place < depth and positions[row, place] >= 0:
                item = positions[row, place]
                if not (is_gone[place] or _is_capped(picking, picked_of_group, item)):
                    if compared == 0:
                        first = place
                    elif tiers[row, place] != tiers[row, first]:
                        break
                    if worth[place] - penalty_of_item[item] > most:
                        best, most = place, worth[place] - penalty_of_item[item]
                    compared += 1
                place += 1
            ran_out[row] |= compared < picking.window and (place == depth or positions[row, place] == UNSURE)
            if best < 0:
                break
            places[row, rank], is_gone[best] = best, True
            for entry in _entries(groups, positions[row, best]):
                picked_of_group[groups.indices[entry]] += 1
            for entry in _entries(penalties, positions[row, best]):
                penalty_of_item[penalties.indices[entry]] += penalties.values[entry]
        for place in places[row]:
            if place >= 0:
                for entry in _entries(groups, positions[row, place]):
                    picked_of_group[groups.indices[entry]] = 0
                for entry in _entries(penalties, positions[row, place]):
                    penalty_of_item[penalties.indices[entry]] = 0


@kernel
def _closest_earlier(positions: Array, likeness: Sparse, closest: Array, found: Array) -> None:
    for row in range(len(positions)):
        for place in range(positions.shape[1]):
            if positions[row, place] >= 0:
                found[row, place] = closest[positions[row, place]]
            for entry in _entries(likeness, positions[row, place]):
                other = likeness.indices[entry]
                closest[other] = max(closest[other], likeness.values[entry])
        for item in positions[row]:
            for entry in _entries(likeness, item):
                closest[likeness.indices[entry]] = 0
