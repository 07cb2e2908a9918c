"""The relevant held-out items, and the metrics of lists. docs/evaluation.md has the definitions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from alsoliked.data.ids import Ids
from alsoliked.data.interactions import Interactions
from alsoliked.data.splits.folds import Fold, is_liked
from alsoliked.kernels.indptr import contains, pair_keys
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse, starts

LIST_METRICS = ("ndcg", "recall", "precision", "map", "mrr", "hit_rate")
NEW_USERS = "not in the training data"
NOTHING_RELEVANT = "with nothing relevant held out"
NOT_SAMPLED = "outside the random sample"


@dataclass(frozen=True, eq=False)
class Truth:
    """The ground truth: a row for each training user with a relevant held-out item."""

    users: Array
    """Their positions in the training side, ascending. In a replay, the rows are steps, and so are these."""
    relevant: Sparse
    """Their relevant items that the training side knows, as its positions, ascending."""
    counts: Array
    """Their numbers of relevant items, with those that the training side lacks."""
    left_out: dict[str, int]
    """How many users have no row, by reason. A reason is worded to follow a count, such as "12 users"."""

    @classmethod
    def of(
        cls,
        fold: Fold,
        liked_at: float | None = None,
        include_seen: bool = False,
        *,
        user_ids: Ids | None = None,
        item_ids: Ids | None = None,
    ) -> "Truth":
        """The ground truth of a fold.

        Args:
            fold: The training and test sides.
            liked_at: The lowest relevant value. By default a like on the rating scale, or any implicit value.
            include_seen: Whether an item that the user has in training can be relevant.
            user_ids: The users to judge, where they are not those of the training side.
            item_ids: The items that lists can hold, where there are more than the training side has.
        """
        train, test = fold.train, fold.test
        user_ids, item_ids = user_ids or train.users, item_ids or train.items
        users, items = user_ids.positions(test["user"]), item_ids.positions(test["item"])
        newcomers = test["user"].filter(users < 0).n_unique()
        wanted = (users >= 0) & is_liked(test["value"].to_numpy(), train, liked_at)
        users, items = users[wanted], items[wanted]
        if not include_seen and user_ids is train.users:
            unseen = ~train.has_goal(users, items)
            users, items = users[unseen], items[unseen]
        counts = np.bincount(users, minlength=len(user_ids))
        judged = np.flatnonzero(counts).astype(np.int32)
        users, items = users[items >= 0], items[items >= 0]
        indptr = starts(np.bincount(users, minlength=len(user_ids))[judged])
        ordered = np.sort(users.astype(np.int64) << 32 | items) & 0xFFFFFFFF
        relevant = Sparse.of(indptr, ordered, np.ones(len(items), np.float32), len(item_ids))
        left_out = {NEW_USERS: newcomers, NOTHING_RELEVANT: len(user_ids) - len(judged)}
        return cls(judged, relevant, counts[judged], {why: count for why, count in left_out.items() if count})

    def __len__(self) -> int:
        return len(self.users)

    def sample(self, n: int, seed: int = 0) -> "Truth":
        """At most `n` of the users. With one seed, a smaller sample lies within a larger one."""
        if n >= len(self):
            return self
        chosen = self.take(np.sort(np.random.default_rng(seed).permutation(len(self))[:n]))
        passed_over = self.left_out.get(NOT_SAMPLED, 0) + len(self) - n
        return replace(chosen, left_out=self.left_out | {NOT_SAMPLED: passed_over})

    def take(self, rows: Array) -> "Truth":
        """Only these `rows`, in this order."""
        return Truth(self.users[rows], self.relevant.take(rows), self.counts[rows], self.left_out)

    def hits(self, positions: Array) -> Array:
        """Whether each entry of `positions`, which has a list for each of `users`, is a relevant item."""
        return contains(self._keys, (np.arange(len(self))[:, None] << 32) + positions)

    @cached_property
    def _keys(self) -> Array:
        return pair_keys(self.relevant.indptr, self.relevant.indices)


def ndcg(positions: Array, truth: Truth, n: int) -> Array:
    """Each user's NDCG at `n`. `positions` has a list of items for each of `truth.users`, padded with -1."""
    return _ndcg(truth.hits(positions[:, :n]), truth.counts, n)


def list_metrics(positions: Array, truth: Truth, n: int) -> dict[str, Array]:
    """Each of LIST_METRICS at `n`, for each user. `positions` and `truth` are as in `ndcg`."""
    hits = truth.hits(positions[:, :n])
    found, reciprocals = hits.sum(axis=1), hits / np.arange(1, hits.shape[1] + 1)
    return {
        "ndcg": _ndcg(hits, truth.counts, n),
        "recall": found / truth.counts,
        "precision": found / n,
        "map": (reciprocals * hits.cumsum(axis=1)).sum(axis=1) / np.minimum(truth.counts, n),
        "mrr": reciprocals.max(axis=1, initial=0),
        "hit_rate": (found > 0).astype(np.float64),
    }


def random_ndcg(relevant: Array, n_items: int, n: int) -> Array:
    """The expected NDCG at `n` of a random order of `n_items`, for users with these `relevant` counts."""
    ideal = (1 / np.log2(np.arange(min(n, n_items)) + 2)).cumsum()
    return relevant / n_items * ideal[-1] / ideal[np.minimum(relevant, len(ideal)) - 1]  # type: ignore[no-any-return]


def self_information(train: Interactions, n_items: int) -> Array:
    """The novelty in bits of each of `n_items`: -log2 of the share of the users of `train` who have it."""
    counts = np.pad(train.item_counts, (0, n_items - train.n_items))
    return np.log2(train.n_users / np.maximum(counts, 1))


def _ndcg(hits: Array, counts: Array, n: int) -> Array:
    possible = np.minimum(counts, n)
    discounts = 1 / np.log2(np.arange(max(hits.shape[1], possible.max(initial=0))) + 2)
    gains = (hits * discounts[: hits.shape[1]]).sum(axis=1)
    # Two orders of adding up can leave a perfect list a rounding error above 1.
    return np.minimum(gains / discounts.cumsum()[possible - 1], 1)  # type: ignore[no-any-return]
