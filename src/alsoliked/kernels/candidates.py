"""Work on each history's own few candidates: merging lists, and scoring those items alone.

Candidates are a `Sparse` with a row per history. Results have a column for each of its entries. `slots` is
working memory with a 0 for each item, and is all 0 again afterwards.
"""

import numpy as np

from alsoliked.kernels.heap import EMPTY, position_of
from alsoliked.kernels.jit import Array, float32, helper, inlined, int64, kernel
from alsoliked.kernels.simd import LANES, at, fma, greater, load, prefetch, splat, store, total
from alsoliked.kernels.sparse import Sparse

RANK_OFFSET = 3
"""The entry at place p of a list, from 0, gets the vote 1 / (p + RANK_OFFSET)."""


def new_slots(n_items: int) -> Array:
    """The working memory of the functions below."""
    return np.zeros(n_items, np.int32)


def merge_lists(heaps: list[Array], slots: Array) -> tuple[Sparse, Array]:
    """The union of several lists for each history, from their heaps, and each list's vote for each entry.

    An entry's value is the sum of its votes.
    """
    keys = np.concatenate([np.sort(each, axis=1) for each in heaps], axis=1)
    ends = np.cumsum([each.shape[1] for each in heaps])
    merged = Sparse(
        np.zeros(len(keys) + 1, np.int64), np.empty(keys.size, np.uint32), np.zeros(keys.size, np.float32), 0
    )
    votes = np.zeros((len(heaps), keys.size), np.float32)
    _merge(keys, ends, slots, merged, votes)
    size = merged.indptr[-1]
    return Sparse(merged.indptr, merged.indices[:size], merged.values[:size], len(slots)), votes[:, :size]


def table_sums(
    table: Sparse | Array, indptr: Array, items: Array, views: Array, candidates: Sparse, slots: Array
) -> Array:
    """Σ view[event] × table[event's item, candidate] for each view, and then a row with the largest entry.

    Args:
        table: Item-to-item weights, sparse or dense, over the leading items.
        indptr: Where each history's events start.
        items: Each event's item.
        views: A row of weights for each view, with a column for each event. Weights are 0 or more, and an
            event that has none in any view is passed over.
        candidates: The items to score.
        slots: Working memory.
    """
    size = len(candidates.indices)
    sums = np.zeros((len(views) + 1, size + LANES), np.float32)
    entries = np.zeros(int(candidates.lengths.max(initial=0)) + LANES + 1, np.float32)
    if isinstance(table, Sparse):
        _sparse_sums(table, indptr, items, views, candidates, slots, entries, sums)
    else:
        _dense_sums(table, indptr, items, views, candidates, entries, sums)
    return sums[:, :size]


def profile_dots(features: Sparse, indptr: Array, items: Array, views: Array, candidates: Sparse) -> Array:
    """For each view, Σ view[event] × (features of the event's item · features of the candidate).

    `features` has a row for each item, and there are at most LANES views. See `table_sums` for the rest.
    """
    dots = np.empty((len(candidates.indices), LANES), np.float32)
    places = np.zeros(features.n_cols, np.int32)
    most = min(features.n_cols, int((features.indptr[items + 1] - features.indptr[items]).sum()))
    profile, weights = np.empty((most + 1, LANES), np.float32), np.zeros(LANES, np.float32)
    _profile_dots(features, indptr, items, views, candidates, places, profile, weights, dots)
    return dots[:, : len(views)].T


def vector_dots(queries: Array, vectors: Array, candidates: Sparse) -> Array:
    """Each history's row of `queries` times each of its candidates' `vectors`; 0 for an item without one."""
    dots = np.zeros(len(candidates.indices), np.float32)
    _vector_dots(queries, vectors, candidates, dots)
    return dots


def candidate_of_events(indptr: Array, items: Array, candidates: Sparse, slots: Array) -> Array:
    """For each event, the entry of its own history's candidates that has the same item, or -1."""
    found = np.empty(len(items), np.int64)
    _match(indptr, items, candidates, slots, found)
    return found


@kernel
def _merge(keys: Array, ends: Array, slots: Array, merged: Sparse, votes: Array) -> None:
    size = 0
    for row in range(len(keys)):
        for source in range(len(ends)):
            for place in range(ends[source] - (ends[source - 1] if source else 0)):
                key = keys[row, ends[source] - 1 - place]
                if key == EMPTY:
                    break
                item = position_of(key)
                if slots[item] == 0:
                    merged.indices[size] = item
                    size += 1
                    slots[item] = size
                vote = float32(1 / (place + RANK_OFFSET))
                votes[source, slots[item] - 1] = vote
                merged.values[slots[item] - 1] += vote
        merged.indptr[row + 1] = size
        _number_candidates(merged, row, slots, int64(0))


@helper
def _number_candidates(candidates: Sparse, row: int, slots: Array, step: int) -> None:
    """Number one history's candidates from 1 in `slots` or, with a `step` of 0, clear them."""
    first = candidates.indptr[row]
    for place in range(candidates.indptr[row + 1] - first):
        slots[at(candidates.indices, first + place)] = step * (place + 1)


@inlined
def _is_viewed(views: Array, event: int) -> bool:
    weight = float32(0)
    for view in range(len(views)):
        weight += views[view, event]
    return bool(weight > 0)


