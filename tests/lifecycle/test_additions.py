"""What `update` adds outlasts `retrain` and `rollback`, until a newer export says otherwise."""

import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import alsoliked as al
from alsoliked.lifecycle.replacing import update_file
from tests.reference.shop import history, post, written

DAY = 86_400
KINDS = {
    "purchases": (
        "user,item,quantity,timestamp",
        lambda user, item, day: f"{user},{item},2,{day * DAY + 1e9}",
    ),
    "orders": ("user,item,quantity,order_id", lambda user, item, day: f"{user},{item},2,{user}{day}"),
    "plays": ("user,item,plays", lambda user, item, day: f"{user},{item},2"),
    "ratings": ("user,item,rating,timestamp", lambda user, item, day: f"{user},{item},2,{day * DAY + 1e9}"),
    "untimed ratings": ("user,item,rating", lambda user, item, day: f"{user},{item},2"),
}
START = [(user, item, 0) for user in ("cy", "di") for item in "abc"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=KINDS)
def export(request):
    """Writes rows of a user, an item and a day as one kind of export, after training on the first."""
    header, line = KINDS[request.param]

    def export(name, rows, at):
        return written(name, "\n".join([header, *(line(*row) for row in rows)]), at)

    al.fit(export("orders.csv", START, 0), "popular").save("m")
    return export


def update(source=None, **options):
    update_file("m", source, "m", **options)


def held(user="ann"):
    return history(al.load("m").data, user)


def test_a_file_that_is_overwritten_every_day(export, caplog):
    days = [("ann", item, day) for day, item in enumerate("wxyz", 1)]
    for row in days:
        update(export("today.csv", [row], row[2]))
    Path("today.csv").unlink()
    for later in ([], days[:2], days):
        export("orders.csv", START + later, 9)
        al.retrain("m")
        assert held() == dict.fromkeys("wxyz", 2)
    assert "WARNING" not in caplog.text
    export("orders.csv", START, 10)  # the source has had them, and so has the last word
    al.retrain("m", force=True)
    assert held() == {}


def test_rows_from_memory():
    al.fit(written("orders.csv", "user,item\ncy,a\ncy,b\n", 0), "popular").update([("ann", "a")]).save("m")
    assert history(al.retrain("m").data, "ann") == {"a": 1}


def test_rollback_keeps_them(export):
    al.retrain("m")
    update(export("today.csv", [("ann", "x", 1)], 1))
    Path("today.csv").unlink()
    for step in (al.rollback, al.rollback, al.rollback, al.retrain, al.rollback):
        step("m")
        assert held() == {"x": 2}


def test_a_later_export_that_leaves_out_a_cancelled_row_withdraws_it(export):
    today = [("ann", "x", 1), ("bob", "x", 1), ("bob", "y", 1)]
    update(export("today.csv", today, 1))
    update(export("till.csv", [("eve", "x", 1)], 1))
    export("orders.csv", [*START, *today[1:], ("cy", "z", 2)], 2)
    al.retrain("m")
    assert (held("ann"), held("bob"), held("eve")) == ({}, {"x": 2, "y": 2}, {"x": 2})


def test_a_file_that_has_grown_since_its_update_is_read_again(export):
    update(export("today.csv", [("ann", "x", 1)], 1))
    export("today.csv", [("ann", "y", 2)], 2)
    al.retrain("m")
    assert held() == ({"x": 2} if "plays" in Path("today.csv").read_text() else {"x": 2, "y": 2})


def test_sales_that_the_sources_never_get_stay(export):
    web, till = [(f"web {n}", "x", 1) for n in range(30)], [(f"till {n}", "x", 1) for n in range(3)]
    update(export("today.csv", web + till, 1))
    export("orders.csv", [*START, *web, ("cy", "z", 2)], 2)
    assert len(al.retrain("m").data) == len(START) + 34


def test_a_source_that_update_has_read_keeps_the_last_word(export):
    update(export("orders.csv", [*START, ("ann", "x", 1), ("bob", "x", 1)], 1))
    export("orders.csv", START, 2)
    al.retrain("m", force=True)
    assert held("ann") == held("bob") == {}


def test_a_source_that_holds_only_the_day_loses_no_earlier_update():
    def today(day):
        return written("today.csv", f"user,item,timestamp\nann,i{day},{1e9 + day * DAY}\n", day)

    al.fit([written("history.csv", "user,item,timestamp\ncy,a,1e9\n", 0), today(1)], "popular").save("m")
    for day in (2, 3, 4):
        update(today(day))
    assert history(al.retrain("m", force=True).data, "ann").keys() >= {"i2", "i3", "i4"}


def test_another_table_of_the_same_database_is_no_source():
    def sold(table, user, time):
        with closing(sqlite3.connect("shop.db")) as database, database:
            database.execute(f"CREATE TABLE IF NOT EXISTS {table} (user, item, timestamp)")
            database.execute(f"INSERT INTO {table} VALUES (?, 'x', ?)", [user, time])

    sold("web", "cy", 1e9)
    sold("till", "ann", 1e9 + 1)
    al.fit("shop.db", "popular", table="web").save("m")
    update("shop.db", table="till")
    sold("web", "di", 1e9 + 2)
    assert al.retrain("m").data.users.listed == ["ann", "cy", "di"]


