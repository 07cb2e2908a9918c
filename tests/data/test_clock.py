"""What counts as "now"."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import alsoliked as al
from alsoliked.data.clock import Clock
from tests.reference.tables import DAY

HOURLY = 1.6e9 + 3600 * np.arange(3000)


@pytest.mark.parametrize(
    ("days_later", "now"),
    [([], 0), ([2], 2), ([3], 0), ([1, 900, 901], 1), ([900] * 3, 0), ([900] * 4, 900), ([np.nan], 0)],
)
def test_only_a_few_times_after_a_long_silence_are_strays(days_later, now):
    times = np.append(HOURLY, HOURLY[-1] + DAY * np.array(days_later))
    assert Clock.of(times).now == HOURLY[-1] + DAY * now


def test_without_times_there_is_no_now():
    assert Clock.of(None).now is Clock.of(np.array([np.nan])).now is Clock.of(np.empty(0)).now is None


@given(st.integers(0, 1000), st.integers(0, 30_000))
def test_parts_add_up_to_the_whole(seed, cut):
    times = DAY * np.random.default_rng(seed).lognormal(size=30_000)
    assert Clock.of(times[:cut]).merged(Clock.of(times[cut:])).now == Clock.of(times).now


def test_a_large_table_keeps_its_newest_times():
    times = np.random.default_rng(0).permutation(2_500_000).astype(float)
    assert Clock.of(times).newest.tolist() == list(range(2_489_999, 2_500_000))


def test_one_late_row_does_not_age_a_model():
    rows = pl.DataFrame({"user": np.arange(3000) // 10, "item": np.arange(3000) ** 2 % 101, "time": HOURLY})
    late = rows.vstack(pl.DataFrame({"user": [999], "item": [4], "time": [1.9e9]}))
    before, after = (
        {
            record.item: record.score
            for record in al.fit(each, "popular:half_life=7d").recommend(history=[], n=99)
        }
        for each in (rows, late)
    )
    assert after == pytest.approx(before | {4: before[4] + 1})
    assert len(al.fit(late, "popular", active_within="30d").recommend(history=[])) == 10
