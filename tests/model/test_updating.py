"""What `update` adds: each row once, read as the first rows were."""

import json
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import alsoliked as al
from alsoliked.cli import run
from alsoliked.data.building import build_table
from alsoliked.data.deduplication import deduplicated
from alsoliked.data.event_kinds import EventKinds
from alsoliked.data.event_table import EventTable
from alsoliked.data.rows import FROM_FILE, POSTED
from alsoliked.data.updates.merging import merge
from alsoliked.events.log import Event
from alsoliked.events.sqlite import open_log
from alsoliked.model import queries

DAY = 1_701_388_800.0  # 2023-12-01
ORDERS = """InvoiceNo,CustomerID,sku,qty,date
1,70,1200,1,2023-11-01
1,70,1300,2,2023-11-01
2,71,1200,1,2023-11-02
"""


@pytest.fixture
def write(tmp_path):
    def write(name, text, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return write


@pytest.fixture
def post(tmp_path):
    def post(*events, feedback="implicit"):
        with closing(open_log(tmp_path / "events.db", private_like=tmp_path)) as store:
            store.append([Event(*event) for event in events], feedback)
        return tmp_path / "events.db"

    return post


def held(model, user):
    rows = model.data.to_frame().filter(pl.col("user").cast(pl.String) == str(user))
    return {str(item): value for item, value in rows["item", "value"].rows()}


def test_equal_events_never_match_each_other(write, post):
    model = al.fit(write("orders.csv", ORDERS), "popular")
    for number, (value, total) in enumerate([(1, 1), (1, 2), (-2, None), (1, 1), (-1, None), (1, 1)]):
        model = model.update(post(("71", "1300", value, DAY, f"o{number}")))
        assert held(model, 71).get("1300") == total


@pytest.mark.parametrize("steps", ["ef", "fe", "b", "efb", "bfe", "ffe"])
def test_a_purchase_that_was_posted_and_exported_counts_once(write, post, steps):
    export = write("nightly.csv", ORDERS + "3,71,1300,1,2023-12-01\n")
    events = post(("71", "1300", 1, DAY, "first"), ("71", "1300", 1, DAY, "second"))
    model = al.fit(write("orders.csv", ORDERS), "popular")
    for step in steps:
        model = model.update({"e": events, "f": export, "b": [export, events]}[step])
    assert held(model, 71) == held(al.fit([export, events], "popular"), 71) == {"1200": 1, "1300": 2}


def test_a_live_event_that_an_export_has_brought_counts_once(write):
    model = al.fit(write("orders.csv", ORDERS + "3,71,1300,1,2023-12-01\n"), "popular")
    user = model.data.users.position(71)
    for copies in (1, 2):
        live = queries.of_question(model.data, model.engine.names, user, [("1300", 1, DAY)] * copies)
        assert live.table.values.sum() == len(live.events) == 1 + copies


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=5))
def test_equal_rows_count_as_the_largest_export_or_as_all_events(batches):
    def batch(exported, posted):
        origins = [FROM_FILE] * (1 + exported) + [POSTED] * posted
        table = EventTable.from_frame(
            pl.DataFrame({"user": 1, "item": [0] + [1] * (exported + posted), "time": DAY})
        )
        table.rows.origins = np.array(origins, np.uint8)
        return build_table(deduplicated(table, EventKinds()), "implicit")

    data = batch(*batches[0])
    for more in batches[1:]:
        data = merge(data, batch(*more))
    exports, events = zip(*batches, strict=True)
    assert data.values.sum() == 1 + max(*exports, sum(events))


def test_two_orders_of_one_day_are_two_purchases(write):
    model = al.fit(write("orders.csv", ORDERS), "popular")
    header = ORDERS.partition("\n")[0]
    assert held(model.update(write("new.csv", f"{header}\n9,71,1200,1,2023-11-02\n")), 71) == {"1200": 2}
    assert held(model.update(write("bare.csv", "user,sku,qty,date\n71,1200,1,2023-11-02\n")), 71) == {
        "1200": 1
    }


def test_untimed_files_count_once_each(write, tmp_path):
    first, second = (
        write("a.csv", "user,item,plays\na,x,3\na,y,1\n"),
        write("b.csv", "user,item,plays\nb,x,2\n"),
    )
    repeat = write("c.csv", "user,item,plays\na,x,3\n")
    al.fit([first, second], "popular").update(repeat).save(tmp_path / "m.model")
    model = al.load(tmp_path / "m.model")
    assert held(model, "a") == {"x": 6, "y": 1}
    for again in (first, second, repeat, [first, repeat], model.data.to_event_frame()):
        assert model.update(again).data.to_frame().equals(model.data.to_frame())
    assert held(model.update([("a", "x", 1)]).update([("a", "x", 1)]), "a") == {"x": 8, "y": 1}


def test_untimed_repeats_add_up_on_a_timed_model(write):
    model = al.fit(write("orders.csv", ORDERS), "popular")
    assert held(model.update([(71, 1200, 1)]).update([(71, 1200, 1)]), 71) == {"1200": 3}


def test_a_later_untimed_export_takes_the_place_of_the_earlier(write, post):
    model = al.fit([write("a.csv", "user,item,plays\na,x,3\nb,y,1\n"), post(("a", "x", 10, DAY))], "popular")
    later = model.update(write("a.csv", "user,item,plays\nb,y,1\na,x,5\na,z,1\n"))
    assert (held(later, "a"), held(later, "b")) == ({"x": 15, "z": 1}, {"y": 1})