def test_naming_the_files_undoes_an_update(export, caplog):
    update(export("today.csv", [("ann", "x", 1)], 1))
    assert history(al.retrain("m", "orders.csv", force=True).data, "ann") == {}
    assert "that `update` added are left out" in caplog.text


def test_a_newer_file_that_lacks_a_rating_does_not_bring_its_old_value_back():
    Path("exports").mkdir()
    written("exports/1.csv", "user,item,rating\nann,x,1\nann,y,4\n", 0)
    al.fit("exports", "popular").save("m")
    update(written("today.csv", "user,item,rating\nann,x,5\n", 1))
    written("exports/2.csv", "user,item,rating\nbob,x,3\n", 2)
    assert history(al.retrain("m").data, "ann")["x"] == 5


@pytest.mark.parametrize(("export_at", "expected"), [(1, 5), (3, 3)])
def test_of_two_untimed_ratings_the_one_written_later_wins(export_at, expected):
    al.fit(written("all.csv", "user,item,rating\nann,x,1\nann,y,4\n", 0), "popular").save("m")
    update(written("today.csv", "user,item,rating\nann,x,5\n", 2))
    written("all.csv", "user,item,rating\nann,x,3\nann,y,4\n", export_at)
    assert history(al.retrain("m").data, "ann")["x"] == expected
    post("m.events.db", ("ann", "x", 2, 1.76e9), scale=(1, 5))
    assert history(al.retrain("m").data, "ann")["x"] == 2


def test_new_weights_apply_to_the_additions():
    text = "user,item,event,timestamp\n{},x,buy,1e9\n"
    al.fit(written("all.csv", text.format("cy"), 0), "popular", event_weights="buy=5").save("m")
    update(written("today.csv", text.format("ann"), 1))
    assert history(al.retrain("m", event_weights="buy=10").data, "ann") == {"x": 10}


class TestTheCatalogue:
    @pytest.fixture(autouse=True)
    def trained(self):
        written("orders.csv", "user,item\nann,a\nann,b\nbob,c\n", 0)
        al.fit(
            "orders.csv", "popular", items=written("items.csv", "item,stock\na,1\nb,1\nc,1\nd,1\n", 0)
        ).save("m")

    def cells(self, column="stock"):
        return dict(al.load("m").data.catalogue.table.select("item", column).rows())

    def test_the_newest_word_on_each_cell_wins(self):
        update(items=written("stock.csv", "item,stock\na,5\nd,5\n", 1))
        written("items.csv", "item,stock\na,0\nb,2\nc,2\n", 2)
        update(items=written("stock.csv", "item,stock\nb,7\n", 3))
        for _ in range(2):
            al.retrain("m")
            assert self.cells() == {"a": "0", "b": "7", "c": "2"}

    def test_new_items_and_columns_stay_until_the_source_has_them(self):
        update(items=pl.DataFrame({"item": ["a", "new"], "colour": ["red", "blue"]}))
        Path("items.csv").write_text("item,stock\na,2\nb,2\nc,2\n")
        al.retrain("m")
        assert self.cells("colour") == {"a": "red", "b": None, "c": None, "new": "blue"}

    def test_an_item_that_its_own_source_has_dropped_goes(self):
        update(items=written("items.csv", "item,stock\na,1\nb,1\nc,1\nd,1\nnew,1\n", 1))
        written("items.csv", "item,stock\na,1\nb,1\nc,1\nd,1\n", 2)
        al.retrain("m")
        assert "new" not in self.cells()

    def test_titles_in_the_orders_never_overrule_it(self):
        text = "user,item,title,timestamp\nann,a,APRON,1e9\nann,b,BOWL,1e9\n"
        al.fit(written("orders.csv", text, 0), "popular").save("m")
        update(items=written("titles.csv", "item,title\na,Apron\n", 1))
        update(written("today.csv", text + "ann,c,CUP,1e9\n", 2))
        written("orders.csv", text, 3)
        al.retrain("m")
        assert self.cells("title") == {"a": "Apron", "b": "BOWL", "c": "CUP"}

    def test_rollback_keeps_the_latest_stock(self):
        al.retrain("m")
        update(items=written("stock.csv", "item,stock\na,0\n", 1))
        for step in (al.rollback, al.retrain):
            step("m")
            assert self.cells()["a"] == "0"

    def test_one_from_memory_stays_beside_titles_in_the_export(self):
        written("orders.csv", "user,item,title\nann,a,Apron\nann,b,Bowl\n", 0)
        al.fit("orders.csv", "popular", items={"item": ["a", "b"], "stock": [0, 3]}).save("m")
        al.retrain("m")
        assert (self.cells(), self.cells("title")) == ({"a": "0", "b": "3"}, {"a": "Apron", "b": "Bowl"})
