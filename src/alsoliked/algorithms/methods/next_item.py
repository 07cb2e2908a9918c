"""What tends to come next, from sparse counts of which items follow which."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np

from alsoliked.algorithms.algorithm import Weighted
from alsoliked.algorithms.parameters import number
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Scorer, State
from alsoliked.algorithms.scorers.item_weights import SparseWeights, sparse_state
from alsoliked.algorithms.shared.weighting import Weighting
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions, count
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.kernels.ranking.top_k import close, each_barring, new_top_k, offer_product, offer_sparse
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.similarity.transitions import REACH, Timeline, count_transitions
from alsoliked.kernels.sparse import Sparse

_DAMPING = 3  # added to an item's number of users, so that one coincidence between rare items counts little
_HOPS_THROUGH = 30  # the strongest followers of an item, whose own followers are added to its row
_COUNTS_AT_ONCE = 10_000_000  # bounds the memory of the counts that have yet to be pruned
_FORGOTTEN_AFTER = 5  # times `memory`: by then an event's weight is under 1%


@register
@dataclass(frozen=True, kw_only=True)
class NextItem(Weighted):
    """What tends to follow the latest items of a history. It needs order, and suits any catalogue."""

    name = "next-item"
    needs_order = True
    runs_on_spark = True
    memory: float = number(
        2.5, "An event this many steps back counts 1/e of the latest.", 0.01, 1e4, tune=(0.5, 1, 2.5, 6, 15)
    )
    window: int = number(8, "Items up to this many steps apart are counted.", 1, 100, whole=True)
    reverse: float = number(0.33, "The share of the counts that is taken from the reverse order.", 0, 1)
    hop: float = number(0.7, "The weight of what follows an item's followers.", 0, 100, tune=(0, 0.7, 2))
    popularity: float = number(0.25, "Scores are multiplied by popularity to this power.", 0, 1)
    k: int = number(200, "Followers kept for each item.", 1, whole=True)

    @classmethod
    def default_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        return [cls()]

    def learn_over(self, blocks: UserBlocks) -> State:
        n_items, weighting = blocks.data.n_items, self.weights_for(blocks.data)
        users, n_events, n_steps = blocks.total(partial(_sizes, n_items))
        paired_with = 2 * min(REACH, self.window * n_events / max(1, n_steps))
        row_scales = ((users + _DAMPING) ** -0.5).astype(np.float32)
        column_scales = row_scales * ((users + 1) ** self.popularity).astype(np.float32)
        work = np.minimum(users * paired_with, n_items).cumsum() // _COUNTS_AT_ONCE
        parts = []
        for first, last in pairwise([0, *(np.flatnonzero(np.diff(work)) + 1).tolist(), n_items]):
            (counts,) = blocks.total(partial(self._counts, weighting, first, last, n_items))
            part = Sparse.of(
                counts.indptr,
                counts.indices.astype(np.int32, copy=False).view(np.uint32),
                counts.data,
                n_items,
            )
            part = _strongest(part.with_values(part.values * column_scales[part.indices]), self.k)
            parts.append(part.with_values(part.values * part.spread(row_scales[first:last])))
        direct = Sparse.stacked(parts, n_items)
        return sparse_state(self._with_second_hop(direct) if self.hop else direct)

    def scorer(self, state: State, data: Interactions) -> Scorer:
        phrase = "often follows {}" if self.reverse < 0.5 else "often goes with {}"
        return SparseWeights(state, data, partial(self._evidence, self.weights_for(data)), phrase)

    def _counts(
        self, weighting: Weighting, first: int, last: int, n_items: int, histories: Histories
    ) -> tuple[Any]:
        """Count how often each item follows each of the items from `first` up to `last`."""
        from scipy.sparse import csr_array

        events = histories.events
        weights = _event_weights(weighting, histories)
        # A basket counts as one event, however many items it holds.
        basket = events.starts_step().cumsum() - 1
        weights /= np.sqrt(np.bincount(basket).astype(np.float32))[basket]
        timeline = Timeline.of(events.indptr, events.items, events.steps, weights, self.window)
        counts = count_transitions(timeline, first, last, n_items, self.reverse)
        # With 32-bit indices, SciPy copies nothing.
        arrays = counts.values, counts.indices.view(np.int32), counts.indptr.astype(np.int32)
        return (csr_array(arrays, (last - first, n_items)),)

    def _with_second_hop(self, direct: Sparse) -> Sparse:
        """Each row, plus `hop` times the weighted mean of the rows of its strongest followers."""
        size, near = direct.n_rows, _strongest(direct, _HOPS_THROUGH)
        shares = self.hop * near.values / near.spread(near.row_sums())
        steps = Sparse.of(
            near.indptr + np.arange(size + 1),
            np.insert(near.indices, near.indptr[:-1], np.arange(size)),
            np.insert(shares, near.indptr[:-1], 1),
            size,
        )
        blocks = []
        for start in range(0, size, rows := 1 + _COUNTS_AT_ONCE // min(self.k, size)):
            items = np.arange(start, min(start + rows, size))
            top = new_top_k(len(items), self.k, np.ones(size, np.bool_), each_barring(items))
            offer_product(top, steps.rows(start, start + len(items)), direct)
            blocks.append(close(top).as_sparse(size))
        return Sparse.stacked(blocks, size)

    def _evidence(self, weighting: Weighting, histories: Histories, n_items: int) -> Sparse:
        """Weigh each event of the histories, with a weight that decays with every step since."""
        events = histories.events
        back = events.steps_back()
        weights = np.exp(back * np.float32(-1 / self.memory), dtype=np.float32) * _event_weights(
            weighting, histories
        )
        table = Sparse.of(events.indptr, events.items, weights, n_items)
        return table.where((back <= _FORGOTTEN_AFTER * self.memory) & (events.items < n_items))


def _sizes(n_items: int, histories: Histories) -> tuple[Array, int, int]:
    """Count each item's users, all events, and all steps (a step is a user's simultaneous events)."""
    events = histories.events
    return count(histories.table.indices, n_items), len(events), int(events.starts_step().sum())


def _event_weights(weighting: Weighting, histories: Histories) -> Array:
    """Each event's weight. A dislike has none: it neither follows anything nor promotes anything."""
    events = histories.events
    return np.maximum(weighting.aged(weighting.weights(events.values), events.times, histories.clock), 0)


def _strongest(table: Sparse, k: int) -> Sparse:
    """The `k` largest entries of each row."""
    longest, blocks = int(table.lengths.max(initial=1)), []
    for start in range(0, table.n_rows, rows := 1 + _COUNTS_AT_ONCE // max(1, min(k, longest))):
        part = table.rows(start, min(start + rows, table.n_rows))
        top = new_top_k(part.n_rows, min(k, longest), np.ones(table.n_cols, np.bool_))
        offer_sparse(top, part, 0.0)
        blocks.append(close(top).as_sparse(table.n_cols))
    return Sparse.stacked(blocks, table.n_cols)