@helper
def _add_entries(entries: Array, count: int, views: Array, event: int, sums: Array, first: int) -> None:
    """Add `entries[1:]`, which are 0 past `count`, to the sums of one history, and clear them."""
    width = sums.shape[1]
    for view in range(len(views)):
        weight = views[view, event]
        if weight > 0:
            for place in range(0, count, LANES):
                target = view * width + first + place
                store(sums, target, fma(splat(weight), load(entries, place + 1), load(sums, target)))
    for place in range(0, count, LANES):
        target = len(views) * width + first + place
        store(sums, target, greater(load(entries, place + 1), load(sums, target)))
        store(entries, place + 1, splat(0.0))


@kernel
def _sparse_sums(
    table: Sparse,
    indptr: Array,
    items: Array,
    views: Array,
    candidates: Sparse,
    slots: Array,
    entries: Array,
    sums: Array,
) -> None:
    for row in range(len(indptr) - 1):
        first, count = candidates.indptr[row], candidates.indptr[row + 1] - candidates.indptr[row]
        _number_candidates(candidates, row, slots, int64(1))
        for event in range(indptr[row], indptr[row + 1]):
            item = int64(at(items, event))
            if item < len(table.indptr) - 1 and _is_viewed(views, event):
                coming = at(table.indptr, min(at(items, min(event + 2, len(items) - 1)), table.n_cols))
                for line in range(0, 112, 16):
                    prefetch(table.indices, coming + line)
                    prefetch(table.values, coming + line)
                # Whatever is no candidate lands in entry 0, which spares a branch.
                for term in range(table.indptr[item], table.indptr[item + 1]):
                    entries[np.uint32(at(slots, at(table.indices, term)))] = at(table.values, term)
                _add_entries(entries, count, views, event, sums, first)
        _number_candidates(candidates, row, slots, int64(0))


@kernel
def _dense_sums(
    table: Array, indptr: Array, items: Array, views: Array, candidates: Sparse, entries: Array, sums: Array
) -> None:
    size, width = table.shape
    for row in range(len(indptr) - 1):
        first, count = candidates.indptr[row], candidates.indptr[row + 1] - candidates.indptr[row]
        for event in range(indptr[row], indptr[row + 1]):
            item = int64(at(items, event))
            if item < size and _is_viewed(views, event):
                for place in range(count):
                    column = int64(at(candidates.indices, first + place))
                    if column < size:
                        entries[np.uint64(place + 1)] = at(table, item * width + column)
                _add_entries(entries, count, views, event, sums, first)


@kernel
def _profile_dots(
    features: Sparse,
    indptr: Array,
    items: Array,
    views: Array,
    candidates: Sparse,
    places: Array,
    profile: Array,
    weights: Array,
    dots: Array,
) -> None:
    # The profile has a row for each feature that the history has, and a lane for each view. Row 0 stays 0.
    store(profile, 0, splat(0.0))
    for row in range(len(indptr) - 1):
        used = 0
        for event in range(indptr[row], indptr[row + 1]):
            if _is_viewed(views, event):
                for view in range(len(views)):
                    weights[view] = views[view, event]
                for term in range(features.indptr[items[event]], features.indptr[items[event] + 1]):
                    feature = at(features.indices, term)
                    if places[feature] == 0:
                        used += 1
                        places[feature] = used
                        store(profile, used * LANES, splat(0.0))
                    place, value = places[feature] * LANES, splat(at(features.values, term))
                    store(profile, place, fma(value, load(weights, 0), load(profile, place)))
        for entry in range(candidates.indptr[row], candidates.indptr[row + 1]):
            item, sums = candidates.indices[entry], splat(0.0)
            for term in range(features.indptr[item], features.indptr[item + 1]):
                place = at(places, at(features.indices, term)) * LANES
                sums = fma(splat(at(features.values, term)), load(profile, place), sums)
            store(dots, entry * LANES, sums)
        for event in range(indptr[row], indptr[row + 1]):
            for term in range(features.indptr[items[event]], features.indptr[items[event] + 1]):
                places[at(features.indices, term)] = 0


@kernel
def _vector_dots(queries: Array, vectors: Array, candidates: Sparse, dots: Array) -> None:
    width = vectors.shape[1]
    whole = width - width % LANES
    for row in range(len(queries)):
        for entry in range(candidates.indptr[row], candidates.indptr[row + 1]):
            item, sums = int64(at(candidates.indices, entry)), splat(0.0)
            if item < len(vectors):
                for factor in range(0, whole, LANES):
                    sums = fma(
                        load(queries, row * width + factor), load(vectors, item * width + factor), sums
                    )
                dot = total(sums)
                for factor in range(whole, width):
                    dot += at(queries, row * width + factor) * at(vectors, item * width + factor)
                dots[entry] = dot


@kernel
def _match(indptr: Array, items: Array, candidates: Sparse, slots: Array, found: Array) -> None:
    for row in range(len(indptr) - 1):
        _number_candidates(candidates, row, slots, int64(1))
        for event in range(indptr[row], indptr[row + 1]):
            slot = at(slots, at(items, event))
            found[event] = candidates.indptr[row] + slot - 1 if slot else -1
        _number_candidates(candidates, row, slots, int64(0))
