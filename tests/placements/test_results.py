"""Attribution and the outcomes of experiments, on event logs that the tests write."""

import random
from collections import Counter
from contextlib import closing
from time import gmtime, strftime
from unittest.mock import Mock

import polars as pl
import pytest

import alsoliked as al
from alsoliked.events.log import Change, Event
from alsoliked.events.served import DAY, ServedList
from alsoliked.events.sqlite import open_log
from alsoliked.placements.results import outcomes
from alsoliked.placements.results.attribution import keep_earnings_of
from alsoliked.placements.results.reading import results
from alsoliked.placements.stored import placements_after

NOON = 20_000 * DAY + DAY / 2 + 0.5  # of 2024-10-04
ARMS = {"a": {"shelf": "popular"}, "b": {}}


@pytest.fixture
def log(tmp_path):
    with closing(open_log(tmp_path / "events.db", private_like=tmp_path)) as opened:
        yield opened


def serve(log, id, user, time, placement="home", items=("1", "2", "3"), **more):
    log.served.add([ServedList(id, time, user, placement, items, **more)])


def post(log, user, item, time, kind="purchase", value=None, **more):
    log.append([Event(user, item, value, time, kind=kind, **more)], "implicit")


def click(log, id, user, item, time, placement="home"):
    serve(log, id, user, time - 1, placement)
    post(log, user, item, time, "click", list_id=id)


def totals(log, model=None, name="home"):
    found = results(log, model, [name])[name]
    return tuple(found[key] for key in ("lists", "clicks", "orders", "revenue"))


def start(log, time=NOON - DAY, **experiment):
    log.record([Change("placement", "home", {"experiment": {"arms": ARMS, **experiment}}, time)])
    return placements_after({}, log.changes())["home"].running.id


def exported(*lines, **options):
    """A model of an export with these lines, besides somebody else's."""
    rows = [("other", "1", 1, 1.0, "2024-01-01 10:00:07", "o0"), *lines]
    names = ["customer", "item", "quantity", "price", "date", "order_id"]
    return al.fit(pl.DataFrame(rows, names, orient="row"), "popular", **options)


@pytest.mark.parametrize(("delay", "orders"), [(-1.5, 0), (0, 1), (7 * DAY, 1), (7 * DAY + 1, 0)])
def test_a_purchase_belongs_to_a_click_of_the_week_before(log, delay, orders):
    click(log, "x", "ann", "2", NOON)
    post(log, "ann", "2", NOON + delay, revenue=9.5)
    post(log, "ann", "3", NOON + 5, revenue=100)
    post(log, "bob", "2", NOON + 5, revenue=100)
    assert totals(log) == (1, 1, orders, 9.5 * orders)


def test_a_click_counts_once_whether_or_not_its_list_is_stored_first(log):
    for user, item in [("ann", "2"), ("ann", "2"), ("ann", "9"), ("bob", "3")]:
        post(log, user, item, NOON, "click", list_id="x")
    serve(log, "x", "ann", NOON, first_rank=4)
    post(log, "ann", "2", NOON, "click", list_id="x")
    (day,) = results(log, None, ["home"])["home"]["days"]
    assert day["day"] == "2024-10-04"
    assert [(at["position"], at["shown"], at["clicks"]) for at in day["positions"]] == [
        (4, 1, 0),
        (5, 1, 1),
        (6, 1, 0),
    ]


@pytest.mark.parametrize(
    ("back", "expected"),
    [
        ({"value": 3}, (0, 0)),
        ({"value": 1}, (1, 20)),
        ({"value": 1, "revenue": -12}, (1, 18)),
        ({"revenue": 30}, (0, 0)),
        ({"revenue": 45}, (0, 0)),
        ({"value": 3, "basket": "earlier"}, (1, 30)),
    ],
)
def test_a_return_takes_back_what_it_names(log, back, expected):
    post(log, "ann", "2", NOON - DAY, value=3, revenue=30, basket="earlier")
    click(log, "x", "ann", "2", NOON)
    post(log, "ann", "2", NOON + 9, value=3, revenue=30, basket="later")
    post(log, "ann", "2", NOON + 20 * DAY, "return", **back)
    assert totals(log)[2:] == expected


@pytest.mark.parametrize("date", ["2024-10-04 12:00:00", "2024-10-04", "2024-10-06 09:13:11"])
def test_an_exported_purchase_counts_and_counts_once_if_it_was_posted_too(log, date):
    click(log, "x", "ann", "2", NOON)
    model = exported(("ann", "2", 2, 4.5, date, "o1"))
    assert totals(log, model) == (1, 1, 1, 9)
    post(log, "ann", "2", NOON + 30, value=2, revenue=9, basket="o1")
    assert totals(log, model) == (1, 1, 1, 9)
    refunded = exported(("ann", "2", 2, 4.5, date, "o1"), ("ann", "2", -2, 4.5, "2024-10-20 10:00:01", "c1"))
    assert totals(log, refunded) == (1, 1, 0, 0)


