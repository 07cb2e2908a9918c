"""The first stage: each of several algorithms proposes its best items for a history."""

from collections.abc import Sequence
from typing import NamedTuple

from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.algorithms.scorers.history_views import HistoryViews
from alsoliked.kernels.ranking.top_k import top_k_for
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.kernels.two_stage.candidates import merge_lists

_OTHERS_SHARE = 0.4  # of the first algorithm's number of proposals, for each of the others


class Candidates(NamedTuple):
    """The items that the second stage scores. No filter has a say in them, so no filter changes a score."""

    table: Sparse
    """A row for each history. An entry's value is the sum of its votes."""
    votes: Array
    """A row for each algorithm and a column for each entry: more for an earlier place in its list, or 0."""

    def where(self, keep: Array) -> "Candidates":
        """Only the entries that `keep` marks."""
        return Candidates(self.table.where(keep), self.votes[:, keep])


def proposal_sizes(n_scorers: int, size: int) -> list[int]:
    """How many items each algorithm proposes, where the first proposes `size`."""
    return [size] + [max(1, round(size * _OTHERS_SHARE))] * (n_scorers - 1)


def propose(
    scorers: Sequence[Scorer],
    sizes: list[int],
    views: HistoryViews,
    known: Array,
    slots: Array,
    *,
    seen: bool,
) -> Candidates:
    """The union of the scorers' lists for each history. A history with no like in it gets none.

    Args:
        scorers: The algorithms that propose.
        sizes: How many items each proposes.
        views: The histories.
        known: Which of the data's items the second stage can score.
        slots: The kernels' working memory.
        seen: Whether the items that a history bars may be proposed.
    """
    heaps = []
    for scorer, size in zip(scorers, sizes, strict=True):
        top = top_k_for(views.histories.barred(), size, known, include_seen=seen)
        scorer.offer_candidates(views, top)
        heaps.append(top.heaps)
    return Candidates(*merge_lists(heaps, views.has_likes, slots))
