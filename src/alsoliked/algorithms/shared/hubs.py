"""Hubs: a crawler that has had nearly every item, or an item that nearly every user has.

A user with n items links n² pairs of them, so one crawler can cost more than everyone else together. It also
says nothing about which items are alike, and brings items that nobody else has had, which every method would
have to model. So a fit leaves hub users out, and whatever compares users or items leaves hubs out too.
"""

import math
from dataclasses import replace

import numpy as np

from alsoliked.data.building import rebuilt
from alsoliked.data.ids import Ids
from alsoliked.data.impressions import shown_to_others
from alsoliked.data.interactions import Interactions
from alsoliked.forks import needs_polars_threads
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.progress import log

SMALLEST_HUB = 5_000  # interactions; the pairs of a smaller one take a fraction of a second
_PAIRS_PER_INTERACTION = 100
_TIMES_TYPICAL = 20
_LARGEST_SHARE = 0.05  # if more than this share of users or items are large, none counts as a hub
_NEARLY_ALL = 0.8  # the share of all users that a hub item has; a mere bestseller is still informative
_NAMED = 3  # how many hubs a notice names


def hub_users(data: Interactions) -> Array:
    """The positions of the users who are hubs, the largest first."""
    return _hubs(np.diff(data.indptr))


def hub_items(data: Interactions) -> Array:
    """The positions of the items that are hubs, the largest first."""
    return hubs_among_items(data.item_counts, data.n_users)


def hubs_among_items(counts: Array, n_users: int) -> Array:
    """As `hub_items`, from each item's `counts` of users among all `n_users`."""
    hubs = _hubs(counts)
    return hubs[counts[hubs] >= _NEARLY_ALL * n_users]


def without_hub_users(data: Interactions, of_what: str) -> Interactions:
    """`data` as if its hub users had never been in it, with a notice that names them. Usually `data` itself.

    Args:
        data: The interactions.
        of_what: What the notice says that they are left out of, such as "the fit".
    """
    if not len(hubs := hub_users(data)):
        return data
    named = _named("user", data.users, hubs, np.diff(data.indptr), "items")
    log.warning(f"Left {named} out of {of_what}, as a likely crawler or shared account.")
    return _without_users(data, hubs)


@needs_polars_threads
def _without_users(data: Interactions, users: Array) -> Interactions:
    table = data.event_table()
    data = replace(data, impressions=shown_to_others(data.impressions, data.users.take(users)))
    return rebuilt(data, table.where(~np.isin(table.rows.users, users)))


def without_rows(table: Sparse, rows: Array) -> Sparse:
    """`table` with these rows emptied."""
    return table.where(table.spread(~np.isin(np.arange(table.n_rows), rows))) if len(rows) else table


def without_columns(table: Sparse, columns: Array) -> Sparse:
    """`table` with these columns emptied."""
    return table.where(~np.isin(table.indices, columns)) if len(columns) else table


def report_hubs(data: Interactions, algorithm: str, *, items_too: bool = False) -> None:
    """Name the hubs that `algorithm` leaves out, in a notice."""
    if len(users := hub_users(data)):
        named = _named("user", data.users, users, np.diff(data.indptr), "items")
        log.warning(
            f"{algorithm} leaves {named} out of its similarities, as a likely crawler or shared account."
        )
    if items_too and len(items := hub_items(data)):
        named = _named("item", data.items, items, data.item_counts, "users")
        log.warning(
            f"{algorithm} leaves {named} out when it compares users, as too common to tell them apart."
        )


def hub_size(sizes: Array, how_many: Array) -> float:
    """The size above which a user or item is a hub, given the distinct, ascending `sizes` and their counts.

    Hubs are the few whose pairs far outnumber all interactions, and who are far larger than the rest.
    """
    everyone, totals = how_many.sum(), sizes * how_many
    limit = max(SMALLEST_HUB, math.sqrt(_PAIRS_PER_INTERACTION * totals.sum()))
    if not 0 < how_many[sizes > limit].sum() <= min(everyone - 1, 1 + _LARGEST_SHARE * everyone):
        return math.inf
    running = totals[sizes <= limit].cumsum()
    typical = sizes[np.searchsorted(running, running[-1] / 2)]  # holds the median interaction
    size = max(limit, float(_TIMES_TYPICAL * typical))
    if (is_smaller := sizes <= size).all():
        return size
    return min(size, hub_size(sizes[is_smaller], how_many[is_smaller]))  # a huge hub can hide a lesser one


def _hubs(counts: Array) -> Array:
    if counts.max(initial=0) <= SMALLEST_HUB:
        return np.empty(0, np.int64)
    hubs = np.flatnonzero(counts > hub_size(*np.unique(counts, return_counts=True)))
    return hubs[np.argsort(-counts[hubs], kind="stable")]


def _named(noun: str, ids: Ids, hubs: Array, counts: Array, unit: str) -> str:
    named = ", ".join(f"{noun} {ids[hub]!r} ({counts[hub]:,} {unit})" for hub in hubs[:_NAMED])
    return named + (f" and {len(hubs) - _NAMED:,} more" if len(hubs) > _NAMED else "")