def test_update_reads_as_train_did(write, tmp_path):
    path = str(tmp_path / "m.model")
    assert (
        run(
            [
                "train",
                str(write("orders.csv", ORDERS)),
                "--user-col",
                "InvoiceNo",
                "-a",
                "popular",
                "-o",
                path,
            ]
        )
        == 0
    )
    assert run(["update", path, str(write("more.csv", ORDERS + "3,71,1300,1,2023-12-01\n")), "-o", path]) == 0
    model = al.load(path)
    assert model.data.users.spellings() == ["1", "2", "3"]
    assert held(model.update([(4, 1200, 2)]), 4) == {"1200": 2}
    assert held(model.update(tmp_path / "more.csv", user_col="CustomerID"), 70) == {"1200": 1, "1300": 2}
    with pytest.raises(al.AlsoLikedError, match="no column 'InvoiceNo', from which the model took its users"):
        model.update(write("other.csv", "CustomerID,sku,qty\n70,1200,1\n"))


@pytest.mark.parametrize(
    ("options", "first", "alike"),
    [
        ({"layout": "wide"}, "who,x,y\na,5,1\nb,2,\n", "who,y,x\né,,4\n"),
        ({"user_col": 2, "item_col": 1}, "x,a,5\ny,a,1\n", "x,é,4\n"),
        ({"user_col": 2, "item_col": 1, "header": "no"}, "x,a,5\ny,a,1\n", "x,é,4\n"),
        ({"user_col": 2, "item_col": 1}, "p,q,rating\nx,a,5\ny,a,1\n", "q,p,rating\né,x,4\n"),
        ({"sep": "~", "encoding": "cp437"}, "user~item~rating\na~x~5\na~y~1\n", "user~item~rating\né~x~4\n"),
        ({"missing": 0}, "user,item,rating\na,x,5\na,y,1\n", "user,item,rating\né,x,4\né,y,0\n"),
    ],
)
def test_options_for_one_kind_of_export_apply_to_that_kind_only(write, options, first, alike):
    encoding = options.get("encoding", "utf-8")
    model = al.fit(write("first.csv", first, encoding), "popular", feedback="ratings", **options)
    others = [write("utf8.csv", alike), write("plain.csv", "user,item,rating\né,x,4\n"), [("é", "x", 4)]]
    for more in (write("alike.csv", alike, encoding), *others):
        assert held(model.update(more), "é") == {"x": 4}


def test_update_weighs_events_as_train_did(write):
    model = al.fit(
        write("a.csv", "user,item,what\na,x,view\na,y,buy\n"), "popular", event_weights="view=1,buy=5"
    )
    for more in ("user,item,what\nb,x,buy\n", "user,product,action\nb,x,buy\n", "user,item,qty\nb,x,5\n"):
        assert held(model.update(write("b.csv", more)), "b") == {"x": 5}


@pytest.mark.parametrize("feedback", ["ratings", "implicit"])
def test_a_file_may_name_titles_beside_an_event_database(write, post, feedback):
    titles = {"item": [1, 2, 3], "title": ["Up", "Heat", "Jaws"]}
    model = al.fit([("a", 1, 5), ("a", 2, 1)], "popular", items=titles, feedback=feedback)
    sources = [
        write("titles.csv", "user,item,value\nb,heat,4\nb,Jaws,2\n"),
        post(("c", "Heat", 3, DAY), feedback=feedback),
    ]
    newer = model.update(sources)
    assert (held(newer, "b"), held(newer, "c")) == ({"2": 4, "3": 2}, {"Heat": 3})


@pytest.mark.parametrize("by_update", [True, False])
def test_one_id_that_is_text_leaves_the_others_integers(write, post, tmp_path, capsys, by_update):
    orders, events = write("orders.csv", ORDERS), post(("guest", "undefined", 1, DAY))
    model = al.fit(orders, "item-knn").update(events) if by_update else al.fit([orders, events], "item-knn")
    model.save(path := str(tmp_path / "m.model"))
    assert [record.item for record in al.load(path).recommend(71)] == [1300, "undefined"]
    for command, expected in [
        (["recommend", path, "--user", "71", "--explain"], {"user": 71, "item": 1300}),
        (["recommend", path, "--all", "--only", "1300"], {"user": 71, "item": 1300}),
        (["similar", path, "--item", "1200"], {"item": 1200, "neighbor": 1300}),
        (["similar", path, "--user", "70"], {"user": 70, "neighbor": 71}),
    ]:
        capsys.readouterr()
        assert run([*command, "--format", "json"]) == 0
        assert json.loads(capsys.readouterr().out)[0].items() >= expected.items()


def test_untimed_exports_that_overlap_are_matched_by_their_orders(caplog):
    rows = [("ann", "tea", 1), ("bo", "tea", 2), ("bo", "jam", 2), ("ann", "tea", 3), ("bo", "tea", 4)]
    orders = pl.DataFrame(rows, ["user", "item", "order_id"], orient="row")
    model = al.fit(orders[:3], "popular")
    for later in (orders[1:], orders[3:], orders):
        assert sorted(model.update(later).data.to_event_frame().drop("value").rows()) == sorted(rows)
    assert len(al.fit(orders[:1], "popular").update(orders[3]).data.log) == 2
    assert "count again" not in caplog.text

    bare = orders.drop("order_id")
    assert al.fit(bare[:3], "popular").update(bare[3]).data.values.sum() == 4
    assert "already has 1 of the new rows" in caplog.text
