"""Whether a new fit, on new data or with another algorithm, makes clearly worse lists than a model's."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.composite import Composite
from alsoliked.data.building import rebuilt
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.splits.at_random import AtRandom
from alsoliked.data.splits.by_latest_share import ByLast
from alsoliked.data.splits.choosing import choose_split
from alsoliked.data.splits.folds import Fold, is_liked, of_users, training_side
from alsoliked.data.splits.id_hashes import id_draws
from alsoliked.data.splits.replay import Replay, ReplayFold
from alsoliked.data.splits.split import Split
from alsoliked.errors import AlsoLikedError
from alsoliked.evaluation.metrics import Truth, ndcg
from alsoliked.evaluation.replaying import Replayer, ReplayHoldout
from alsoliked.evaluation.settings import Settings
from alsoliked.kernels.indptr import contains
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model import queries
from alsoliked.model.fitting import fit_with, parse_spec
from alsoliked.model.model import Model
from alsoliked.progress import notices, task
from alsoliked.ranking.filters import Filters
from alsoliked.ranking.two_stage.algorithm import TwoStage
from alsoliked.tuning.auto import Auto

_SMALL_CHANGE = 0.1  # if a smaller share of the pairs is new or changed, the same algorithm is not compared
_CLEARLY_WORSE = 0.1  # a relative loss of NDCG; it must also be past two standard errors
_MOST_PAIRS = 4_000_000  # past this, the comparison works on a sample of the users
_ENOUGH_USERS, _MOST_USERS = 300, 2_000  # bounds on the users that are tested in each fold of each data set
_FEWEST_USERS = 30  # with fewer test users in all, no comparison is made
_LEAST_PAST = 0.7  # the share of the old rows before a replayed period that the new data must have
_N = 10


def worse_fit(old: Model, new: Model) -> str | None:
    """How `new` is clearly worse than `old`, in words. None if it is not, or if that cannot be told."""
    comparison = _compare(old, new) if _may_be_worse(old, new) else None
    return str(comparison) if comparison and comparison.is_clearly_worse else None


def _may_be_worse(old: Model, new: Model) -> bool:
    """Whether the models are worth comparing. A refitted baseline is not, since it only counts."""
    if (old.data.scale and old.data.scale.high) != (new.data.scale and new.data.scale.high):
        return False  # one model could not read the values in the other's histories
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
        keys.append(np.sort(pairs << 1 | is_liked(data.values, new)))
    return bool(contains(*keys).mean() < 1 - _SMALL_CHANGE)


@dataclass(frozen=True)
class Comparison:
    """The NDCG of the same users' lists under the old and the new fit."""

    split: Split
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
            f"the new fit scores {self.new.mean():.3f} NDCG@{_N} and the old one {self.old.mean():.3f}, "
            f"for {len(self.new):,} lists with {self.split} held out"
        )


def training_split(model: Model) -> Split:
    """Choose the split that matches the task which `model` was trained or tuned for.

    An algorithm that the user simply named has no such task. For sequential data its target is the next item.
    Otherwise the targets are each user's latest items, which gives more test cases than a split by time.
    """
    data, kind, period, repeats = model.data, None, None, model.filters.include_seen
    tuner = parse_spec(model.notes["search"]["spec"]) if "search" in model.notes else None
    if two_stage := _two_stage_in(model.algorithm):
        own = two_stage.training_split
        kind, period, repeats = own.kind, own.period if own.kind in ("time", "replay") else None, own.repeats
    elif isinstance(tuner, Auto) and tuner.split != "auto":
        kind = tuner.split
    try:
        split = choose_split(data, kind, test_period=period, include_seen=repeats)
    except AlsoLikedError:  # the data no longer allows the split that was once asked for
        return AtRandom()
    return ByLast() if split.kind == "time" and not (two_stage or tuner) else split


def _two_stage_in(algorithm: Algorithm) -> TwoStage | None:
    """The two-stage model that `algorithm` is, or has among its parts."""
    if isinstance(algorithm, TwoStage):
        return algorithm
    parts = algorithm.child_algorithms if isinstance(algorithm, Composite) else ()
    return next(filter(None, map(_two_stage_in, parts)), None)


def _compare(old: Model, new: Model) -> Comparison | None:
    """Fit each model's algorithm to its data again, without the same held-out pairs, and judge both fits.

    Half of the cases are held out of the old data, and half out of the new. Judging on the new alone would
    pass data that has turned to noise, and on the old alone would fail a model that has rightly moved on.
    None means that there are too few cases to tell.
    """
    sides, split = [old.data, new.data], training_split(new)
    if any(map(split.unmet_need, sides)):
        split = AtRandom()
    if (share := _MOST_PAIRS / max(map(len, sides))) < 1:
        sides = [_sample(side, share) for side in sides]
    if isinstance(split, Replay):
        return _compare_replays(sides, (old.algorithm, new.algorithm), split, old.filters.include_seen)
    common = sides[1].users.values.filter(sides[0].users.positions(sides[1].users.values) >= 0)
    common = common.gather(np.random.default_rng(0).permutation(len(common)))
    folds: list[Fold] = []
    for pair in zip(split.folds(sides[0]), split.folds(sides[1]), strict=True):
        users = [_recent(sides[half], _testable(fold, common[half::2])) for half, fold in enumerate(pair)]
        if size := min(map(len, users)):  # equal halves, so that neither fit is favoured by its own data
            folds += [_of_users(fold, own[:size]) for fold, own in zip(pair, users, strict=True)]
    if sum(fold.train.n_users for fold in folds) < _FEWEST_USERS:
        return None
    with task("Comparing with the old model"), notices(shown=False):
        fits = zip(sides, (old.algorithm, new.algorithm), strict=True)
        return Comparison(
            split, *(_per_user_ndcg(*fit, split, folds, old.filters.include_seen) for fit in fits)
        )