@pytest.mark.parametrize(("posted", "quantity"), [(2, 2), (None, 2), (2, 1)])
def test_an_export_without_prices_takes_the_revenue_that_was_posted(log, posted, quantity):
    click(log, "x", "ann", "2", NOON)
    post(log, "ann", "2", NOON + 30, value=posted, revenue=9, basket="o1")
    model = exported(("ann", "2", quantity, None, "2024-10-04 12:00:31", "o1"))
    assert totals(log, model) == (1, 1, 1, 9)
    post(log, "ann", "2", NOON + DAY, "return", value=1)
    assert totals(log, model) == (1, 1, 1, 4.5)


@pytest.mark.parametrize("orders", [("o1", "o2"), (None, None)])
def test_a_line_with_only_a_date_takes_the_time_of_its_own_post(log, orders):
    post(log, "ann", "2", NOON - 0.6 * DAY, revenue=5, basket=orders[0])
    click(log, "x", "ann", "2", NOON)
    post(log, "ann", "2", NOON + 30, revenue=7, basket=orders[1])
    model = exported(*(("ann", "2", 1, None, f"2024-10-0{3 + at}", orders[at]) for at in (0, 1)))
    assert totals(log) == totals(log, model) == (1, 1, 1, 7)


def test_an_export_without_order_ids_does_not_split_a_posted_order(log):
    for at, item in enumerate("23"):
        click(log, item, "ann", item, NOON)
        post(log, "ann", item, NOON + 30 + at, revenue=4, basket="o1")
    model = exported(*(("ann", item, 1, 4.0, "2024-10-04 12:00:31", None) for item in "23"))
    assert totals(log) == totals(log, model) == (2, 2, 1, 8)


def test_two_variants_in_one_order_are_two_sales(log):
    items = pl.DataFrame({"item": ["1", "red", "blue"], "style": ["1", "2", "2"]})
    model = exported(("ann", "red", 1, 4.0, "2024-10-04 12:00:31", "o1"), items=items, product_col="style")
    click(log, "x", "ann", "2", NOON)
    post(log, "ann", "red", NOON + 30, revenue=4, basket="o1")
    post(log, "ann", "blue", NOON + 30, revenue=5, basket="o1")
    assert totals(log, model) == (1, 1, 1, 9)


def test_a_refund_without_a_quantity_takes_back_only_its_money(log):
    click(log, "x", "ann", "2", NOON)
    post(log, "ann", "2", NOON + 9, revenue=30)
    post(log, "ann", "2", NOON + DAY, "refund", revenue=12)
    assert totals(log)[2:] == (1, 18)


def test_a_negative_amount_on_a_purchase_earns_nothing(log):
    click(log, "x", "ann", "2", NOON)
    post(log, "ann", "2", NOON + 9, revenue=-30)
    assert totals(log)[3] == 0


def test_nothing_after_the_first_list_changes_the_earlier_spend(log, monkeypatch):
    id = start(log, metric="revenue")
    post(log, "ann", "2", NOON - 5 * DAY, revenue=10)
    post(log, "tablet", "2", NOON - 5 * DAY, revenue=20)
    post(log, "phone", "9", NOON - 5 * DAY, revenue=40)
    log.record([Change("merge", "tablet", "ann", NOON - DAY)])
    serve(log, "x", "ann", NOON, experiment=id, arm="a")

    def earlier(model=None):
        with monkeypatch.context() as patch:
            patch.setattr(outcomes, "compare_arms", spy := Mock(wraps=outcomes.compare_arms))
            results(log, model, ["home"])
        return spy.call_args.args[0]["a"][2].tolist()

    found = {"at first": earlier()}
    post(log, "ann", "2", NOON + DAY, "return")
    found["a return"] = earlier()
    log.merge("phone", "ann")
    found["signing in"] = earlier()
    found["no time"] = earlier(exported(("ann", "3", 1, 80.0, None, None)))
    found["local time"] = earlier(exported(("ann", "3", 1, 80.0, "2024-10-04 04:05:01", None)))
    assert found == {after: [30] for after in found}


@pytest.mark.parametrize(
    ("column", "cells", "note"),
    [
        ("event", ["view", "buy"], "came with no revenue"),
        ("event", ["view", "click"], "goal is 'click'"),
        ("rating", [1, 5], "ratings count as orders, as purchases do"),
    ],
)
def test_a_note_says_what_the_orders_are(log, column, cells, note):
    model = al.fit(pl.DataFrame({"user": ["bob", "cy"], "item": [1, 2], column: cells}), "popular")
    click(log, "x", "ann", "2", NOON)
    post(log, "ann", "2", NOON + 9, kind=None)
    (found,) = results(log, model, ["home"])["home"]["notes"][1:]
    assert note in found


def test_totals_stay_when_lists_expire_and_when_a_user_is_erased(log):
    click(log, "x", "ann", "2", NOON)
    post(log, "ann", "2", NOON + 5, revenue=9)
    assert not log.served.expire(NOON + 29 * DAY) and log.served.expire(NOON + 31 * DAY)
    assert not list(log.served.read()) and totals(log) == (1, 1, 1, 9)
    keep_earnings_of(["ann"], log, exported())
    assert totals(log) == (1, 1, 1, 9)
    log.erase(["ann"])
    assert totals(log) == (1, 1, 1, 9)


