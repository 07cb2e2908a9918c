"""Placements and pages over HTTP, on a small made-up shop."""

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.cli import run

KEYS = {"key": "open-sesame-0123456789", "public_key": "for-anyone"}
PUBLIC = {"Authorization": "Bearer for-anyone"}
DAY, START = 86_400, 1.7e9
SOLD_OUT = {3, 13, 23}
SHELVES = ["recommend", "similar", "together", "trending", "due", "popular"]
CATALOGUE = pl.DataFrame(
    {
        "item": range(80),
        "title": [f"Thing {item}" for item in range(80)],
        "brand": [f"brand{item % 8}" for item in range(80)],
        "price": [f"${item}.50" for item in range(80)],
        "stock": [0 if item in SOLD_OUT else 5 for item in range(80)],
        "margin": [1 + item * 7 % 31 for item in range(80)],
        "code": [f"{item:04}" for item in range(80)],
    }
)


def purchases():
    """Each customer buys from ten neighbouring items, and customer 0 also buys item 1 every week."""
    random = np.random.default_rng(0)
    rows = [
        (user, user % 8 * 10 + int(item), START + (user % 7 + 20 * order) * DAY)
        for user in range(120)
        for order in range(2)
        for item in random.choice(10, 3, replace=False)
    ]
    rows += [(0, 1, START + week * 7 * DAY) for week in range(4)]
    return pl.DataFrame(rows, ["user", "item", "timestamp"], orient="row")


@pytest.fixture(scope="module")
def model():
    return al.fit(purchases(), "item-knn", items=CATALOGUE)


@pytest.fixture(scope="module")
def server(model, server_for):
    with server_for(model, "--public-rate", "1000", **KEYS) as started:
        yield started


def put(server, name, **settings):
    response = server.http.put(f"/v1/placements/{name}", json=settings)
    assert response.status_code == 200, response.text
    return response.json()


def page(server, placements, headers=None, **body):
    response = server.http.post("/v1/page", json={"placements": placements, **body}, headers=headers)
    assert response.status_code == 200, response.text
    return response.json()


def preview(server, settings, **body):
    return page(server, {"shelf": settings}, **body)["shelf"]["items"]


def column(rows, name="item"):
    return [row[name] for row in rows]


def test_a_placement_is_kept_as_it_was_put_until_it_is_deleted(server):
    settings = {
        "shelf": "recommend",
        "n": 6,
        "title": "For you",
        "where": ["stock>0"],
        "exclude": [4, "5"],
        "fields": ["price"],
        "from": "2020-01-01",
        "pin": [{"item": 9, "rank": 1, "until": "2999-03-01"}],
    }
    assert put(server, "kept", **settings) == server.get("/v1/placements/kept") == settings
    assert server.get("/v1/placements")["kept"] == settings
    first, second = (page(server, ["kept"], user=1)["kept"] for _ in range(2))
    assert (first["title"], first["arm"], len(first["items"])) == ("For you", None, 6)
    assert first["items"] == second["items"] and first["list"] != second["list"]
    assert server.http.delete("/v1/placements/kept").status_code == 200
    assert "kept" not in server.get("/v1/placements")
    for method in ("GET", "DELETE"):
        assert server.http.request(method, "/v1/placements/kept").status_code == 404
    assert server.http.post("/v1/page", json={"placements": ["kept"]}).status_code == 404


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"shelf": "best"}, "shelf"),
        ({"n": 0}, "body.n"),
        ({"wehre": []}, "wehre"),
        ({"offset": 2}, "offset"),
        ({"exclude_file": "items.txt"}, "exclude_file"),
        ({"where": ["stok>0"]}, "stock"),
        ({"where": ["brand=brnd1"]}, "brand1"),
        ({"boost": ["brand=brand1"]}, "FACTOR"),
        ({"variety": 2}, "variety"),
        ({"weigh_by": "brand"}, "brand"),
        ({"fields": ["prise"]}, "price"),
        ({"fields": ["rank"]}, "own keys"),
        ({"pin": [{"item": 999, "rank": 1}]}, "999"),
        ({"n": 3, "pin": [{"item": 1, "rank": 4}]}, "pin[0].rank"),
        ({"pin": [{"item": 1, "rank": 1}, {"item": 2, "rank": 1}]}, "same rank"),
        ({"pin": [{"item": 1, "rank": 1}, {"item": "Thing 1", "rank": 2}]}, "same item"),
        ({"pin": [{"item": 1, "rank": 1, "until": "soon"}]}, "pin[0].until"),
        ({"from": "2027-02-01", "until": "2027-01-01"}, "never"),
    ],
)
def test_what_cannot_work_is_refused_and_changes_nothing(server, settings, words):
    put(server, "sound", n=2)
    response = server.http.put("/v1/placements/sound", json=settings)
    assert response.status_code == 422 and words in response.json()["detail"], response.text
    assert server.get("/v1/placements/sound") == {"n": 2}


