"""How much each interaction counts: by its value, and by its age."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from alsoliked.data import durations
from alsoliked.data.clock import Clock
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions, count
from alsoliked.data.scale import Scale
from alsoliked.errors import unknown
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.kernels.weights import only_rows_with_a_like, signed_weights

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_HALVINGS = 30  # products of older weights would fall out of float32's range
_HEAVIEST = 1e9  # and those of heavier ones would overflow it


@dataclass(frozen=True)
class Weighting:
    """Turns the value and the age of each interaction into the weight that an algorithm uses."""

    kind: str
    """binary, log, raw or signed."""
    scale: Scale | None = None
    half_life: float | None = None
    """In seconds."""
    clock: Clock | None = None

    @classmethod
    def of(cls, kind: str, half_life: str | None, data: Interactions) -> "Weighting":
        if half_life is None:
            return cls(kind, data.scale)
        return cls(kind, data.scale, durations.seconds(half_life, "half_life"), data.clock)

    def table(self, histories: Histories) -> Sparse:
        memo = {} if histories.memo is None else histories.memo
        if (table := memo.get(self._key)) is None:
            weights = self.aged(self.weights(histories.table.values), histories.times, histories.clock)
            table = memo[self._key] = histories.table.with_values(weights)
        return table

    def evidence(self, histories: Histories, n_items: int) -> Sparse:
        """Weigh the histories' first `n_items` items for scoring. A history of only dislikes gets zeros."""
        memo = {} if histories.memo is None else histories.memo
        if (table := memo.get((self._key, n_items))) is None:
            table = self.table(histories).first_columns(n_items)
            table = memo[self._key, n_items] = only_rows_with_a_like(table) if self.scale else table
        return table

    def likes(self, histories: Histories) -> Sparse:
        """Only the positive weights: the edges of the user-item graph."""
        table = self.table(histories)
        return table.where(table.values > 0)

    def weights(self, values: Array) -> Array:
        bounds = self._dislike_and_like
        if self.kind == "binary" or (bounds and self.kind == "signed" and bounds[1] <= bounds[0]):
            return np.ones(len(values), np.float32)
        if bounds and self.kind == "signed":
            return signed_weights(values, *bounds)
        if bounds and np.isnan(values.sum()):
            # Seen but not rated: halfway between a dislike and a like.
            values = np.where(np.isnan(values), np.float32(sum(bounds) / 2), values)
        if self.kind == "log":
            return np.log1p(np.maximum(values, 0)) / np.float32(np.log(2))
        return values if values.max(initial=0) <= _HEAVIEST else np.minimum(values, _HEAVIEST)

    @cached_property
    def _key(self) -> str:
        """The key in `Histories.memo`. Weightings of one model share it if they give the same weights."""
        return f"{self.kind} {self.scale} {self.half_life}"

    @cached_property
    def _dislike_and_like(self) -> tuple[float, float] | None:
        return None if self.scale is None else (float(self.scale.disliked_at), float(self.scale.liked_at))

    def aged(self, weights: Array, times: Array | None, clock: Clock | None = None) -> Array:
        """`weights` halved for each half-life of age, by a later `clock` if any. An unknown time is now."""
        if self.half_life is None or self.clock is None or times is None:
            return weights
        halvings: Array = (clock or self.clock).age(times, np.float32)
        halvings /= np.float32(-self.half_life)
        decay: Array = np.exp2(np.maximum(halvings, -MOST_HALVINGS, out=halvings), out=halvings)
        decay *= weights
        return decay


def default_weighting(data: Interactions) -> str:
    """signed for ratings, log where the user has weighed the kinds of event, and otherwise binary."""
    return "signed" if data.scale else "log" if data.event_weights else "binary"


def weight_matrix(
    data: Interactions, histories: Histories | None = None, weighting: str = "auto"
) -> "csr_array":
    """Interactions as a SciPy sparse array of weights, with a column for each item of `data`.

    Args:
        data: The training data, or the model's.
        histories: The rows. By default, every user of `data`.
        weighting: "binary", "log", "raw" or "signed". Under "auto", as for the built-in algorithms, a
            dislike is 0 or less, and an event that was given more weight counts more.
    """
    from scipy.sparse import csr_array

    if weighting not in (kinds := ("auto", "binary", "log", "raw", "signed")):
        raise unknown("weighting", weighting, kinds)
    kind = default_weighting(data) if weighting == "auto" else weighting
    table = Weighting(kind, data.scale).table(Histories.of(data) if histories is None else histories)
    return csr_array((table.values, table.indices, table.indptr), (table.n_rows, data.n_items), copy=True)


def likes_of(values: Array, data: Interactions) -> Array:
    """How much pairs with these `values` count towards popularity: 1 for a like, or for having the item.

    Under event weights, a user counts in full once their events add up to the heaviest weight.
    """
    if data.scale:
        return values >= np.float32(data.scale.liked_at)
    if data.event_weights and (heaviest := max(data.event_weights.values())) > 0:
        return np.minimum(values / np.float32(heaviest), 1)
    return np.ones(len(values), np.bool_)


def popularity(data: Interactions, half_life: str | None) -> Array:
    """Each item's number of users who liked it (for implicit feedback: who have it), less with age."""
    if not (data.scale or data.event_weights or half_life):
        return data.item_counts.astype(np.float32)
    weights = Weighting.of("binary", half_life, data).aged(likes_of(data.values, data), data.times)
    return count(data.indices, data.n_items, weights).astype(np.float32)


def fitted_popularity(data: Interactions, half_life: str | None) -> Array:
    """`popularity`, including that of `data.absent_totals`, which must have the same `half_life`."""
    liked, absent = popularity(data, half_life), data.absent_totals
    counted_at = np.full(len(absent.popularity), absent.counted_at, np.float64)
    liked[: len(counted_at)] += Weighting.of("binary", half_life, data).aged(absent.popularity, counted_at)
    return liked
