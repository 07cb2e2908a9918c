"""Ids, numbering and the rules for repeated pairs, against slow and obvious references."""

from collections import Counter
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alsoliked.data.building import build
from alsoliked.data.catalogue.catalogue import Catalogue
from alsoliked.data.durations import seconds, spelled
from alsoliked.data.ids import encode, normalise, spell
from alsoliked.data.scale import Scale
from alsoliked.data.updates.merging import merge
from alsoliked.errors import AlsoLikedError

SCHEMA = {"user": pl.Int64, "item": pl.String, "value": pl.Float64, "time": pl.Float64}
events = st.lists(
    st.tuples(st.integers(0, 3), st.sampled_from("abcd"), st.integers(-2, 5), st.integers(0, 3)), max_size=25
)


def frame(rows):
    return pl.DataFrame(rows, SCHEMA, orient="row")


def values(data):
    return {(user, item): value for user, item, value, *_ in data.to_frame().rows()}


@given(
    st.lists(
        st.one_of(st.text("0019.+- a１\u0301\u00a0", max_size=4), st.integers(-(2**65), 2**65).map(str)),
        max_size=5,
    )
)
def test_a_column_of_ids_means_what_each_id_means(cells):
    column = pl.Series(cells, dtype=pl.String)
    expected = [spell(cell) or None for cell in cells]
    assert normalise(column).cast(pl.String).to_list() == expected
    ids, positions = encode(column)
    assert [str(ids[at]) if at >= 0 else None for at in positions] == expected


def test_one_id_has_many_spellings():
    ids, _ = encode(pl.Series(["196", "196.0", " 7"]))
    assert ids.values.to_list() == [7, 196]
    assert [ids.position(key) for key in (196, "196", 196.0, np.int32(196), "007")] == [1, 1, 1, 1, -1]


@given(events)
def test_the_latest_rating_wins(rows):
    latest = {(user, item): value for user, item, value, _ in sorted(rows, key=lambda row: row[3])}
    assert values(build(frame(rows), "ratings")) == latest


@given(events)
def test_implicit_values_add_up_in_any_order(rows):
    totals = Counter()
    for user, item, value, _ in rows:
        totals[user, item] += value
    data, backwards = build(frame(rows), "implicit"), build(frame(rows[::-1]), "implicit")
    assert values(data) == dict(+totals)
    assert sum(data.report.dropped.values()) + len(data) == len(rows)
    assert data.to_frame().equals(backwards.to_frame())
    assert data.to_event_frame().equals(backwards.to_event_frame())


@given(events, events, st.sampled_from(["ratings", "implicit"]))
def test_merging_is_building_from_both_and_twice_changes_nothing(first, later, feedback):
    later = [(*row[:3], row[3] + 10) for row in later]
    old, new = (build(frame(rows), feedback, scale=Scale(-2, 5)) for rows in (first, later))
    merged = merge(old, new)
    assert values(merged) == values(build(frame(first + later), feedback)) == values(merge(merged, new))
    assert merged.items.values.to_list()[: old.n_items] == old.items.values.to_list()


@pytest.mark.parametrize("by_user", [True, False])
def test_a_table_of_many_slices_is_sorted_rightly(by_user):
    random = np.random.default_rng(0)
    users, items = random.integers(0, 900, (2, 600_000))
    rows = pl.DataFrame(
        {"user": np.sort(users) if by_user else users, "item": items, "value": np.arange(600_000.0)}
    )
    data = build(rows, "ratings")
    assert (
        data.to_frame()
        .sort("user", "item")
        .equals(rows.unique(["user", "item"], keep="last").sort("user", "item"))
    )
    assert (np.diff(data.pair_users().astype(np.int64) * 1000 + data.indices) > 0).all()
    assert (np.diff(data.item_counts) <= 0).all()
    summed = build(rows.with_columns(value=1.0), "implicit")
    assert (len(summed), summed.values.sum(), len(summed.log)) == (len(data), len(rows), len(rows))
    assert np.array_equal(summed.events.items, summed.indices.repeat(summed.repeats.astype(int)))


def test_a_newer_catalogue_fills_in_and_overrides():
    old = Catalogue(pl.DataFrame({"item": [1, 2], "title": ["Up", "Heat"]}))
    both = old.updated(Catalogue(pl.DataFrame({"item": ["2", "x", "1"], "title": ["Heat 2", "X", None]})))
    assert both.aligned(encode(pl.Series([1, 2, 3]))[0]).rows() == [(1, "Up"), (2, "Heat 2"), (3, None)]


@pytest.mark.parametrize(("scale", "marks"), [((0.5, 5), (2, 4)), ((1, 10), (4, 8)), ((-10, 10), (0, 6))])
def test_likes_and_dislikes(scale, marks):
    assert (Scale(*scale).disliked_at, Scale(*scale).liked_at) == marks


def test_spans_of_time():
    assert seconds(" 1.5 D", "x") == seconds(spelled(timedelta(hours=36), "x"), "x") == 129_600
    with pytest.raises(AlsoLikedError, match="half_life= must be a span"):
        seconds("30", "--half-life")
