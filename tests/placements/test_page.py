"""Filling a page in plain Python, on the made-up shop of the server's tests."""

from collections import Counter

import pytest

import alsoliked as al
from alsoliked.model import queries
from alsoliked.placements.page import Page
from alsoliked.placements.placement import Placement
from alsoliked.placements.shelves import ShelfSources, Visit
from alsoliked.placements.showing import Showing
from alsoliked.ranking.filters import Filters
from tests.server.test_pages import CATALOGUE, purchases

MARCH_FIRST, DAY = 1_803_859_200, 86_400  # of 2027


@pytest.fixture(scope="module")
def model():
    return al.fit(purchases(), "item-knn", items=CATALOGUE, where="stock>0")


def fill(model, visit, *settings, now=0, offset=0):
    showings = {str(at): Showing(Placement.parse(each)) for at, each in enumerate(settings)}
    shelves = Page(lambda _: ShelfSources(model, visit), now, offset).fill(showings).values()
    return [[row["item"] for row in shelf.rows] for shelf in shelves]


@pytest.mark.parametrize(("seconds", "is_shown"), [(-1, False), (0, True), (DAY - 1, True), (DAY, False)])
def test_dates_include_the_whole_of_their_day(model, seconds, is_shown):
    dates, now = {"from": "2027-03-01", "until": "2027-03-01"}, MARCH_FIRST + seconds
    dated, pinned = fill(model, Visit(1), dates, {"pin": [{"item": 70, "rank": 1, **dates}]}, now=now)
    assert bool(dated) == (pinned[0] == 70) == is_shown


def test_a_pin_gives_way_to_the_models_own_condition_even_under_an_empty_where(model):
    (items,) = fill(model, Visit(0), {"where": [], "pin": [{"item": 3, "rank": 1}]})
    assert len(items) == 10 and 3 not in items


def test_a_page_builds_the_history_once_and_reuses_the_masks(model, monkeypatch):
    shelves = [
        {"shelf": shelf, "where": ["price>2"]} for shelf in ("recommend", "due", "recent", "recommend")
    ]
    before = fill(model, Visit(1), *shelves)
    built, of_question = [], queries.of_question
    monkeypatch.setattr(queries, "of_question", lambda *given: built.append(given) or of_question(*given))
    monkeypatch.setattr(Filters, "named", lambda *_: pytest.fail("a mask was made again"))
    assert fill(model, Visit(1, cart=before[0][:2]), *shelves) != before
    assert len(built) == 1
    assert fill(model, Visit(1), *shelves) == before


@pytest.mark.parametrize("rules", [{}, {"variety": 0.5, "max_per": ["brand=2"]}])
def test_showing_more_repeats_no_item_of_any_shelf(model, rules):
    shelves = [
        {"shelf": "similar", "n": 4, **rules},
        {"shelf": "together", "n": 3, "pin": [{"item": 70, "rank": 2}], **rules},
        {"shelf": "recommend", "n": 2, **rules},
    ]
    shown = [
        [
            item
            for screen in range(4)
            for item in fill(model, Visit(1, item=11), *shelves, offset=screen * shelf["n"])[place]
        ]
        for place, shelf in enumerate(shelves)
    ]
    everything = [item for items in shown for item in items]
    assert len(everything) == len(set(everything)) == 4 * (4 + 3 + 2)
    if rules:
        assert all(max(Counter(item % 8 for item in items).values()) <= 2 for items in shown)
