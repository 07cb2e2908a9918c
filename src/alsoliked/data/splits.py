"""Dividing interactions into a side to fit on and a side to test on.

Every kind yields its folds one at a time. `plans.choose_plan` picks the kind that suits the data.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import polars as pl

from alsoliked.data import durations
from alsoliked.data.building import Rows, build, build_rows
from alsoliked.data.ids import normalise, same_type
from alsoliked.data.interactions import Interactions
from alsoliked.data.read_report import ReadReport
from alsoliked.data.scale import Scale
from alsoliked.data.shuffling import pair_draws
from alsoliked.data.slices import SLICE, in_slices
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.jit import Array

TEST_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Fold:
    train: Interactions
    """As if its rows had been read alone: numbered by their own counts, on their own scale. May be empty."""
    test: pl.DataFrame
    """Distinct pairs with users' own ids: user, item and value (null: seen, but not rated)."""
    label: str
    seen_before: int = 0
    """Pairs that were taken off the test side because the training side has them."""


def by_time(
    data: Interactions, test_period: str | timedelta, folds: int = 1, *, include_seen: bool = False
) -> Iterator[Fold]:
    """The last `folds` periods, oldest first, each against everything before it."""
    require_times(data, "time")
    edges = period_edges(data, test_period, folds)
    return (_at_cut_off(data, edges[fold], edges[fold + 1], include_seen) for fold in range(folds))


def by_last(data: Interactions, share: float = TEST_SHARE, seed: int = 0) -> Iterator[Fold]:
    """Each user's latest `share`: at least one pair and never all. The seed settles equal times."""
    require_times(data, "last")
    return iter([_without(data, _latest(data, share, seed), f"each user's latest {share:.0%}")])


def at_random(data: Interactions, share: float = TEST_SHARE, seed: int = 0) -> Iterator[Fold]:
    """A random `share` of all pairs."""
    held = _shares(data, np.array([max(1, round(share * len(data)))]), seed) == 0
    return iter([_without(data, held, f"a random {share:.0%}")])