@pytest.mark.parametrize("seed", range(5))
def test_attribution_equals_a_plain_loop(log, seed):
    draw, clicks, expected, orders = random.Random(seed), [], Counter(), set()
    log.merge("visitor", "ann")
    for at, time in enumerate(sorted(NOON + draw.random() * 60 * DAY for _ in range(80))):
        user, item = draw.choice(["ann", "visitor", "bob"]), draw.choice("123")
        person = user.replace("visitor", "ann")
        if draw.random() < 0.4:
            click(log, str(at), user, item, time, placement := draw.choice(["home", "cart"]))
            clicks.append((person, item, time, placement))
            continue
        for bought in {item, draw.choice("123")}:
            post(log, user, bought, time, revenue=at, basket=str(at))
            recent = [
                each[3] for each in clicks if each[:2] == (person, bought) and each[2] >= time - 7 * DAY
            ]
            if recent:
                expected[recent[-1]] += at
                orders.add((recent[-1], at))
    for name in ("home", "cart"):
        assert totals(log, name=name)[2:] == (sum(each == name for each, _ in orders), expected[name])


@pytest.mark.parametrize("seed", range(2, 8))
def test_exporting_what_was_posted_changes_no_figure(log, seed):
    """Each export has order ids or times of day. With neither, one day's lines of an item may swap posts."""
    draw, lines = random.Random(seed), []
    has_prices, has_orders, has_clock = seed & 1, seed & 2, seed & 4
    for at, time in enumerate(sorted(NOON + draw.random() * 9 * DAY for _ in range(60))):
        user, item, quantity = draw.choice(["ann", "bob"]), draw.choice("23"), draw.choice([0, 1, 2, 3, -1])
        if not quantity:
            click(log, str(at), user, item, time)
            continue
        post(log, user, item, time, value=quantity, revenue=quantity * (at + 1), basket=f"o{at + 1}")
        date = strftime("%Y-%m-%d %H:%M:%S" if has_clock else "%Y-%m-%d", gmtime(time))
        price, order = at + 1.0 if has_prices else None, f"o{at + 1}" if has_orders else None
        lines.append((user, item, quantity, price, date, order))
    assert totals(log, exported(*lines)) == totals(log) and totals(log)[3] > 0


def test_all_of_a_users_orders_after_their_first_list_count_until_the_experiment_ends(log):
    id = start(log)
    for at, (user, arm) in enumerate([("visitor", "b"), ("ann", "a"), ("bob", "a"), ("bob", "a")]):
        serve(log, str(at), user, NOON + at, experiment=id, arm=arm)
    log.merge("visitor", "ann")
    for user, delay, revenue in [("ann", -5, 1), ("ann", 9, 2), ("visitor", 99, 4), ("ann", 2 * DAY, 8)]:
        post(log, user, "7", NOON + delay, revenue=revenue)
    post(log, "never shown a list", "7", NOON + 9, revenue=16)
    start(log, NOON + DAY, arms={"a": {"shelf": "none"}, "b": {}})
    found = results(log, None, ["home"])["home"]
    (ended,) = found["earlier_experiments"]
    figures = {name: (arm["users"], arm["orders"], arm["revenue"]) for name, arm in ended["arms"].items()}
    assert figures == {"a": (1, 0, 0), "b": (1, 2, 6)}
    assert ended["timeline"][0]["arms"]["b"]["users"] == 0 and ended["timeline"][-1]["arms"]["b"]["mean"] == 2
    assert found["experiment"]["arms"]["b"]["users"] == 0


@pytest.mark.parametrize(
    ("change", "is_new"),
    [
        ({"title": "For you", "n": 4}, False),
        ({"shelf": "trending"}, True),
        ({"experiment": {"arms": {"a": {"shelf": "popular"}, "b": {"n": 4}}}}, True),
        ({"experiment": {"arms": ARMS, "shares": [1, 1]}}, False),
        ({"experiment": {"arms": ARMS, "shares": {"b": 1, "a": 3}}}, True),
        ({"experiment": {"arms": dict(reversed(ARMS.items()))}}, True),
    ],
)
def test_only_a_change_to_what_is_compared_starts_a_new_experiment(change, is_new):
    before = {"experiment": {"arms": ARMS}}
    changes = [Change("placement", "home", each, 1.0) for each in (before, before | change, before)]
    assert len({each.id for each in placements_after({}, changes)["home"].experiments}) == (
        3 if is_new else 1
    )


def test_users_are_split_by_the_shares():
    settings = {"experiment": {"arms": ARMS | {"c": {}}, "shares": [7, 2, 1]}}
    experiment = placements_after({}, [Change("placement", "home", settings)])["home"].running
    counts = Counter(experiment.arm_for(str(user)) for user in range(20_000))
    assert [counts[arm] / 20_000 for arm in "abc"] == pytest.approx([0.7, 0.2, 0.1], abs=0.01)
