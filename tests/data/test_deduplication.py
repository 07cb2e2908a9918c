"""A sale counts once, in whatever exports and posts it comes. All the data is made up."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import alsoliked as al
from alsoliked.data.event_kinds import meaning_of
from alsoliked.kernels.pairing import pair_by_time
from alsoliked.model.queries import of_question
from tests.reference.shop import history, post, written

NOON, DAY = 1_701_432_000, 86_400  # 2023-12-01
HEADER = "user,item,quantity,timestamp,order_id,status\n"
BASE = f"{HEADER}cy,x,1,{NOON - 9 * DAY},o0,paid\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def by_every_route(*sources):
    """The data from one reading of the sources, and from updates with them in either order."""
    base = written("base.csv", BASE, at=-1)
    found = [al.read([base, *sources]), al.read([*reversed(sources), base])]
    fitted = al.fit(base, "popular")
    for order in (sources, sources[::-1], sources * 2):
        model = fitted
        for source in order:
            model = model.update(source)
        found.append(model.data)
    return found


def total(*sources):
    totals = {history(data, "ann").get("x", 0) for data in by_every_route(*sources)}
    assert len(totals) == 1, totals
    return totals.pop()


def posted(*events):
    """Events of ann and x, each its value, its seconds after noon, and perhaps its order and kind."""

    def event(value, delay, order=None, kind=None):
        return "ann", "x", value, NOON + delay, None, kind, order

    return post("events.db", *(event(*each) for each in events))


def exported(*rows, name="orders.csv", at=0):
    """Rows of ann and x, each its quantity, its seconds after noon, and perhaps its order and status."""

    def line(quantity, delay, order="", status="paid"):
        return f"ann,x,{quantity},{NOON + delay},{order},{status}\n"

    return written(name, BASE + "".join(line(*row) for row in rows), at)


@pytest.mark.parametrize(
    ("rows", "events", "expected"),
    [
        ([(2, 0)], [(2, 1)], 2),
        ([(2, 0)], [(2, -0.25)], 2),
        ([(2, 0, "o1")], [(None, 240)], 2),
        ([(2, 0, "o1")], [(5, 400 * DAY, "o1")], 2),
        ([(2, 0, "o1")], [(1, 0, "o1"), (1, 1, "o1")], 2),
        ([(2, 0, "o1")], [(2, 0, "o2")], 4),
        ([(2, 0)], [(2, 3600)], 4),
        ([(2, 0)], [(2, 1), (2, 2)], 4),
        ([(2, 0)], [(1, 0), (2, 0)], 3),
        ([(1, 300)], [(3, 0), (1, 299)], 4),
        ([(2, 0, "o1", "cancelled")], [(2, 5, "o1")], 0),
        ([(2, 0, "", "cancelled")], [(2, 5)], 0),
        ([(1, -DAY, "o1"), (2, 0, "o2", "refunded")], [(2, 5, "o2"), (-2, DAY, "o2")], 1),
        ([(2, 0, "o1")], [(2, 0, "o1"), (-1, 60, "o1")], 1),
        ([(3, 0, "o1"), (-1, DAY, "o1")], [(-1, 2 * DAY, "o1")], 2),
        ([(2, 0)], [(1, -30, None, "product_view")], 3),
        ([(2, 0, "o1")], [(1, -1, "o1", "add_to_cart"), (2, 9, "o1", "buy")], 3),
        ([(2, 0)], [(2, 30, None, "purchase")], 2),
        ([(1, 0)], [(1, 0, None, "click")], 1),
        ([(2, -DAY // 2)], [(2, 11 * 3600)], 2),
        ([(2, -DAY // 2)], [(2, 12 * 3600)], 4),
    ],
)
def test_an_export_has_the_last_word_on_what_was_posted(rows, events, expected):
    export = exported(*rows)
    assert total(export, posted(*events)) == expected
    model = al.fit(export, "item-knn")
    entries = [("x", value, NOON + delay, *[*more, None, None][1::-1]) for value, delay, *more in events]
    live = of_question(model.data, model.engine.names, model.data.row_owner("ann"), entries)
    assert live.table.values.sum() == expected


@pytest.mark.parametrize(
    ("older", "newer", "expected"),
    [
        ([(1, 0), (1, 60)], [(1, 60), (1, 120)], 3),
        ([(1, 0), (1, 0)], [(1, 0)], 2),
        ([(1, 0.75)], [(1, 0)], 1),
        ([(2, 0)], [(1, 0)], 1),
        ([(2, 0, "o1")], [(1, 3600, "o1")], 1),
        ([(2, 0, "o1")], [(2, 0, "o2")], 4),
        ([(2, 0, "o1")], [(2, 0, "o1", "cancelled")], 0),
        ([(2, 0, "o1", "failed")], [(2, 0, "o1")], 2),
        ([(1, 0, "o1"), (1, 0, "o2")], [(1, 0)], 2),
        ([(1, 0)], [(1, 0, "o1"), (1, 0, "o2")], 2),
        ([(3, 0, "o1"), (-1, DAY, "o1")], [(-1, 2 * DAY, "o1")], 1),
    ],
)
def test_the_newer_export_has_the_last_word(older, newer, expected):
    assert total(exported(*older, name="z.csv", at=1), exported(*newer, name="a.csv", at=2)) == expected


def test_the_clicks_of_a_visit_that_spans_two_files_all_count():
    days = [written(f"{n}.csv", f"user,item,time,session_id\nann,x,{NOON + n},s\n", n) for n in (1, 2)]
    assert history(al.read(days), "ann") == {"x": 2}


def test_equal_rows_in_the_parts_of_one_table_are_two_sales():
    assert history(al.read([exported((1, 0), name=f"part-0000{n}.csv") for n in (0, 1)]), "ann") == {"x": 2}


@pytest.mark.parametrize(
    ("text", "options"), [("user,item\nann,x\nbob,y\n", {}), ("x,y\nx\n", {"layout": "baskets"})]
)
def test_a_stray_copy_of_a_file_without_times_changes_nothing(text, options):
    files = [written(name, text, 0) for name in ("orders.csv", "orders (1).csv", "empty.csv")]
    files[2].write_text("")
    assert al.read(files, **options).to_frame().equals(al.read(files[0], **options).to_frame())


def test_files_without_times_are_compared_as_a_whole(caplog):
    first = written("z.csv", "user,item,plays\nann,x,3\nann,y,1\n", 0)
    later = written("a.csv", "user,item,plays\nann,x,5\nann,y,1\nann,z,1\n", 1)
    assert history(al.read([later, first]), "ann") == {"x": 5, "y": 1, "z": 1}
    assert "count again" not in caplog.text
    assert history(al.read([first, written("b.csv", "user,item,plays\nann,x,3\n", 1)]), "ann")["x"] == 6
    assert "count again" in caplog.text


def test_a_guests_order_belongs_to_the_visitor_for_whom_it_was_posted():
    export = written("orders.csv", f"{BASE},x,2,{NOON},o1,paid\n,x,1,{NOON},o2,paid\n", 0)
    for data in by_every_route(export, posted((1, 5, "o1"))):
        assert (history(data, "ann"), len(data.guests)) == ({"x": 2}, 1)


@pytest.mark.parametrize(
    ("zone", "order", "has_dates_only"),
    [
        (1, "", False),
        (-8, "", False),
        (5.5, "", False),
        (-8, "", True),
        (2, "", True),
        (0, "#", False),
        (2, "#", False),
    ],
)
def test_an_export_in_local_time_or_with_other_ids_for_orders(zone, order, has_dates_only):
    times = NOON + 7919 * np.arange(40)
    local = times + int(zone * 3600)
    local -= local % DAY * has_dates_only
    lines = [f"u{n % 20},i{n % 7},2,{time},{order and n},paid\n" for n, time in enumerate(local)]
    events = [(f"u{n % 20}", f"i{n % 7}", 1, t + 3.0, None, None, f"#{n}") for n, t in enumerate(times)]
    repeat = ("u0", "i0", 1, NOON + 30.0 * DAY)
    data = al.read([written("orders.csv", HEADER + "".join(lines), 0), post("events.db", *events, repeat)])
    assert data.values.sum() == 2 * 40 + 1
    assert data.report.dropped["rows that were both posted and in a file"] == 40


def test_cancelled_rows_show_nowhere():
    text = f"{BASE}gone,z,1,{NOON},o1,cancelled\n,w,1,{NOON},o2,cancelled\ncy,x,1,no date,o3,cancelled\n"
    data = al.read(written("orders.csv", text, 0))
    assert (data.users.listed, data.all_items.listed, len(data.to_event_frame())) == (["cy"], ["x"], 1)
    assert sorted(data.report.dropped.values()) == [1, 2]


@pytest.mark.parametrize(
    ("meaning", "names"),
    [
        ("purchase", "buy Purchase orders order_completed"),
        ("cart", "add_to_cart AddToCart product_added"),
        ("view", "product_view view_item PageViews pv"),
        (None, "play rent preview"),
    ],
)
def test_the_usual_names_of_kinds(meaning, names):
    assert {meaning_of(name) for name in names.split()} == {meaning}


entries = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9), st.integers(-1, 2), st.booleans()))


@given(entries, entries, st.lists(st.integers(0, 5), min_size=1))
def test_pairing_against_a_plain_search(posts, rows, lengths):
    posts, rows = sorted(posts), sorted(rows)
    rows = [(group, at, at + lengths[n % len(lengths)], *rest) for n, (group, at, *rest) in enumerate(rows)]
    taken, paired = [False] * len(rows), [False] * len(posts)
    for post_at, (group, time, kind, has_order) in enumerate(posts):
        for row_at, (row_group, start, end, row_kind, row_has_order) in enumerate(rows):
            kinds_agree = kind == row_kind or (0 in (kind, row_kind) and kind + row_kind > 0)
            is_near = group == row_group and start <= time <= end
            if is_near and kinds_agree and not (has_order and row_has_order) and not taken[row_at]:
                taken[row_at] = paired[post_at] = True
                break

    def columns(table, *types):
        return tuple(np.array([row[at] for row in table], dtype) for at, dtype in enumerate(types))

    found = np.zeros(len(posts), np.bool_), np.zeros(len(rows), np.bool_)
    pair_by_time(
        columns(posts, np.intp, float, np.int32, bool),
        columns(rows, np.intp, float, float, np.int32, bool),
        *found,
    )
    assert [each.tolist() for each in found] == [paired, taken]
