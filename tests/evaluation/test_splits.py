"""What every split keeps to, and the choice of a default."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import alsoliked as al
from alsoliked.data.building import build
from alsoliked.data.scale import Scale
from alsoliked.data.splits import by_latest_share
from alsoliked.data.splits.at_random import AtRandom, KFold
from alsoliked.data.splits.by_latest_share import ByLast
from alsoliked.data.splits.by_time import ByTime
from alsoliked.data.splits.choosing import choose_split

DAY = 86_400
SPLITS = [ByTime(period="2d", n_folds=2), ByLast(), AtRandom(), KFold(n_folds=3)]
SCHEMA = {"user": pl.String, "item": pl.String, "value": pl.Float64, "time": pl.Float64}


def made(rows, feedback="implicit", **more):
    rows = [
        (str(user), str(item), value, None if day is None else day * DAY) for user, item, value, day in rows
    ]
    return build(pl.DataFrame(rows, SCHEMA, orient="row"), feedback, **more)


def pairs(frame):
    return {(str(user), str(item)): value for user, item, value in frame["user", "item", "value"].rows()}


def sides(folds):
    return [(fold.train.to_frame().rows(), pairs(fold.test)) for fold in folds]


any_rows = st.lists(
    st.tuples(
        st.sampled_from([1, 2, 3, "x"]),
        st.sampled_from([1, 2, 3, 4, 5, "07", "y"]),
        st.sampled_from([-1, 1, 2, 5]),
        st.none() | st.integers(0, 6),
    ),
    max_size=40,
).map(lambda rows: [*rows, (9, 9, 1, 6)])


@pytest.mark.parametrize("split", SPLITS, ids=lambda split: split.kind)
@settings(max_examples=20)
@given(rows=any_rows, feedback=st.sampled_from(["ratings", "implicit"]), random=st.randoms())
def test_sides_are_apart_whole_and_blind_to_row_order(split, rows, feedback, random):
    if feedback == "ratings":  # of repeated ratings, the order may decide
        rows = list({row[:2]: row for row in rows}.values())
    data = made(rows, feedback)
    folds, everything = list(split.folds(data, 1)), pairs(data.to_frame())
    for fold in folds:
        train, test = pairs(fold.train.to_frame()), pairs(fold.test)
        assert not train.keys() & test.keys()
        assert split.kind == "time" or train | test == everything
        alone = build(fold.train.to_event_frame(), feedback)
        assert (alone.to_frame().rows(), alone.scale) == (fold.train.to_frame().rows(), fold.train.scale)
    if split.kind == "kfold":
        assert Counter(pair for fold in folds for pair in pairs(fold.test)) == Counter(everything.keys())
        assert np.ptp([len(fold.test) for fold in folds]) <= 1
    random.shuffle(rows)
    assert sides(split.folds(made(rows, feedback), 1)) == sides(folds)


@settings(max_examples=20)
@given(rows=any_rows)
def test_by_time_equals_reading_each_side_alone(rows):
    folds = ByTime(period="2d", n_folds=2, repeats=True).folds(made(rows))
    for fold, cut_off in zip(folds, (2, 4), strict=True):
        before = made([row for row in rows if row[3] is None or row[3] <= cut_off])
        after = made([row for row in rows if row[3] is not None and cut_off < row[3] <= cut_off + 2])
        assert fold.train.to_frame().rows() == before.to_frame().rows()
        assert pairs(fold.test) == pairs(after.to_frame())


@given(rows=any_rows)
def test_last_holds_out_each_users_latest_and_never_all(rows):
    data = made(rows, "ratings")
    (fold,) = ByLast().folds(data)
    assert fold.train.n_users == data.n_users
    for (user,), own in data.to_frame().group_by("user"):
        times = {(str(user), str(item)): time for item, time in own["item", "time"].rows()}
        held = [times.pop(pair) for pair in pairs(fold.test) if pair in times]
        share = min(len(own) - 1, max(1, round(len(own) / 5)))
        assert len(held) == min(share, own["time"].count())
        assert min(held, default=np.inf) >= max(time or 0 for time in times.values())


def test_last_is_the_same_in_slices(ratings, monkeypatch):
    data = al.read(ratings)
    whole = sides(ByLast().folds(data))
    monkeypatch.setattr(by_latest_share, "SLICE", 50)
    assert sides(ByLast().folds(data)) == whole


@given(rows=any_rows)
def test_pair_positions_finds_exactly_the_pairs(rows):
    data = made(rows)
    users, items = np.indices((data.n_users + 1, data.n_items + 1)).reshape(2, -1) - 1
    positions = data.pair_positions(users, items)
    assert positions[found := positions >= 0].tolist() == list(range(len(data)))
    assert (users[found].tolist(), items[found].tolist()) == (
        data.pair_users().tolist(),
        data.indices.tolist(),
    )


@pytest.mark.parametrize("split", SPLITS, ids=lambda split: split.kind)
def test_one_pair_ten_times_is_never_on_both_sides(split):
    data = made([(1, 1, 1, day) for day in range(10)] + [(1, item, 1, item) for item in range(2, 6)])
    for seed in range(5):
        for fold in split.folds(data, seed):
            assert (("1", "1") in pairs(fold.test)) != (("1", "1") in pairs(fold.train.to_event_frame()))


def test_a_later_return_or_repeat_stays_in_the_future():
    data = made([(1, "kept", 1, 0), (1, "returned", 2, 1), (1, "returned", -2, 9), (1, "kept", 5, 10)])
    (fold,), (again,) = (ByTime(period="3d", repeats=seen).folds(data) for seen in (False, True))
    assert (pairs(fold.train.to_frame()), fold.train.latest) == (
        {("1", "kept"): 1, ("1", "returned"): 2},
        DAY,
    )
    assert (pairs(fold.test), fold.seen_before, pairs(again.test)) == ({}, 1, {("1", "kept"): 5})


def test_equal_times_are_not_settled_by_popularity():
    rows = [(user, item, 3, 1) for user in range(300) for item in (0, 1, 2, 3, f"rare {user}")]
    (fold,) = ByLast().folds(made(rows, "ratings"))
    assert 40 < fold.test["item"].str.starts_with("rare").sum() < 80


def test_the_seed_changes_a_split(ratings):
    data = al.read(ratings)
    assert sides(AtRandom().folds(data, seed=1)) != sides(AtRandom().folds(data, seed=2))


def test_a_scale_comes_from_the_training_side_unless_it_was_declared():
    rows = [(1, 1, -3, 0), (1, 2, 4, 0), (1, 3, 20, 5)]
    assert next(ByTime(period="1d").folds(made(rows, "ratings"))).train.scale == (-3, 4)
    assert next(ByTime(period="1d").folds(made(rows, "ratings", scale=Scale(-50, 50)))).train.scale == (
        -50,
        50,
    )


def test_the_default_suits_the_data(ratings):
    assert choose_split(al.read(ratings)).kind == "time"
    one_sitting = ratings.with_columns(pl.col("time").min().over("user"))
    assert choose_split(al.read(one_sitting)).kind == "last"
    assert choose_split(al.read(ratings.drop("time"))).kind == "random"
    assert choose_split(al.read(ratings.drop("time")), folds=4).kind == "kfold"
    assert choose_split(al.read(ratings), test_period="20d") == ByTime(period="20d", n_folds=2)
    with pytest.raises(al.AlsoLikedError, match="no user comes back"):
        choose_split(al.read(one_sitting), "time")


def test_next_is_the_default_for_ordered_rows_and_for_visits(ratings, purchases):
    assert choose_split(al.read(ratings.drop("time"), ordered=True)).kind == "next"
    assert choose_split(al.read(ratings, ordered=True)).kind == "next"
    assert choose_split(al.read(ratings, ordered=True), folds=2).kind == "time"
    begins = pl.col("time").min().over("user")
    clicks = purchases.with_columns(time=begins + 30 * pl.int_range(pl.len()).over("user"))
    assert choose_split(al.read(clicks)).kind == "next"
    assert choose_split(al.read(purchases)).kind == "time"
    assert choose_split(al.read(purchases.with_columns(time=begins))).kind == "last"  # one order each


@pytest.mark.parametrize(
    "options",
    [{}, {"test_period": "20d"}, *({"kind": kind} for kind in ("time", "last", "next", "random", "users"))],
    ids=str,
)
@pytest.mark.parametrize("shift", [-500 * DAY, 0, 500 * DAY], ids=["before", "among", "after"])
def test_cancelled_rows_change_no_split(options, shift):
    random = np.random.default_rng(0)
    columns = random.integers([100, 40, 100 * DAY], size=(1500, 3))
    rows = pl.DataFrame(columns, ["user", "item", "time"]).with_columns(value=1.0)
    cancelled = pl.concat([rows, rows]).with_columns(time=pl.col("time") + shift + 1, value=0.0)
    plain, mixed = (build(frame, "implicit") for frame in (rows, pl.concat([rows, cancelled])))
    assert len(mixed.log) == 3 * len(rows)
    split = choose_split(plain, **options)
    assert choose_split(mixed, **options) == split
    assert sides(split.folds(mixed)) == sides(split.folds(plain))
    for first, second in zip(split.slices(plain, 200), split.slices(mixed, 200), strict=True):
        assert np.array_equal(first.in_training, second.in_training)
        assert np.array_equal(first.cases.cuts, second.cases.cuts)


def test_a_cancelled_row_does_not_make_the_data_long_enough_for_a_period():
    data = made([(1, 1, 0, 0), (1, 2, 1, 98), (1, 3, 1, 100)])
    with pytest.raises(al.AlsoLikedError, match=r"covers 2\.0 days"):
        choose_split(data, test_period="7d")


def test_the_first_slice_by_time_has_the_cut_off_of_the_last_fold(ratings):
    data, split = al.read(ratings), ByTime(period="20d")
    (fold,), first = split.folds(data), split.slices(data, 100)[0]
    assert pairs(data.with_events(first.in_training).to_frame()) == pairs(fold.train.to_frame())
