"""Dividing interactions into a side to fit on and a side to test on.

Every kind yields its folds one at a time. `choose_plan`, in evaluation, picks the one that suits the data.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import polars as pl

from alsoliked.data import durations
from alsoliked.data.building import build_table
from alsoliked.data.event_table import EventTable
from alsoliked.data.ids import Ids
from alsoliked.data.interactions import Interactions
from alsoliked.data.ordering import counted, event_order, steps_of
from alsoliked.data.rows import Rows
from alsoliked.data.scale import Scale
from alsoliked.data.slices import SLICE, in_slices
from alsoliked.data.splits.id_hashes import pair_draws
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array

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
    """Hold out each of the last periods in turn, oldest first, and train on everything before it.

    Args:
        data: Interactions with times.
        test_period: The length of a period, such as "7d".
        folds: The number of periods.
        include_seen: Whether an item that the user had before stays on the test side.
    """
    require_times(data, "time")
    edges = period_edges(data, test_period, folds)
    return (_at_cut_off(data, edges[fold], edges[fold + 1], include_seen) for fold in range(folds))


def by_last(data: Interactions, share: float = TEST_SHARE, seed: int = 0) -> Iterator[Fold]:
    """Hold out the latest `share` of each user's pairs: at least one, never all. `seed` breaks ties."""
    require_times(data, "last")
    return iter([_without(data, _latest(data, share, seed), f"each user's latest {share:.0%}")])


def by_next(data: Interactions, *, include_seen: bool = False) -> Iterator[Fold]:
    """Each user's last step (an event, or a basket), unless it is their only one.

    Args:
        data: Interactions with times, or in order.
        include_seen: Whether an item that the user had before stays on the test side.
    """
    if not data.ordered and data.latest is None:
        raise AlsoLikedError(
            "--split=next needs an order, and the data has none; name its times with --time-col, "
            "give --ordered if the rows are in the order in which they happened, or use --split=random"
        )
    table = data.event_table()
    if data.log is None:
        table = table.where(event_order(table.rows, ordered=False))
    rows = table.rows
    # Returns have steps here too, so that one which follows the held-out step stays in the future.
    steps, is_event = steps_of(rows, table.ordered), rows.users >= 0
    if data.feedback == "implicit":
        is_event &= counted(rows)
    first, last = np.full(len(table.users), len(rows), np.int32), np.zeros(len(table.users), np.int32)
    np.minimum.at(first, rows.users[is_event], steps[is_event])
    np.maximum.at(last, rows.users[is_event], steps[is_event])
    held_step = np.append(np.where(first < last, last, len(rows)), len(rows))[rows.users]  # guests: never
    test = build_table(table.where(is_event & (steps == held_step)), data.feedback)
    train = training_side(data, table.where(steps < held_step))
    return iter([given(train, test, "each user's last step", include_seen=include_seen)])


def of_users(data: Interactions, users: Array) -> Interactions:
    """The rows of `users` (ascending positions), as if they had been read alone, on the scale of `data`."""
    ids, rows = Ids(data.users.take(users)), data.rows(users)
    table = EventTable(ids, data.items, rows) if data.log is None else replace(data.log, users=ids, rows=rows)
    return replace(build_table(table, data.feedback, scale=data.scale), event_weights=data.event_weights)


def at_random(data: Interactions, share: float = TEST_SHARE, seed: int = 0) -> Iterator[Fold]:
    """Hold out a `share` of all the pairs of `data`, drawn by `seed`."""
    held = _shares(data, np.array([max(1, round(share * len(data)))]), seed) == 0
    return iter([_without(data, held, f"a random {share:.0%}")])


def k_fold(data: Interactions, folds: int = 5, seed: int = 0) -> Iterator[Fold]:
    """Divide the pairs of `data` into `folds` equal parts, drawn by `seed`, and hold out each in turn."""
    fold_of = _shares(data, np.arange(1, folds) * len(data) // folds, seed)
    return (_without(data, fold_of == fold, f"fold {fold + 1} of {folds}") for fold in range(folds))


def given(train: Interactions, test: Interactions, label: str, *, include_seen: bool = False) -> Fold:
    """The fold of `train` and `test`, named `label`. Unless `include_seen`, a pair in both is not tested."""
    fold = Fold(train, _pairs(test, np.ones(len(test), np.bool_)), label)
    if include_seen:
        return fold
    seen = holds_ids(train, fold.test)
    return replace(fold, test=fold.test.filter(~seen), seen_before=int(seen.sum()))


def period_edges(data: Interactions, test_period: str | timedelta, folds: int) -> Array:
    """The cut-offs, then infinity. A row at a cut-off is on its training side."""
    assert data.latest is not None
    return np.append(
        data.latest - durations.seconds(test_period, "test_period") * np.arange(folds, 0, -1), np.inf
    )


def require_times(data: Interactions, kind: str) -> None:
    """Refuse a split of this `kind` if `data` has no times."""
    if data.latest is None:
        raise AlsoLikedError(
            f"--split={kind} needs times, and the data has none; name them with --time-col, "
            "or use --split=random"
        )


def holds_ids(data: Interactions, pairs: pl.DataFrame) -> Array:
    """Whether `data` has each of `pairs`, whose columns user and item hold ids."""
    return data.pair_positions(data.users.positions(pairs["user"]), data.items.positions(pairs["item"])) >= 0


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
        train = training_side(data, data.event_table().where(~later))
        return Fold(train, _pairs(data, later & (data.times <= end)), label)
    # Rows are divided before they are added up, so that a later repeat or return stays in the future.
    times = data.log.rows.times
    assert times is not None
    later = times > cut_off
    test = build_table(data.log.where(later & (times <= end) & (data.log.rows.users >= 0)), data.feedback)
    return given(training_side(data, data.log.where(~later)), test, label, include_seen=include_seen)


def _without(data: Interactions, held: Array, label: str) -> Fold:
    kept = ~held
    if data.log is not None:
        rows = data.log.rows
        held_pairs = Interactions.from_pairs(data.users, data.items, data.pairs().take(held), data.feedback)
        kept = held_pairs.pair_positions(*_known(data, rows)) < 0
    train = training_side(data, data.event_table().where(kept))
    return Fold(train, _pairs(data, held), label)


def _known(data: Interactions, rows: Rows) -> tuple[Array, Array]:
    """The users and items of rows of the log, with -1 for those that the matrix lacks."""
    return (
        np.where(rows.users < data.n_users, rows.users, -1),
        np.where(rows.items < data.n_items, rows.items, -1),
    )


def training_side(data: Interactions, table: EventTable) -> Interactions:
    """The rows of `table` as if they had been read alone, with the catalogue and settings of `data`."""
    scale = None if has_own_scale(data) else data.scale
    train = build_table(table, data.feedback, scale=scale, catalogue=data.catalogue)
    return replace(
        train,
        event_weights=data.event_weights,
        user_attributes=data.user_attributes,
        guest_attributes=data.guest_attributes,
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
