"""A ridge regression of each item on all the others, in closed form (Steck 2019)."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from alsoliked.algorithms.algorithm import Weighted
from alsoliked.algorithms.parameters import Automatic, number, rounded
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Scorer, State
from alsoliked.algorithms.scorers.item_weights import DenseWeights
from alsoliked.algorithms.shared.user_table import user_table
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.factorisation.inversion import invert_in_place
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.machine import require_memory
from alsoliked.progress import log


@register
@dataclass(frozen=True, kw_only=True)
class EASE(Weighted):
    """Item-to-item regression in closed form. Often the most accurate, up to some 10,000 items."""

    name = "ease"
    runs_on_spark = True
    regularization: float | Automatic = number(
        "auto", "The ridge penalty λ; auto grows with the data.", 1e-6, tune=(0.125, 0.25, 0.5, 1, 2, 4, 8)
    )
    max_items: int | Literal["all", "auto"] = number(
        "auto", "Only this many of the most popular items are modelled; auto: what memory_mb holds.",
        1, whole=True, words=("all",),
    )  # fmt: skip
    memory_mb: float = number(512.0, "Budget for the items × items table, where max_items is auto.", 1)

    @classmethod
    def default_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        found = cls.of_popular_items(data, min(10 * math.sqrt(len(data)), 4500) * effort ** (1 / 3))
        return [] if found is None else [found]

    @classmethod
    def of_popular_items(cls, data: Interactions, size: float) -> Self | None:
        """EASE on the most popular items alone, or None where those have under half of the interactions.

        Its time grows with the cube of the number of items, and rare items add little.

        Args:
            data: The training data.
            size: About how many items to model.
        """
        modelled = int(rounded(size))
        if modelled >= data.n_items:
            return cls() if cls().size(data) == data.n_items else cls(max_items="all")
        return cls(max_items=modelled) if _share_of_first(data, modelled) >= 0.5 else None

    def resolved_over(self, blocks: UserBlocks) -> Self:
        checked = super().resolved_over(blocks)
        if self.regularization != "auto":
            return checked
        weighting = checked.weights_for(blocks.data)
        (energy,) = blocks.total(lambda own: (float(np.sum(weighting.table(own).row_norms() ** 2)),))
        return replace(checked, regularization=max(1e-6, rounded(0.8 * energy / math.sqrt(blocks.n_pairs))))

    def size(self, data: Interactions) -> int:
        """How many of the most popular items are modelled."""
        if self.max_items == "all":
            return data.n_items
        return min(
            data.n_items,
            math.isqrt(int(self.memory_mb * 2**18)) if self.max_items == "auto" else self.max_items,
        )

    def learn_over(self, blocks: UserBlocks) -> State:
        data = blocks.data
        size = self.size(data)
        instead = "lower max_items or memory_mb, or use rp3beta or ials"
        require_memory(4.0 * size * size, f"ease on {size:,} items", instead)
        if size < data.n_items and self.max_items == "auto":
            share = _share_of_first(data, size)
            log.warning(
                f"ease keeps within {self.memory_mb:g} MB by modelling the {size:,} most popular of "
                f"{data.n_items:,} items ({share:.0%} of the interactions). Raise memory_mb for more."
            )
        weighting = self.weights_for(data)

        def modelled(own: Histories) -> Sparse:  # so that the other items' weights take no memory
            return weighting.table(own).first_columns(size)

        return self._solved(user_table(blocks, modelled).lower_gram(size))

    def _solved(self, gram: Array) -> State:
        """The state, worked out in place: `gram` is overwritten with the weights."""
        square = gram[:, : len(gram)]
        diagonal = np.diag_indices(len(gram))
        square[diagonal] += self.regularization
        with np.errstate(all="ignore"):
            invert_in_place(square)
        precisions = square[diagonal]
        if not ((precisions > 0).all() and np.isfinite(square.sum())):
            raise AlsoLikedError(
                f"ease: regularization={self.regularization} is too small for this data; raise it"
            )
        square /= -precisions
        square[diagonal] = 0
        return {"weights": gram}

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return DenseWeights(state, data, self.weights_for(data).evidence)


def _share_of_first(data: Interactions, n_items: int) -> float:
    """The share of all interactions that the first `n_items` items, the most popular, have."""
    return float(data.fitted_counts[:n_items].sum() / max(1, data.fitted_counts.sum()))
