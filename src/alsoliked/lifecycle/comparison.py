"""Whether a new fit, on new data or with another algorithm, makes clearly worse lists than a model's."""

import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.data.building import rebuilt
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.ordering import counted
from alsoliked.data.splits.folds import Fold
from alsoliked.data.splits.plans import is_liked
from alsoliked.evaluation.metrics import Truth, ndcg
from alsoliked.kernels.indptr import contains
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.fitting import fit_with
from alsoliked.model.model import Model
from alsoliked.progress import notices, task
from alsoliked.ranking.filters import Filters

_SMALL_CHANGE = 0.1  # a share of new or changed pairs that is not worth two more fits
_CLEARLY_WORSE = 0.1  # a relative loss of NDCG; it must also be past two standard errors
_MOST_PAIRS = 4_000_000  # past this, the comparison works on a sample of the users
_ENOUGH_USERS, _MOST_USERS = 300, 2_000  # judged for each side
_FEWEST_USERS = 30  # in all, below which nothing can be told
_N = 10


def worse_fit(old: Model, new: Model) -> str | None:
    """How `new` is clearly worse than `old`, in words. None if it is not, or if that cannot be told."""
    comparison = _compare(old, new.data, new.algorithm) if _may_be_worse(old, new) else None
    return str(comparison) if comparison and comparison.is_clearly_worse else None


def _may_be_worse(old: Model, new: Model) -> bool:
    """Whether there is any point in comparing. A baseline only counts, so the newer counts are right."""
    if new.algorithm != old.algorithm:
        return True
    return not new.algorithm.is_baseline and _is_much_changed(old.data, new.data)


def _is_much_changed(old: Interactions, new: Interactions) -> bool:
    """Whether enough pairs are new, or liked where they were not, for the same algorithm to do worse."""
    if not len(old):
        return False
    keys = []
    for data in (old, new):
        users, items = new.users.positions(data.users.values), new.items.positions(data.items.values)
        pairs = users.astype(np.int64)[data.pair_users()] << 32 | items[data.indices]
        keys.append(np.sort(pairs << 1 | is_liked(data.values, new, None)))
    return bool(contains(*keys).mean() < 1 - _SMALL_CHANGE)


@dataclass(frozen=True)
class Comparison:
    """The NDCG of the same users' lists under the old and the new fit."""

    old: Array
    new: Array

    @property
    def is_clearly_worse(self) -> bool:
        """Whether the new fit loses by much, and by more than chance."""
        losses = self.old - self.new
        margin = max(2 * losses.std() / np.sqrt(len(losses)), _CLEARLY_WORSE * self.old.mean())
        return bool(losses.mean() > margin)

    def __str__(self) -> str:
        return (
            f"the new fit scores {self.new.mean():.3f} NDCG@{_N} on the latest interactions of "
            f"{len(self.new):,} users, and the old one {self.old.mean():.3f}"
        )


def _compare(old: Model, data: Interactions, algorithm: Algorithm) -> Comparison | None:
    """Fit the old algorithm to the old data and `algorithm` to `data`, both without the same recent pairs.

    Half of the judged users have their latest pairs in the old data held out, and half those in the new.
    Judging on the new alone would pass data that has turned to noise, and on the old alone would fail a model
    that has rightly moved on. None means that too few users are in both to tell.
    """
    sides = [old.data, data]
    share = _MOST_PAIRS / max(map(len, sides))
    if share < 1:
        sides = [_sample(side, share) for side in sides]
    common = sides[1].users.values.filter(sides[0].users.positions(sides[1].users.values) >= 0)
    common = common.gather(np.random.default_rng(0).permutation(len(common)))
    held = pl.concat(_latest_pairs(side, _recent(side, common[half::2])) for half, side in enumerate(sides))
    if (users := held["user"].unique().sort()).len() < _FEWEST_USERS:
        return None
    with task("Comparing with the old model"), notices(shown=False):
        fits = zip(sides, (old.algorithm, algorithm), strict=True)
        return Comparison(*(_per_user_ndcg(*fit, held, users, old.filters.include_seen) for fit in fits))


def _sample(data: Interactions, share: float) -> Interactions:
    """A share of the users that is chosen by id, and so is the same on both sides."""
    table = data.event_table()
    draws = np.array([zlib.crc32(user.encode()) for user in table.users.spellings()] + [0]) / 2**32
    return rebuilt(data, table.where(draws[table.rows.users] < share))


def _recent(data: Interactions, users: pl.Series) -> pl.Series:
    """The most recently active third of `users`. The latest items of the others are long past."""
    if not data.is_timed:
        return users[:_MOST_USERS]
    rows, last_active = data.rows(data.users.positions(users)), np.zeros(len(users))
    assert rows.times is not None
    np.fmax.at(last_active, rows.users, rows.times)
    count = min(max(len(users) // 3, _ENOUGH_USERS), _MOST_USERS)
    return users.gather(np.argsort(-last_active, kind="stable")[:count])


def _latest_pairs(data: Interactions, users: pl.Series) -> pl.DataFrame:
    """Up to a fifth of what each user liked, and at most five items: the latest or, with no order, any."""
    rows = data.rows(data.users.positions(users))
    rows = rows.take(counted(rows) if data.feedback == "implicit" else is_liked(rows.values, data, None))
    frame = pl.DataFrame({"user": users.gather(rows.users), "item": data.items.take(rows.items)}).cast(
        pl.String
    )
    if not data.ordered:
        draws = np.random.default_rng(0).random(len(rows))
        frame = frame[np.lexsort([draws] if rows.times is None else [draws, np.nan_to_num(rows.times)])]
    from_last = pl.int_range(pl.len(), 0, -1).over("user")
    count = pl.len().over("user")
    pairs = frame.unique(keep="last", maintain_order=True)
    return pairs.filter(count > 1, from_last <= (count // 5).clip(1, 5))


def _per_user_ndcg(
    data: Interactions, algorithm: Algorithm, held: pl.DataFrame, users: pl.Series, include_seen: bool
) -> Array:
    """The NDCG of each of `users`, after a fit without the `held` pairs. 0 for those left with no history."""
    table = data.event_table()
    held_keys = table.users.positions(held["user"]).astype(np.int64) << 32 | table.items.positions(
        held["item"]
    )
    keys = table.rows.users.astype(np.int64) << 32 | table.rows.items
    engine = fit_with(rebuilt(data, table.where(~np.isin(keys, held_keys))), algorithm, Filters()).engine
    train = engine.data
    truth = Truth.of(Fold(train, held.with_columns(value=1.0), "recent"), liked_at=1.0)
    lists = engine.rank(Histories.of(train, truth.users), _N, include_seen=include_seen)
    scores = np.zeros(train.n_users + 1)
    scores[truth.users] = ndcg(lists.positions, truth, _N)
    return scores[train.users.positions(users)]
