"""All-pairs similarity. The items (or users) are cut into groups, and one task compares each two groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from alsoliked.algorithms.shared.hubs import HubUsers, hub_items, without_columns
from alsoliked.algorithms.shared.neighbour_index import Comparison
from alsoliked.algorithms.shared.rating_baseline import Baseline
from alsoliked.algorithms.shared.user_table import Sizes, Values, user_table
from alsoliked.data.histories import Histories
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.similarity.neighbours import nearest
from alsoliked.kernels.similarity.rows import Measure, SimilarityIndex, Vectors
from alsoliked.kernels.sparse import Sparse, tidy
from alsoliked.spark.input.blocks import Block
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.runtime.lazy_rdd import LazyRDD, shuffle
from alsoliked.spark.runtime.sparse_parts import (
    NonEmptyRows,
    column_ranges,
    even_cuts,
    even_parts,
    side_by_side,
    top_entries,
)

FEWEST_GROUPS = 4  # so that two of them are not most of the data
_GROUP = 8_000_000  # roughly how many interactions a group of items has
_CANDIDATES = 24_000_000  # roughly the most similarities or scores that one task may be sent
_MOST_ROUNDS = 256


class Group(NamedTuple):
    """A range of the items, or of the users, that are compared. These are called its members."""

    number: int
    first: int
    """The number of its first member among all items or users."""
    compared: NonEmptyRows
    """A column for each member, and a row for each user (where the members are users, each item)."""
    sizes: Array
    """What the similarity divides by, such as each member's norm."""
    residuals: NonEmptyRows | None
    """In the same layout, the members' rating residuals, where ratings are to be predicted."""

    def against(self, others: "Group", measure: Measure) -> tuple[SimilarityIndex, Vectors]:
        """`others` as an index under `measure`, and these members as its queries."""
        rows = others.compared.find(self.compared.keys)
        index = SimilarityIndex(others.compared.table.take(rows[rows >= 0]), others.sizes, measure)
        queries = self.compared.table.take(np.flatnonzero(rows >= 0)).transposed()
        own = np.arange(queries.n_rows) if others.number == self.number else np.full(queries.n_rows, -1)
        return index, Vectors(queries, self.sizes, tidy(own, np.int32))


@dataclass(frozen=True)
class Groups:
    """All the groups on the cluster, and the similarity by which their members are compared."""

    members: LazyRDD[Group]
    cuts: list[int]
    """The number of each group's first member, followed by the number of all members."""
    measure: Measure

    def __len__(self) -> int:
        return len(self.cuts) - 1

    @property
    def largest(self) -> int:
        return int(np.diff(self.cuts).max())


class NeighbourBatch(NamedTuple):
    """The nearest neighbours of the members from `first` on. Columns are numbers among all members."""

    address: int
    """The group's number × rounds + the round."""
    first: int
    table: Sparse


def rounds_for(candidates: float, job: str, advice: str) -> int:
    """Into how many parts, or rounds, to cut a task's queries so that each part's results fit in memory.

    Args:
        candidates: About how many numbers all of its queries would bring back.
        job: What is being done, for the error if no number of rounds will do.
        advice: What to do then.
    """
    rounds = max(1, int(np.ceil(candidates / _CANDIDATES)))
    if rounds > _MOST_ROUNDS:
        raise AlsoLikedError(f"{job} would send one task {candidates:,.0f} numbers, far too many; {advice}")
    return rounds


def residuals_of(dataset: Dataset, centre: Baseline, values: Values) -> Values:
    """Like `values`, but less the baseline `centre`, which is broadcast on the cluster of `dataset`."""
    shared = dataset.cluster.broadcast(centre)
    return lambda histories: shared.value.residuals(values(histories))[0]


def groups_for(
    dataset: Dataset,
    comparison: Comparison,
    *,
    of_users: bool,
    residuals: Values | None = None,
) -> Groups:
    """Groups whose similarities are the same as on one machine.

    Args:
        dataset: The data.
        comparison: The similarity and its settings.
        of_users: Whether users are compared, and not items.
        residuals: Gives the rating residuals, where ratings are to be predicted.
    """
    if comparison.similarity == "pearson-baseline" and dataset.data.scale:
        centre: Baseline | None = dataset.baseline  # which may have been fitted already
    else:
        centre = comparison.centre(lambda: user_table(dataset, comparison.values), of_users=of_users)
    values = comparison.values if centre is None else residuals_of(dataset, centre, comparison.values)
    if not comparison.exact:
        values = HubUsers.of(dataset).left_out_of(values)
        if of_users:
            values = partial(_without_items, hub_items(dataset), values)
    sizes = comparison.sizes
    if not of_users:
        return item_groups(dataset, comparison.measure, values, sizes, residuals)

    def group(block: Block) -> Group:
        table = values(block.histories)
        residual_table = residuals and NonEmptyRows.of(residuals(block.histories).transposed())
        return Group(
            block.number, block.first, NonEmptyRows.of(table.transposed()), sizes(0, table), residual_table
        )

    return Groups(dataset.blocks.map(group), dataset.first_users.tolist(), comparison.measure)


