"""The revenue of exported lines: finding it, and keeping it in a model. All rows are made up."""

import math
import os

import pytest

import alsoliked as al
from tests.io.test_exports import order_per_row, shopify

LINES = ["1,ida,mug,2024-01-05", "1,ida,mat,2024-01-05", "2,ole,mug,2024-01-06"]


def export(lines=LINES, **columns):
    rows = zip(lines, *columns.values(), strict=True)
    header = ["order_id,customer,sku,date", *columns]
    return "".join(",".join(map(str, row)) + "\n" for row in [header, *rows])


def revenues(data):
    """Each stored line's revenue, or None, in order of time and then of item."""
    if data.log is None or data.log.rows.revenues is None:
        return None
    lines = sorted(
        zip(data.log.to_frame().select("time", "item").rows(), data.log.rows.revenues.tolist(), strict=True)
    )
    return [None if math.isnan(revenue) else round(revenue, 2) for _, revenue in lines]


@pytest.fixture
def retrained(tmp_path):
    """The data that a model has once it has been saved and retrained."""

    def retrain(model):
        model.save(path := tmp_path / "shop.model")
        al.retrain(path, force=True)
        return al.load(path).data

    return retrain


@pytest.mark.parametrize(
    ("columns", "options", "expected", "report"),
    [
        ({"Quantity": [2, 1, -3], "UnitPrice": [4, 2.5, 4]}, {}, [2.5, 8, 12], "UnitPrice × Quantity"),
        ({"qty": [2, 1, 1], "price": [4, 3, 4]}, {"value_col": "none"}, [3, 8, 4], "price × qty"),
        ({"price": [4, 3, 4]}, {}, [3, 4, 4], "price"),
        ({"price": [40, 30, 40]}, {"value_col": "price", "feedback": "implicit"}, [30, 40, 40], "price"),
        ({"qty": [2, 1, 1], "price": [4, 3, 4], "line_total": [7, 3, 4]}, {}, [3, 7, 4], "line_total"),
        ({"amount": [2, 1, 1], "price": [4, 3, 4]}, {}, [3, 8, 4], "price × amount"),
        ({"amount": [800, 300, 400], "price": [400, 300, 400]}, {}, [300, 800, 400], "amount"),
        ({"amount": [2, 1, 1]}, {}, None, None),
        ({"total": [8, 3, 4]}, {}, [3, 8, 4], "total"),
        ({"total": [11, 11, 4]}, {}, None, None),
        ({"total": [11, "", 4]}, {}, None, None),
        ({"revenue": [11, 11, 4], "price": [8, 3, 4]}, {}, [3, 8, 4], "price"),
        ({"revenue": [5, 5, 5]}, {}, [5, 5, 5], "revenue"),
        ({"price": ['"$1,299.50"', "ask us", "USD 4"]}, {}, [None, 1299.5, 4], "price"),
        ({"price": ['"2,50 €"', "1.200", ""]}, {}, [1200, 2.5, None], "price"),
        ({"price": ["1.200", "12", "inf"]}, {}, [12, None, None], "price"),
        ({"price": [-4, 1e30, 0]}, {}, [None, None, 0], "price"),
        ({"price": [4, 3, 4], "net": [1, 2, 3]}, {"revenue_col": "net"}, [2, 1, 3], "net"),
        ({"price": [4, 3, 4]}, {"revenue_col": "none"}, None, None),
        ({"price": [4, 3, 4]}, {"time_col": "none"}, None, None),
        ({"price": [4, 3, 4], "rating": [1, 5, 4]}, {}, None, None),
        (
            {"qty": [2, 1, 1], "price": [4, 3, 4], "event": ["buy", "buy", "return"]},
            {"event_weights": "buy=5"},
            [3, 8, 4],
            "price × qty",
        ),
    ],
)
def test_revenue_is_found_and_changes_no_row(saved, columns, options, expected, report):
    path = saved(export(**columns))
    data = al.read(path, **options)
    assert (revenues(data), data.report.how.get("revenue")) == (expected, report)
    assert data.to_event_frame().equals(al.read(path, **options | {"revenue_col": "none"}).to_event_frame())


def test_shopify_gives_its_lines_prices_and_not_its_orders_totals(saved):
    data = al.read(saved(shopify(**{"Lineitem price": 3.5, "Total": 99})))
    assert set(revenues(data)) == {7}


@pytest.mark.parametrize("packed", [True, False])
def test_numbered_items_have_their_totals(saved, packed):
    assert set(revenues(al.read(saved(order_per_row(packed, not packed).write_csv())))) == {9}


def test_revenue_alone_is_stored_and_changes_no_list(saved, tmp_path):
    rows = (f"u{at % 7},i{at * at % 11},2024-01-{1 + at % 5:02},{at}\n" for at in range(28))
    path = saved("user,item,date,price\n" + "".join(rows))
    plain = al.fit(path, "item-knn", revenue_col="none")
    al.fit(path, "item-knn").save(tmp_path / "shop.model")
    model = al.load(tmp_path / "shop.model")
    assert sorted(revenues(model.data)) == list(range(28))
    assert model.recommend_all(3).equals(plain.recommend_all(3))


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        ({}, {"price": [4, 3, 5]}, [3, 4, 5]),
        ({"price": [4, 3]}, {}, [3, 4, None]),
        ({"price": [4, 3]}, {"line_total": [2, 3, 5]}, [3, 2, 5]),
    ],
)
def test_overlapping_exports_give_the_newest_known_revenue(saved, retrained, first, later, expected):
    old, new = saved(export(LINES[:2], **first)), saved(export(**later))
    os.utime(old, (1e9, 1e9))
    updated = al.fit(old, "popular").update(new)
    for data in (al.read([old, new]), updated.data, retrained(updated)):
        assert revenues(data) == expected
    assert revenues(updated.forget(["ida"]).data) == expected[2:]


def test_a_newer_source_without_money_keeps_the_revenue_of_an_update(saved, retrained):
    source, update = saved(export(LINES[:2])), saved(export(LINES[2:], price=[5]))
    os.utime(update, (1e9, 1e9))
    model = al.fit(source, "popular").update(update)
    source.write_text(export())
    assert revenues(retrained(model)) == [None, None, 5]


def test_the_chosen_column_is_remembered_and_may_be_absent_later(saved, retrained):
    model = al.fit(saved(export(LINES[:2], price=[9, 9], net=[4, 3])), "popular", revenue_col="net")
    updated = model.update(saved(export(LINES[2:], price=[9], net=[5])))
    assert revenues(updated.data) == revenues(retrained(updated)) == [3, 4, 5]
    assert revenues(model.update(saved(export(LINES[2:]))).data) == [3, 4, None]


def test_an_unknown_column_is_refused(refusal):
    assert "--revenue-col" in refusal(export(), revenue_col="net")


def test_retraining_with_another_column_replaces_the_revenue(saved, tmp_path):
    al.fit(saved(export(price=[9, 9, 9], net=[4, 3, 5])), "popular").save(path := tmp_path / "shop.model")
    assert revenues(al.retrain(path, force=True, revenue_col="net").data) == [3, 4, 5]
    assert revenues(al.retrain(path, force=True, revenue_col="none").data) is None


def test_a_variant_keeps_its_own_revenue(saved, retrained):
    first = saved(export(style=["ware", "ware", "ware"]))
    os.utime(first, (1e9, 1e9))
    model = al.fit(first, "popular", product_col="style").update(saved(export(price=[4, 3, 5])))
    for data in (model.data, retrained(model)):
        assert sorted(revenues(data)) == [3, 4, 5]
