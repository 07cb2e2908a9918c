"""Events by one or two people change nothing for the public, under any model. All the data is made up."""

from contextlib import suppress

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.errors import AlsoLikedError
from alsoliked.events.log import Event
from alsoliked.model.live.state import LiveState
from alsoliked.model.public import live
from alsoliked.model.public.live import LivePublic

START, DAY = 1_700_000_000, 86_400
RULES = [
    {},
    {"variety": 0.5},
    {"explore": 2},
    {"exclude": ["hit"]},
    {"active_within": "3d"},
    {"where": "shelf=a"},
]


def fitted(spec, columns, n_rows):
    random = np.random.default_rng(0)
    rows = pl.DataFrame(
        {
            "user": random.integers(80, size=n_rows),
            "item": random.integers(30, size=n_rows),
            "timestamp": START - random.integers(60 * DAY, size=n_rows),
            "rating": random.integers(1, 6, n_rows),
        }
    )
    catalogue = pl.DataFrame({"item": range(36), "shelf": ["a", "b", "c"] * 12})
    users = pl.DataFrame({"user": range(80), "country": ["Peru", "Chad"] * 40})
    return al.fit(rows.select("user", "item", *columns), spec, items=catalogue, users=users)


def answers(public):
    questions = [(public.trending, {}), (public.recommend, {"segment": {"country": "Peru"}})]
    for item in (1, 33, 35, "hit", "secret"):
        questions += [(public.recommend, {"history": [2, item], "explain": True})]
        questions += [(public.similar_items, {"item": item}), (public.together, {"item": item})]
    found = [list(public.rank([1, 33, 35, "hit", "secret"], history=["hit", 2]))]
    for ask, arguments in questions:
        for rules in RULES:
            with suppress(AlsoLikedError):
                found.append(list(ask(**arguments, **rules)))
    return repr(found)


@pytest.mark.parametrize(
    ("spec", "columns", "n_rows"),
    [
        ("popular:half_life=1d", ["timestamp"], 900),
        ("popular:half_life=1d", ["timestamp"], 4),
        ("popular", [], 900),
        ("popular+item-knn", ["timestamp", "rating"], 900),
        ("content", ["timestamp"], 900),
    ],
)
@pytest.mark.parametrize("silence", [0, 200 * DAY])
def test_rare_items_leave_no_trace_in_any_batching(spec, columns, n_rows, silence):
    model, now = fitted(spec, columns, n_rows), START + silence
    crowd = [Event(f"n{n}", item, None, now + 600 * n) for n in range(40) for item in ("hit", "33")]
    rare = [
        Event(user, item, None, now + seconds)
        for user in ("ann", "7")
        for item, seconds in (("secret", 100), ("35", 5 * DAY), ("other", -90 * DAY))
    ]

    def after(*batches):
        state, public = LiveState(model), LivePublic(model, ["shelf"])
        for events in batches:
            state.add(events)
            public.at(lambda: state.model)
        return answers(public.at(lambda: state.model))

    assert after(rare) == after()
    assert after(rare[:3], crowd[:5], rare[3:], crowd[5:]) == after(crowd) != after()


def test_impressions_do_not_make_the_publics_model_again():
    model = fitted("popular:half_life=1d", ["timestamp"], 900)
    state, public = LiveState(model), LivePublic(model, ["shelf"])
    state.add([Event(user, "hit", None, START + 60) for user in ("ann", "bo", "cy")])
    before = public.at(lambda: state.model)
    state.add([Event("ann", item, None, START + DAY, kind="shown") for item in ("1", "secret")])
    assert public.ready_for(state.model) is before
    assert answers(before) == answers(LivePublic(model, ["shelf"]).at(lambda: state.model))
    state.add([Event("di", "hit", None, START + DAY)])
    assert public.ready_for(state.model) is None


def test_an_item_that_an_erasure_makes_rare_is_hidden_even_if_the_first_attempt_fails(monkeypatch):
    def fail(*_):
        raise MemoryError

    rows = pl.DataFrame({"user": [1, 2, 3, 1, 2, 3, 4], "item": ["secret"] * 3 + ["hit"] * 4})
    model = al.fit(rows, "popular")
    state, public = LiveState(model), LivePublic(model)
    state.take_out(np.array([model.data.users.position(1)], np.int32))
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(live, "PublicModel", fail)
        public.at(lambda: state.model)
    assert public.at(lambda: state.model).names.ids.listed == ["hit"]