@pytest.mark.parametrize("headers", [None, PUBLIC], ids=["back end", "public"])
@pytest.mark.parametrize(
    "visit",
    [{}, {"item": 11, "cart": [12, 14]}, {"item": "nothing", "cart": [999], "history": [21, 998]}],
    ids=["bare", "known", "unknown"],
)
def test_every_shelf_is_full_and_no_item_comes_twice(server, visit, headers):
    for shelf in SHELVES:
        put(server, shelf, shelf=shelf, n=6, where=["stock>0"], max_per=["brand=1"], fields=["brand"])
    shelves = page(server, SHELVES, headers, **visit)
    assert list(shelves) == SHELVES
    listed = [item for shelf in shelves.values() for item in column(shelf["items"])]
    assert len(listed) == len(set(listed)) == 6 * len(SHELVES)
    assert not set(listed) & {*SOLD_OUT, visit.get("item"), *visit.get("cart", ())}
    assert all(len(set(column(shelf["items"], "brand"))) == 6 for shelf in shelves.values())


def test_a_shelf_starts_as_its_own_route_does_and_is_then_topped_up(server):
    for shelf, path, key in [
        ("similar", "/v1/items/11/similar", "neighbor"),
        ("together", "/v1/items/11/together", "neighbor"),
        ("due", "/v1/users/0/due", "item"),
    ]:
        own = column(server.get(path, n=15), key)
        rows = preview(server, {"shelf": shelf, "n": 15}, item=11, user=0)
        assert 0 < len(own) < len(rows) == 15
        assert column(rows)[: len(own)] == own
        assert [source == shelf for source in column(rows, "source")] == [at < len(own) for at in range(15)]
        assert column(preview(server, {"shelf": shelf, "n": 15, "no_fallback": True}, item=11, user=0)) == own
    assert column(preview(server, {}, user=5)) == column(server.list_of(5))
    assert column(preview(server, {"shelf": "popular"})) == column(server.list_of("stranger"))


def test_recent_is_what_was_viewed_and_not_bought_latest_first(server):
    steps = [(30, "view"), (31, "view"), (32, "view"), (3, "view"), (33, "view"), (30, "view")]
    steps += [(31, "purchase"), (33, "dislike")]
    server.post("/v1/events", [{"user": "browser", "item": item, "kind": kind} for item, kind in steps])
    assert column(preview(server, {"shelf": "recent", "where": ["stock>0"]}, user="browser")) == [30, 32]
    assert preview(server, {"shelf": "recent"}) == []
    assert 33 not in column(preview(server, {"pin": [{"item": 33, "rank": 1}]}, user="browser"))


def test_a_pin_keeps_its_rank_and_dates_but_gives_way_to_stock_and_the_cart(server):
    pins = [
        {"item": 70, "rank": 2},
        {"item": 3, "rank": 1},
        {"item": 71, "rank": 3, "until": "2020-01-01"},
        {"item": 72, "rank": 3, "from": "2999-01-01"},
        {"item": 73, "rank": 4},
    ]
    plain = column(preview(server, {"n": 4, "where": ["stock>0"]}, user=1))
    rows = preview(server, {"n": 5, "where": ["stock>0"], "pin": pins}, user=1, cart=[73])
    assert column(rows) == [plain[0], 70, *plain[1:]] and rows[1]["source"] == "pin"
    both = page(server, {"top": {"n": 3}, "below": {"pin": [{"item": plain[0], "rank": 1}]}}, user=1)
    assert plain[0] == both["below"]["items"][0]["item"] and plain[0] not in column(both["top"]["items"])


def test_a_placement_is_empty_outside_its_dates_and_as_none(server):
    pin = [{"item": 1, "rank": 1}]
    for settings in ({"until": "2020-01-01"}, {"from": "2999-01-01"}, {"shelf": "none"}):
        assert preview(server, settings | {"pin": pin}) == []


def test_pages_of_a_shelf_add_up_to_a_long_one(server):
    settings = {"shelf": "together", "pin": [{"item": 70, "rank": 2}], "max_per": ["brand=2"]}
    pages = [row for at in (0, 4, 8) for row in preview(server, settings | {"n": 4}, item=11, offset=at)]
    assert pages == preview(server, settings | {"n": 12}, item=11)


