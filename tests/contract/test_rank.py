"""`rank` gives back every item that it is asked about, in the order of `recommend`."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import alsoliked as al
from tests.reference.tables import catalogue, tastes

WARM, COLD, UNKNOWN = list(range(48)), [100, 101], [999, "brand-new", 500]
ASKERS = [
    {"user": 0},
    {"user": "nobody"},
    {"history": {1: 5, 4: 1}},
    {"user": 7, "history": [COLD[0]]},
]


def items(records):
    return [record.item for record in records]


def with_cold_items():
    cold = catalogue().head(2).with_columns(item=pl.Series(COLD))
    return pl.concat([catalogue(), cold], how="vertical_relaxed")


@pytest.mark.parametrize(
    "filters", [{}, {"exclude": [2, 3], "boost": "genres=Horror:3", "max_per": "genres=6"}]
)
def test_every_item_comes_back_once_in_the_order_of_recommend(spec, filters):
    model = al.fit(tastes(), spec, items=with_cold_items(), include_seen=False, **filters)

    @given(st.lists(st.sampled_from(WARM + COLD + UNKNOWN), max_size=70), st.sampled_from(ASKERS))
    @settings(max_examples=20)
    def check(asked, asker):
        ranked = model.rank(asked, **asker)
        assert sorted(items(ranked), key=str) == sorted(set(asked), key=str)
        scores = [record.score for record in ranked]
        assert scores == sorted(scores, reverse=True)

        unknown = [item for item in dict.fromkeys(asked) if item in UNKNOWN]
        last = ranked[len(ranked) - len(unknown) :]
        assert [(record.item, record.source) for record in last] == [(item, "unknown") for item in unknown]

        listed = [
            record for record in model.recommend(**asker, n=99, only=WARM + COLD) if record.item in asked
        ]
        same = [record for record in ranked if record.item in items(listed)]
        assert [(r.item, r.source, r.boost) for r in same] == [(r.item, r.source, r.boost) for r in listed]
        assert [record.score for record in same] == pytest.approx([record.score for record in listed])

    check()
