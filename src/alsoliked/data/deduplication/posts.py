"""Counting an event once when it was both posted to the server and exported to a file.

A post and a row of the same order are one event, whatever their times and quantities. Otherwise each post is
paired with at most one row that is near in time, the nearest first. Two posts never match: each has an
identity of its own, which the event database has already checked.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.deduplication.identity import (
    group_numbers,
    in_group_with,
    kind_codes,
    orders_of,
    split_by_variant,
)
from alsoliked.data.ordering import sort_order
from alsoliked.data.rows import FROM_FILE, POSTED, Rows

_HOUR, _DAY = 3600, 86_400
_TOLERANCES = (2, 60, 600)  # seconds; the last allows for a slow payment
_ZONES = [half * _HOUR / 2 for half in range(-24, 29) if abs(half) > 1]
REACH = _DAY + 15 * _HOUR
"""How much later than its row a post can be, if the export has only the date and is in another time zone."""
# A systematic difference, such as a time zone, must explain the posts of this many users, and this share.
_ENOUGH_USERS, _ENOUGH_SHARE = 5, 1 / 3


def with_guests_named(rows: Rows) -> Rows:
    """Assign each guest's basket to a user, if a posted event names a user for the same basket."""
    if rows.origins is None or rows.baskets is None or rows.users.min(initial=0) >= 0:
        return rows
    is_named = ((rows.origins & POSTED) > 0) & (rows.baskets >= 0)
    user_of_basket = np.full(rows.baskets.max() + 1, -1, np.int32)
    user_of_basket[rows.baskets[is_named]] = rows.users[is_named]
    return replace(rows, users=np.where(rows.users < 0, user_of_basket[rows.baskets], rows.users))


def without_exported_posts(rows: Rows, kinds: Sequence[str]) -> Rows:
    """Drop each posted event that matches an exported row, and mark that row as both exported and posted.

    Args:
        rows: Implicit rows.
        kinds: As for `kind_codes`.
    """
    if rows.origins is None or not len(candidates := _candidates(rows)):
        return rows
    own = rows.take(candidates)
    codes = kind_codes(own, kinds)
    orders, is_post = orders_of(own, codes), ~own.from_file()
    is_matched = _matched_by_order(own, orders, is_post)
    if own.times is not None:
        is_spoken_for = is_matched | (rows.origins[candidates] == (FROM_FILE | POSTED))
        is_free, orders_agree = ~is_spoken_for & ~np.isnan(own.times), bool(is_spoken_for.any())
        is_matched[is_free] = _matched_by_time(
            own.take(is_free), codes[is_free], orders[is_free], orders_agree
        )
    if not is_matched.any():
        return rows
    origins, keep = rows.origins.copy(), np.ones(len(rows), np.bool_)
    origins[candidates[is_matched]] = FROM_FILE | POSTED
    keep[candidates[is_matched & is_post]] = False
    return replace(rows, origins=origins).take(keep)


def _candidates(rows: Rows) -> NDArray[np.intp]:
    """Narrow the search to the posts and file rows whose user and item both occur on the other side."""
    from_file = rows.from_file()
    filed, posts = np.flatnonzero(from_file), np.flatnonzero(~from_file)
    if rows.baskets is None or rows.baskets[posts].max(initial=-1) < 0:
        if rows.times is None:
            return posts[:0]
        posts = posts[rows.times[posts] <= np.fmax.reduce(rows.times[filed], initial=-np.inf) + REACH]
    for column in (rows.items, rows.users):
        if len(posts):
            filed = filed[np.isin(column[filed], column[posts])]
        if len(posts):
            posts = posts[np.isin(column[posts], column[filed])] if len(filed) else filed
    return np.concatenate([filed, posts]) if len(posts) else posts