def test_the_public_gets_the_placements_rules_and_typed_fields_and_no_more(server):
    rules = {"where": ["stock>0"], "boost": ["margin>20:3"], "weigh_by": "margin"}
    put(server, "shop", **rules, fields=["price", "code"], pin=[{"item": 7, "rank": 1}])
    rows = page(server, ["shop"], PUBLIC, history=[1])["shop"]["items"]
    assert rows[0] == {
        "rank": 1,
        "item": 7,
        "title": "Thing 7",
        "source": "pin",
        "price": 7.5,
        "code": "0007",
    }
    assert all(row.keys() == rows[0].keys() for row in rows) and 3 not in column(rows)
    for method, path, body, status in [
        ("POST", "/v1/page", {"placements": {"shop": {}}}, 403),
        ("POST", "/v1/page", {"placements": ["shop"], "user": 1}, 403),
        ("POST", "/v1/page", {"placements": ["shop"], "where": []}, 422),
        ("POST", "/v1/recommendations", {"history": [1], "weigh_by": "margin"}, 403),
        ("PUT", "/v1/placements/shop", {}, 401),
        ("DELETE", "/v1/placements/shop", None, 401),
        ("GET", "/v1/placements", None, 401),
    ]:
        assert server.http.request(method, path, json=body, headers=PUBLIC).status_code == status, path


def test_placements_outlive_a_swap_and_a_broken_one_fails_alone(server, model):
    put(server, "broken", where=["margin>5"])
    put(server, "whole", fields=["margin"])
    server.swap_to(al.fit(purchases(), "item-knn", items=CATALOGUE.drop("margin")))
    try:
        shelves = page(server, ["broken", "absent", "whole"], user=1)
        assert shelves["broken"]["items"] == [] and "margin" in shelves["broken"]["error"]
        assert shelves["absent"]["items"] == [] and "absent" in shelves["absent"]["error"]
        assert column(shelves["whole"]["items"], "margin") == [None] * 10
        assert page(server, ["broken"], PUBLIC)["broken"].keys() == {"list", "arm", "items"}
    finally:
        server.swap_to(model)


def test_the_schema_describes_the_routes(server):
    paths = server.get("/openapi.json")["paths"]
    assert paths["/v1/placements/{name}"].keys() == {"get", "put", "delete"} and "post" in paths["/v1/page"]


def test_placements_reach_every_worker_and_outlive_a_restart(start):
    first = start("--workers", "2")
    for n in (2, 3):
        put(first, "home", n=n)
        fresh = {"Connection": "close"}  # so that either worker may answer
        assert [len(page(first, ["home"], fresh)["home"]["items"]) for _ in range(6)] == [n] * 6
    put(first, "gone")
    first.http.delete("/v1/placements/gone")
    first.stop()
    assert start().get("/v1/placements") == {"home": {"n": 3}}


def test_placements_outlive_update_retrain_backup_and_restore(start, tmp_path):
    def command(*words):
        assert run([str(word) for word in words]) == 0

    model, events = tmp_path / "own.model", tmp_path / "own.model.events.db"
    purchases().write_csv(sales := tmp_path / "sales.csv")
    command("train", sales, "-a", "item-knn", "-o", model, "--force")
    server = start()
    backed_up = {name: put(server, name, n=3) for name in ("kept", "changed", "deleted")}
    server.post("/v1/events", [{"user": "new", "item": 5, "kind": "purchase"}])
    command("backup", events, "-o", backup := tmp_path / "backup.db")
    put(server, "changed", n=4, pin=[{"item": 70, "rank": 1}])
    server.http.delete("/v1/placements/deleted")
    latest = server.get("/v1/placements")
    assert latest.keys() == {"kept", "changed"}

    for words in (["update", model, events, "-o", model], ["retrain", model]):
        logged = len(server.log)
        command(*words)
        server.wait_for_log("Now serving", logged)
        assert server.get("/v1/placements") == latest
        assert column(page(server, ["changed"], user="new")["changed"]["items"])[0] == 70

    for options, expected in (([], latest), (["--discard-newer"], backed_up)):
        server.stop()
        command("restore", backup, "-o", events, *options)
        server = start()
        assert server.get("/v1/placements") == expected


def test_a_pin_follows_the_live_catalogue(server):
    settings = {
        "where": ["stock>0"],
        "fields": ["price"],
        "explore": 1,
        "pin": [{"item": 60, "rank": 1}, {"item": 61, "rank": 2}, {"item": 500, "rank": 3}],
    }
    assert (
        server.http.patch(
            "/v1/items", json=[{"item": 500, "title": "New", "stock": 2, "price": 4, "margin": 3}]
        ).status_code
        == 200
    )
    put(server, "live", **settings, weigh_by="margin", max_per=["brand=2"])
    for headers in (None, PUBLIC):
        rows = page(server, ["live"], headers, history=[1])["live"]["items"]
        assert column(rows)[:3] == [60, 61, 500] and rows[2]["price"] == 4 and len(rows) == 10
    assert server.http.patch("/v1/items", json=[{"item": 60, "stock": 0}]).status_code == 200
    assert server.http.delete("/v1/items/61").status_code == 200
    for headers in (None, PUBLIC):
        rows = page(server, ["live"], headers, history=[1])["live"]["items"]
        assert len(rows) == 10 and not {60, 61} & set(column(rows))
