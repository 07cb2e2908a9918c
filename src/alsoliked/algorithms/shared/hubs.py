"""Hubs: a crawler that has had nearly every item, or an item that nearly every user has.

A user with n items links n² pairs of them, so one crawler can cost more than everyone else together. It also
says nothing about which items are alike, and brings items that nobody else has had, which every method would
have to model. So a fit leaves hub users out, and whatever compares users or items leaves hubs out too.
"""

import math
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from alsoliked.algorithms.shared.user_table import Values
from alsoliked.data.building import rebuilt
from alsoliked.data.ids import Ids
from alsoliked.data.impressions import shown_to_others
from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.forks import needs_polars_threads
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.progress import log

Blocks = TypeVar("Blocks", bound=UserBlocks)

SMALLEST_HUB = 5_000  # interactions; the pairs of a smaller one take a fraction of a second
_PAIRS_PER_INTERACTION = 100
_TIMES_TYPICAL = 20
_LARGEST_SHARE = 0.05  # if more than this share of users or items are large, none counts as a hub
_NEARLY_ALL = 0.8  # the share of all users that a hub item has; a mere bestseller is still informative
_NAMED = 3  # how many hubs a notice names


def hub_users(data: Interactions) -> Array:
    """The positions of the users who are hubs, the largest first."""
    return _hubs(np.diff(data.indptr))


def hub_items(blocks: UserBlocks) -> Array:
    """The positions of the items that are hubs, the largest first."""
    counts = blocks.data.fitted_counts
    hubs = _hubs(counts)
    return hubs[counts[hubs] >= _NEARLY_ALL * blocks.n_users]


def without_hub_users(data: Interactions, of_what: str) -> Interactions:
    """`data` as if its hub users had never been in it, with a notice that names them. Usually `data` itself.

    Args:
        data: The interactions.
        of_what: What the notice says that they are left out of, such as "the fit".
    """
    if not len(hubs := hub_users(data)):
        return data
    named = _named("user", _largest(data.users, hubs, np.diff(data.indptr)), len(hubs), "items")
    _report_left_out(named, of_what)
    return _without_users(data, hubs)


def blocks_without_hub_users(blocks: Blocks) -> AbstractContextManager[Blocks]:
    """`blocks` without the rows of hub users, with a notice. Users and items keep their numbers."""
    if not (hubs := HubUsers.of(blocks)).how_many:
        return nullcontext(blocks)
    _report_left_out(_named("user", hubs.largest, hubs.how_many, "items"), "the fit")

    def without_hubs(block: Interactions, _number: int) -> Interactions:
        table, own = block.event_table(), np.flatnonzero(np.diff(block.indptr) > hubs.size)
        return block.with_rows(table.where(~np.isin(table.rows.users, own)))

    return blocks.narrowed(without_hubs)


def _report_left_out(named: str, of_what: str) -> None:
    log.warning(f"Left {named} out of {of_what}, as a likely crawler or shared account.")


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


class HubUsers(NamedTuple):
    """The hubs among the users of all blocks."""

    size: float
    """The length of history above which a user is a hub."""
    how_many: int
    largest: list[tuple[object, int]]
    """The id and the number of items of the first few."""

    @classmethod
    def of(cls, blocks: UserBlocks) -> "HubUsers":
        """Find them, in one pass over the `blocks`."""
        if blocks.data.n_items <= SMALLEST_HUB:  # no history is long enough, which spares a cluster a job
            return cls(math.inf, 0, [])
        lengths, longest = blocks.reduced(_lengths, _merged_lengths)
        size = hub_size(*np.array(sorted(lengths.items())).T) if longest else math.inf
        how_many = sum(users for length, users in lengths.items() if length > size)
        return cls(size, how_many, longest[:how_many])

    def left_out_of(self, values: Values) -> Values:
        """Like `values`, but with these users' rows emptied."""
        size = self.size
        return lambda own: without_rows(values(own), np.flatnonzero(own.table.lengths > size))

    def report(self, algorithm: str) -> "HubUsers":
        """Name them in a notice, as left out by `algorithm`, and return them."""
        if self.how_many:
            named = _named("user", self.largest, self.how_many, "items")
            log.warning(
                f"{algorithm} leaves {named} out of its similarities, as a likely crawler or shared account."
            )
        return self


_Lengths = tuple[Counter[int], list[tuple[object, int]]]
"""How many histories have each length, and the longest few of those that may be hubs."""


def _lengths(block: Interactions, _number: int) -> _Lengths:
    lengths = np.diff(block.indptr)
    long, users = np.flatnonzero(lengths > SMALLEST_HUB), np.bincount(lengths)
    longest = _largest(block.users, long[np.argsort(-lengths[long], kind="stable")], lengths)
    return Counter({int(length): int(users[length]) for length in np.flatnonzero(users)}), longest


def _merged_lengths(first: _Lengths, second: _Lengths) -> _Lengths:
    return first[0] + second[0], sorted(first[1] + second[1], key=lambda each: -each[1])[:_NAMED]


def report_hub_items(blocks: UserBlocks, algorithm: str) -> None:
    """Name the items that `algorithm` leaves out when it compares users, in a notice."""
    if len(items := hub_items(blocks)):
        named = _named(
            "item", _largest(blocks.data.items, items, blocks.data.fitted_counts), len(items), "users"
        )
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


def _largest(ids: Ids, hubs: Array, counts: Array) -> list[tuple[object, int]]:
    return [(ids[hub], int(counts[hub])) for hub in hubs[:_NAMED]]


def _named(noun: str, largest: list[tuple[object, int]], how_many: int, unit: str) -> str:
    named = ", ".join(f"{noun} {name!r} ({count:,} {unit})" for name, count in largest)
    return named + (f" and {how_many - _NAMED:,} more" if how_many > _NAMED else "")