def _matched_by_order(rows: Rows, orders: NDArray[np.int32], is_post: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the posts and file rows that match because they have the same user, item and order id."""
    has_order, is_return = orders >= 0, rows.values < 0
    if not (has_order & is_post).any():
        return np.zeros(len(rows), np.bool_)
    lines = split_by_variant(group_numbers([rows.users, rows.items, orders]), rows)
    groups = group_numbers([lines, is_return])
    is_on_both_sides = in_group_with(groups, is_post) & in_group_with(groups, ~is_post)
    # An export that marks a line as refunded has taken its posted return into account.
    is_refunded = is_post & is_return & in_group_with(lines, ~is_post & (rows.values == 0))
    return np.logical_and(has_order, is_on_both_sides | is_refunded)


class _Side(NamedTuple):
    """The unmatched posts, or the unmatched file rows, sorted by group and time."""

    places: NDArray[np.intp]
    groups: NDArray[np.intp]
    times: NDArray[np.float64]
    kinds: NDArray[np.int32]
    has_order: NDArray[np.bool_]

    def where(self, which: NDArray[np.bool_]) -> "_Side":
        return _Side(*(array[which] for array in self))  # type: ignore[arg-type]


class _Rule(NamedTuple):
    """One way to tell whether a post and a row are near enough."""

    tolerance: float = _TOLERANCES[-1]
    zone: float = 0
    """How many seconds the export's clock is ahead."""
    any_kind: bool = False
    """Whether a row without a kind may be a view or the like."""
    any_order: bool = False
    """Whether the two may name different orders."""


def _matched_by_time(
    rows: Rows, codes: NDArray[np.int32], orders: NDArray[np.int32], orders_agree: bool
) -> NDArray[np.bool_]:
    """The posts and rows that can be paired by their times.

    Args:
        rows: The posts and file rows that are not matched yet. All have a time.
        codes: Their `kind_codes`.
        orders: Their orders.
        orders_agree: Whether posts and exports are known to give an order the same id.
    """
    assert rows.times is not None
    times, is_matched = rows.times, np.zeros(len(rows), np.bool_)

    def unmatched(alike: NDArray[Any]) -> tuple[_Side, _Side]:
        groups = split_by_variant(group_numbers([rows.users, rows.items, alike]), rows)
        order = sort_order([groups, times, rows.values, codes, orders])
        order = order[~is_matched[order]]
        both = _Side(order, groups[order], times[order], codes[order], orders[order] >= 0)
        from_file = rows.from_file()[order]
        return both.where(~from_file), both.where(from_file)

    def take(rule: _Rule) -> tuple[_Side, _Side]:
        is_paired, is_taken = _paired(posts, filed, rule)
        is_matched[posts.places[is_paired]] = is_matched[filed.places[is_taken]] = True
        return posts.where(~is_paired), filed.where(~is_taken)

    posts, filed = unmatched(alike=rows.values)  # first match those that have the same value too
    take(_Rule(_TOLERANCES[0]))
    posts, filed = unmatched(alike=rows.values < 0)
    for rule in (*map(_Rule, _TOLERANCES), _Rule(_TOLERANCES[0], any_kind=True)):
        posts, filed = take(rule)
    while found := _systematic_difference(posts, filed, rows.users, orders_agree):
        posts, filed = take(found)
    # If many date-only rows matched, the leftover posts near midnight probably differ only by time zone.
    if len(set(rows.users[is_matched & rows.from_file() & (rows.times % _DAY == 0)])) >= _ENOUGH_USERS:
        posts, filed = posts.where(posts.times % _DAY != 0), filed.where(filed.times % _DAY == 0)
        take(_Rule(max(_ZONES)))
    return is_matched


def _systematic_difference(
    posts: _Side, filed: _Side, users: NDArray[np.int32], orders_agree: bool
) -> _Rule | None:
    """The rule that pairs the most of the unmatched posts, if it pairs too many for chance.

    An export may be in local time, and a shop's pages may know an order by another id than its export does.
    """
    if len(posts.places) < _ENOUGH_USERS:
        return None
    posts = posts.where(posts.times % _DAY != 0)  # a date alone has no time zone
    n_within_reach = _paired(posts, filed, _Rule(15 * _HOUR, any_order=not orders_agree))[0].sum()
    if n_within_reach < _ENOUGH_USERS:
        return None
    rules = [_Rule(zone=zone) for zone in _ZONES]
    if not orders_agree:
        rules += [_Rule(zone=zone, any_order=True) for zone in (0, *_ZONES)]
    best = max(rules, key=lambda rule: _paired(posts, filed, rule)[0].sum())
    paired = posts.places[_paired(posts, filed, best)[0]]
    is_clear = len(paired) >= _ENOUGH_SHARE * n_within_reach and len(set(users[paired])) >= _ENOUGH_USERS
    return best if is_clear else None


def _paired(posts: _Side, filed: _Side, rule: _Rule) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which posts and which rows find a partner under `rule`."""
    is_paired, is_taken = np.zeros(len(posts.places), np.bool_), np.zeros(len(filed.places), np.bool_)
    if not (len(is_paired) and len(is_taken)):
        return is_paired, is_taken
    from alsoliked.kernels.pairing import pair_by_time  # which loads Numba, as plain reading must not

    is_whole_day = (filed.times % _DAY == 0) & (not rule.any_kind)  # the export has only the date
    lengths = rule.tolerance + is_whole_day * (_DAY - _TOLERANCES[-1] - 1e-3)  # to just before the next day
    post_kinds, row_kinds = (np.abs(side.kinds) if rule.any_kind else side.kinds for side in (posts, filed))
    pair_by_time(
        (posts.groups, posts.times + rule.zone, post_kinds, posts.has_order & (not rule.any_order)),
        (filed.groups, filed.times - rule.tolerance, filed.times + lengths, row_kinds, filed.has_order),
        is_paired,
        is_taken,
    )
    return is_paired, is_taken