def _without_items(items: Array, values: Values, histories: Histories) -> Sparse:
    return without_columns(values(histories), items)


def item_groups(
    dataset: Dataset,
    measure: Measure,
    values: Values,
    sizes: Sizes,
    residuals: Values | None = None,
) -> Groups:
    """Ranges of items with about as many entries each. A very popular item has a group to itself.

    Args:
        dataset: The data.
        measure: The similarity.
        values: Gives the entries that are compared.
        sizes: Gives `Group.sizes`, from the number of a group's first item and a row for each of its items.
        residuals: Gives the rating residuals, where ratings are to be predicted.
    """
    counts = dataset.data.fitted_counts
    for_all_cores = np.sqrt(2 * min(dataset.cluster.cores, len(dataset.block_sizes) ** 2))
    cuts = even_cuts(
        counts + counts.mean() / 2, int(max(FEWEST_GROUPS, for_all_cores, dataset.n_pairs / _GROUP))
    )

    def sent(block: Block) -> Iterator[tuple[int, Any]]:
        tables = [each(block.histories).transposed() for each in (values, residuals) if each]
        for number, parts in enumerate(
            zip(*(column_ranges(t, cuts, block.first) for t in tables), strict=True)
        ):
            yield number, (block.number, parts)

    def group(received: tuple[Any, ...]) -> Group:
        number, slices = received
        in_order = [parts for _, parts in sorted(slices, key=lambda each: each[0])]
        table, *residual_table = map(NonEmptyRows.stacked, zip(*in_order, strict=True))
        own = tidy(sizes(cuts[number], table.table.transposed()), np.float64)
        return Group(number, cuts[number], table, own, residual_table[0] if residual_table else None)

    return Groups(shuffle(len(cuts) - 1, dataset.blocks.flat_map(sent)).map(group), cuts, measure)


def nearest_of(
    groups: Groups, k: int | None, rounds: int, allowed: Array | None = None
) -> LazyRDD[NeighbourBatch]:
    """The `k` nearest (None: all) of each member of `groups` among those `allowed`, in `rounds` parts."""
    count, cuts = len(groups), groups.cuts

    def to_group_pairs(group: Group) -> Iterator[tuple[int, Group]]:
        for other in range(count):
            low, high = sorted((group.number, other))
            yield high * (high + 1) // 2 + low, group

    def merged(received: tuple[Any, ...]) -> NeighbourBatch:
        # In the order of the groups, so that of two equal neighbours the lower number comes first.
        address, found = received
        found.sort(key=lambda each: each[0])
        table = side_by_side([each[2] for each in found])
        indptr, entries = top_entries(table, k)
        return NeighbourBatch(
            address, found[0][1], Sparse(indptr, table.indices[entries], table.values[entries], cuts[-1])
        )

    group_pairs = shuffle(count * (count + 1) // 2, groups.members.flat_map(to_group_pairs))
    found = group_pairs.flat_map(partial(_candidates, groups.measure, k, rounds, allowed))
    return shuffle(count * rounds, found).map(merged)


def _candidates(
    measure: Measure, k: int | None, rounds: int, allowed: Array | None, group_pair: tuple[Any, ...]
) -> Iterator[tuple[int, Any]]:
    """One task's work: compare two groups both ways, and send off each member's k nearest in the other."""
    pair: list[Group] = group_pair[1]
    for queried, others in zip(pair, reversed(pair), strict=True):
        index, queries = queried.against(others, measure)
        if allowed is not None:
            index = index.among(allowed[others.first : others.first + index.size])
        for part, start, stop in even_parts(queries.table.n_rows, rounds):
            near = nearest(index, queries.take(np.arange(start, stop)), k)
            near = near._replace(indices=near.indices + np.uint32(others.first))
            yield queried.number * rounds + part, (others.number, queried.first + start, near)
