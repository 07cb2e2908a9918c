"""A list that was made ahead is the list that would be made on request."""

import numpy as np
import pytest

import alsoliked as al
from alsoliked.server.models import ready_lists
from alsoliked.server.models.ready_lists import ReadyLists
from tests.reference.tables import catalogue, tastes

FILTERS = [{}, {"include_seen": True}, {"min_ratings": 20}, {"variety": 0.5}, {"explore": 1}]


@pytest.fixture(autouse=True)
def time_for_every_list(monkeypatch):
    monkeypatch.setattr(ready_lists, "_SECONDS", np.inf)


@pytest.mark.parametrize("spec", ["item-knn:k=3", "ials:factors=8", "two-stage:lists=300,size=10"])
@pytest.mark.parametrize("filters", FILTERS, ids=str)
def test_a_ready_list_is_the_models_list(spec, filters):
    model = al.fit(tastes(), spec, items=catalogue(), **filters)
    ready = ReadyLists(model)
    found = {(user, n): ready.of_user(user, n) for user in range(0, 90, 7) for n in (1, 10, 25)}
    assert any(found.values())
    for (user, n), table in found.items():
        assert table is None or table.records() == model.recommend(model.data.users[user], n)
    assert ready.of_user(-1, 1) is None and ready.of_user(90, 1) is None and ready.of_user(0, 26) is None


def test_the_latest_users_come_first(monkeypatch):
    monkeypatch.setattr(ready_lists, "_MOST_USERS", 5)
    model = al.fit(tastes(), "ials:factors=8")
    ready, times = ReadyLists(model), np.split(model.data.times, model.data.indptr[1:-1])
    latest = sorted(range(90), key=lambda user: -times[user].max())[:5]
    assert [user for user in range(90) if ready.of_user(user, 1)] == sorted(latest)
