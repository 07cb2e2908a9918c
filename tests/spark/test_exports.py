"""Made-up exports that overlap give the same history on Spark as on one machine.

The cases that need a JVM are in test_cluster.py, so that one cluster serves them all.
"""

import os
import tempfile
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("pyspark", reason="PySpark is not installed")

import alsoliked as al
from tests.spark import plain
from tests.spark.comparing import assert_same_lists

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:pyspark")

SCHEMA = {
    "user": pl.String,
    "item": pl.String,
    "quantity": pl.Float64,
    "timestamp": pl.Float64,
    "order_id": pl.String,
    "event": pl.String,
    "status": pl.String,
}


def sales(rows):
    return pl.DataFrame(rows, SCHEMA, orient="row")


def daily_sales(days, cancelled=()):
    """Each day, each of three users buys one of two items."""
    return sales(
        (user, "xy"[day % 2], 1, 1.6e9 + day * 86_400, f"{user}{day}", "buy", status)
        for day in days
        for user in "abc"
        for status in ["cancelled" if f"{user}{day}" in cancelled else "completed"]
    )


def exported(path, rows, at):
    """Write a file that seems to have been written `at` so many seconds after a fixed moment."""
    path.parent.mkdir(exist_ok=True)
    (rows.write_csv if path.suffix == ".csv" else rows.write_parquet)(path)
    os.utime(path, (1.75e9 + at, 1.75e9 + at))
    return path


def history_of(model):
    blocks = [block.as_data(model.item_side.data).to_frame() for block in model.dataset.blocks.collect()]
    held = pl.concat(block.cast({"user": model.dataset.user_type}) for block in blocks)
    return held.sort("user", "item")


def rows_of_guests(data):
    rows = data.to_event_frame().filter(pl.col("user").is_null())
    return sorted(rows.select(pl.all().cast(pl.String).fill_null("")).rows())


def assert_as_on_one_machine(model, source, **options):
    local = al.read(source, **options)
    assert history_of(model).equals(local.to_frame().sort("user", "item"))
    blocks = [block.as_data(model.item_side.data) for block in model.dataset.blocks.collect()]
    assert sorted(row for block in blocks for row in rows_of_guests(block)) == rows_of_guests(local)


LINES = st.tuples(
    st.sampled_from(["1", "2", "10", "a", None]),
    st.sampled_from("xy"),
    st.sampled_from([1, 1, 2, 0, -1]),
    st.sampled_from([1.6e9, 1.6e9 + 0.5, 1.7e9]),
    st.sampled_from(["first", "second", None]),
    st.sampled_from(["buy", "buy", "view", "refund"]),
    st.sampled_from(["completed", "completed", "cancelled"]),
)


@settings(max_examples=60)
@given(
    st.lists(st.lists(LINES, max_size=12), min_size=2, max_size=3),
    st.permutations(range(3)),
    st.sampled_from([[], ["order_id"], ["quantity"], ["event", "status"]]),
    st.sampled_from(["order_id", "session_id"]),
    st.booleans(),
)
def test_any_exports_give_the_history_of_one_machine(files, times, without, basket, ordered):
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for number, (lines, at) in enumerate(zip(files, times, strict=False)):
            # A line of its own keeps a file from being empty, or a copy of another.
            rows = sales([("1", f"own-{number}", 1, 1.6e9, "first", "buy", "completed"), *lines])
            rows = rows.with_columns(
                order_id=pl.format("{}-{}", pl.col("user").fill_null("guest"), "order_id")
            )
            rows = rows.drop(without).rename({"order_id": basket}, strict=False)
            paths.append(exported(Path(folder, f"{number}.parquet"), rows, at))
        options = {"feedback": "implicit", "ordered": ordered}
        assert_as_on_one_machine(plain.fit(paths, "popular", **options), paths, **options)


@pytest.mark.parametrize("without", [[], ["timestamp"], ["order_id"]])
@pytest.mark.parametrize(("cancelled_at", "expected"), [(2, 2), (0, 3)])
def test_the_file_written_later_has_the_last_word(tmp_path, caplog, without, cancelled_at, expected):
    paths = [
        exported(tmp_path / "a.parquet", daily_sales(range(2, 6), ["a2"]).drop(without), cancelled_at),
        exported(tmp_path / "b.parquet", daily_sales(range(4)).drop(without), 1),
    ]
    model = plain.fit(paths, "next-item", ordered=True)
    assert history_of(model)["value"].to_list() == [expected, 3, 3, 3, 3, 3]
    local = al.fit(paths, "next-item", ordered=True)
    assert_same_lists(model.recommend_all(include_seen=True), local.recommend_all(include_seen=True))
    on_spark, on_one_machine = (message for message in caplog.messages if message.startswith("Dropped"))
    assert on_spark == on_one_machine and "another file has too" in on_spark
    assert "counts them again" not in caplog.text


def test_rows_with_no_time_or_order_count_again_with_a_warning(tmp_path, caplog):
    days = {"a": [0], "b": [1], "c": [0, 1, 2]}
    paths = [
        exported(tmp_path / f"{name}.parquet", daily_sales(days[name]).select("user", "item"), at)
        for at, name in enumerate(days)
    ]
    assert_as_on_one_machine(plain.fit(paths[:2], "popular"), paths[:2])
    assert "counts them again" not in caplog.text
    assert history_of(plain.fit(paths, "popular"))["value"].sum() == 15
    assert "already has the user and item of 9 of the rows" in caplog.text


def test_ratings_go_by_the_order_named(tmp_path):
    paths = [
        exported(
            tmp_path / f"{stars}.parquet", pl.DataFrame({"user": [1, 2], "item": 7, "rating": stars}), at
        )
        for at, stars in [(1, 5), (0, 2)]
    ]
    model = plain.fit(paths, "popular", scale="1,5")
    assert history_of(model)["value"].to_list() == [2, 2]
    assert_as_on_one_machine(model, paths, scale="1,5")


def test_two_guests_who_see_an_item_in_one_second_are_two_events(tmp_path):
    paths = []
    for number, name in enumerate("ab"):
        rows = [(name, "x", 1.6e9, name), (None, "x", 1.6e9, f"guest-{name}"), (None, "y", 1.6e9, "in-both")]
        rows = pl.DataFrame(rows, ["user", "item", "timestamp", "session_id"], orient="row")
        paths.append(exported(tmp_path / f"{name}.parquet", rows, 1.7e9 + number))
    assert len(rows_of_guests(al.read(paths))) == 3
    assert_as_on_one_machine(plain.fit(paths, "popular"), paths)