def k_fold(data: Interactions, folds: int = 5, seed: int = 0) -> Iterator[Fold]:
    """Random shares of equal size, each held out once."""
    fold_of = _shares(data, np.arange(1, folds) * len(data) // folds, seed)
    return (_without(data, fold_of == fold, f"fold {fold + 1} of {folds}") for fold in range(folds))


def given(train: Interactions, test: Interactions, label: str, *, include_seen: bool = False) -> Fold:
    """A split that was made elsewhere."""
    fold = Fold(train, _pairs(test, np.ones(len(test), np.bool_)), label)
    if include_seen:
        return fold
    seen = holds(train, train.users.positions(fold.test["user"]), train.items.positions(fold.test["item"]))
    return replace(fold, test=fold.test.filter(~seen), seen_before=int(seen.sum()))


def period_edges(data: Interactions, test_period: str | timedelta, folds: int) -> Array:
    """The cut-offs, then infinity. A row at a cut-off is on its training side."""
    assert data.latest is not None
    return np.append(
        data.latest - durations.seconds(test_period, "test_period") * np.arange(folds, 0, -1), np.inf
    )


def require_times(data: Interactions, kind: str) -> None:
    if data.latest is None:
        raise AlsoLikedError(
            f"--split={kind} needs times, and the data has none; name them with --time-col, "
            "or use --split=random"
        )


def holds(data: Interactions, users: Array, items: Array) -> Array:
    """Whether `data` has each pair of positions (-1: unknown)."""
    found = np.zeros(len(users), np.bool_)

    def search(part: slice) -> None:
        # A binary search in every user's row at once, which needs no key for each of the data's pairs.
        known = np.flatnonzero((users[part] >= 0) & (items[part] >= 0)) + part.start
        low, high, wanted = data.indptr[users[known]], data.indptr[users[known] + 1], items[known]
        for _ in range(int((high - low).max(initial=0)).bit_length()):
            middle = (low + high) >> 1
            met = np.where(low < high, data.indices.take(middle, mode="clip"), np.int64(data.n_items))
            found[known[met == wanted]] = True
            low, high = np.where(met < wanted, middle + 1, low), np.where(met < wanted, high, middle)

    in_slices(len(users), search)
    return found


def has_own_scale(data: Interactions) -> bool:
    """Whether the scale is the one that the ratings suggest, and so may have been taken from them."""
    extremes = (extreme.reduce(data.values, initial=np.nan) for extreme in (np.fmin, np.fmax))
    return data.scale == Scale.covering(*(float(str(extreme)) for extreme in extremes))


def _at_cut_off(data: Interactions, cut_off: float, end: float, include_seen: bool) -> Fold:
    moment = str(np.datetime64(int(cut_off // 60), "m")).replace("T", " ")
    label = f"after {moment.removesuffix(' 00:00')}"
    if data.log is None:
        assert data.times is not None
        later = data.times > cut_off
        return Fold(_only(data, ~later), _pairs(data, later & (data.times <= end)), label)
    # Rows are divided before they are added up, so that a later repeat or return stays in the future.
    is_later = (pl.col("time") > cut_off).fill_null(False)
    train = build(data.log.filter(~is_later), "implicit", catalogue=data.catalogue)
    test = build(data.log.filter(is_later, pl.col("time") <= end).drop("time"), "implicit")
    return given(train, test, label, include_seen=include_seen)


def _without(data: Interactions, held: Array, label: str) -> Fold:
    train, test = _only(data, ~held), _pairs(data, held)
    if data.log is not None:
        # The training side keeps its rows, so that it can be split by time in its turn.
        keys = [same_type(normalise(data.log[role]), normalise(test[role])) for role in ("user", "item")]
        logged, tested = (pl.DataFrame(side) for side in zip(*keys, strict=True))
        kept = logged.with_row_index().join(tested, on=["user", "item"], how="anti", maintain_order="left")
        log = data.log[kept["index"]]
        log = log.with_columns(normalise(log["user"]), normalise(log["item"]))
        train = replace(train, log=log if len(log) > len(train) else None)
    return Fold(train, test, label)


def _only(data: Interactions, kept: Array) -> Interactions:
    rows = Rows(data.pair_users(), data.indices.view(np.int32), data.values, data.times, data.repeats).take(
        kept
    )
    scale = None if has_own_scale(data) else data.scale
    report = ReadReport(rows=len(rows))
    return build_rows(
        data.users, data.items, rows, data.feedback, scale=scale, catalogue=data.catalogue, report=report
    )


def _pairs(data: Interactions, chosen: Array) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "user": data.users.take(data.pair_users()[chosen]),
            "item": data.items.take(data.indices[chosen]),
            "value": pl.Series(data.values[chosen]).fill_nan(None),
        }
    )


def _shares(data: Interactions, starts: Array, seed: int) -> Array:
    """Which share each pair falls in, when the shuffled pairs are cut at `starts`."""
    draws = pair_draws(data, seed)
    share_of = np.zeros(len(draws), np.min_scalar_type(len(starts)))
    for lowest in np.sort(draws)[starts[starts < len(draws)]]:
        share_of += draws >= lowest
    return share_of


def _latest(data: Interactions, share: float, seed: int) -> Array:
    times, indptr = data.times, data.indptr
    assert times is not None
    draws, held = pair_draws(data, seed), np.zeros(len(data), np.bool_)

    def mark(part: slice) -> None:
        first, last = np.searchsorted(indptr, [part.start, part.stop])
        lengths = np.diff(indptr[first : last + 1])
        moments, ages = np.unique(np.nan_to_num(times[part], nan=-np.inf), return_inverse=True)
        # One key of (user, time, draw): a whole sitting may share a second, and the row's own order is by
        # popularity, which would send the rarest items to the test side.
        keys = np.repeat(np.arange(len(lengths)) * len(moments), lengths) + ages
        spare = min(32, 63 - (len(lengths) * len(moments)).bit_length())
        order = np.argsort(keys << spare | draws[part] >> (32 - spare))
        kept = np.maximum(1, lengths - np.maximum(1, np.floor(lengths * share + 0.5).astype(np.int64)))
        first_held = np.repeat(indptr[first:last] - part.start + kept, lengths)
        held[part][order[np.arange(len(order)) >= first_held]] = True

    cuts = np.unique(indptr[np.searchsorted(indptr, np.arange(0, len(data), SLICE), "right") - 1])
    in_slices(len(data), mark, cuts.tolist())
    return held & ~np.isnan(times)