def _compare_replays(
    sides: list[Interactions], algorithms: tuple[Algorithm, Algorithm], split: Replay, include_seen: bool
) -> Comparison | None:
    """Replay the last period of the old data, and that of the new, through both algorithms.

    Each is fitted to what its own data has from before the period. A period is passed over if the two fits
    would be nearly the same, or if the new data does not reach back far enough for a fair fit.
    """
    settings = Settings((_N,), None, Filters(include_seen=include_seen), _MOST_USERS, 0, {}, False)
    scores: tuple[list[Array], list[Array]] = [], []
    with task("Comparing with the old model"), notices(shown=False):
        for side in sides:
            cut_off = split.edges(side, 1)[0]
            old, new = pasts = [_until(each, cut_off) for each in sides]
            is_alike = algorithms[0] == algorithms[1] and not _is_much_changed(old, new)
            if is_alike or not len(old) or len(new) < _LEAST_PAST * len(old):
                continue
            (fold,) = replace(split, repeats=split.repeats and include_seen).folds(side)
            assert isinstance(fold, ReplayFold)
            holdout = ReplayHoldout.replaying(fold, settings)
            # One list for each user, since the test of the difference takes the lists as independent.
            shuffled = np.random.default_rng(0).permutation(len(holdout.truth))
            rows = np.sort(shuffled[holdout.user_ids.gather(shuffled).arg_unique().to_numpy()])
            if len(rows) >= _FEWEST_USERS:
                for own, past, algorithm in zip(scores, pasts, algorithms, strict=True):
                    own.append(_replayed_ndcg(fit_with(past, algorithm, settings.filters), holdout, rows))
    return Comparison(split, *map(np.concatenate, scores)) if scores[0] else None


def _until(data: Interactions, cut_off: float) -> Interactions:
    table = data.event_table()
    assert table.rows.times is not None
    return training_side(data, table.where(~(table.rows.times > cut_off)))


def _replayed_ndcg(model: Model, holdout: ReplayHoldout, rows: Array) -> Array:
    own = holdout.numbered_as(model.data)
    own = replace(own, truth=own.truth.take(rows))
    return ndcg(Replayer(model, own).lists(0, len(rows), _N).positions, own.truth, _N)


def _sample(data: Interactions, share: float) -> Interactions:
    """A share of the users that is chosen by id, and so is the same on both sides."""
    table = data.event_table()
    is_drawn = np.append(id_draws(table.users, np.uint64(0)) < share * 2.0**64, True)  # guests stay
    return rebuilt(data, table.where(is_drawn[table.rows.users]))


def _testable(fold: Fold, users: pl.Series) -> pl.Series:
    """Those of `users` who have both a history and a target in `fold`."""
    with_targets = Truth.of(fold, include_seen=True).users
    return users.filter(np.isin(fold.train.users.positions(users), with_targets))


def _recent(data: Interactions, users: pl.Series) -> pl.Series:
    """Choose the most recently active third of `users`, latest first, since the others' targets are old."""
    if not data.is_timed:
        return users[:_MOST_USERS]
    histories, last_active = Histories.of(data, data.users.positions(users)), np.zeros(len(users))
    assert histories.times is not None
    np.fmax.at(last_active, histories.table.spread(np.arange(len(users))), histories.times)
    count = min(max(len(users) // 3, _ENOUGH_USERS), _MOST_USERS)
    return users.gather(np.argsort(-last_active, kind="stable")[:count])


def _of_users(fold: Fold, users: pl.Series) -> Fold:
    """The part of `fold` that is about `users`: their histories, and their held-out pairs."""
    train = of_users(fold.train, np.sort(fold.train.users.positions(users)))
    return Fold(train, fold.test.filter(train.users.positions(fold.test["user"]) >= 0), fold.label)


def _per_user_ndcg(
    data: Interactions, algorithm: Algorithm, split: Split, folds: list[Fold], include_seen: bool
) -> Array:
    """The NDCG of every user of `folds`, under `algorithm` fitted to `data` without their held-out pairs.

    What comes next, or in the next period, depends on the moment, so there a history comes from its fold and
    ends just before the targets. Otherwise it is all that the fit has of the user, so that damage to the
    histories counts too.
    """
    table = data.event_table()
    held = pl.concat(fold.test.select("user", "item").cast(pl.String) for fold in folds)
    held_keys = table.users.positions(held["user"]).astype(np.int64) << 32 | table.items.positions(
        held["item"]
    )
    keys = table.rows.users.astype(np.int64) << 32 | table.rows.items
    engine = fit_with(rebuilt(data, table.where(~np.isin(keys, held_keys))), algorithm, Filters()).engine
    scores = []
    for fold in folds:
        truth = Truth.of(fold, include_seen=True, item_ids=engine.data.items)
        if split.kind in ("next", "time"):
            histories = queries.of_table(engine.data, fold.train)
        else:
            histories = Histories.of(engine.data, engine.data.users.positions(fold.train.users.values))
        lists = engine.rank(histories, _N, include_seen=include_seen)
        scores.append(ndcg(lists.positions[truth.users], truth, _N))
    return np.concatenate(scores)
