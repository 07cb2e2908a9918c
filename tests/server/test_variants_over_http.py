"""Variants of a made-up shop's products, as posts change its events and its catalogue."""

import os
import time

import polars as pl
import pytest

import alsoliked as al

ITEMS = """sku,title,parent,stock
shirt-red,Red shirt,shirt,1
shirt-blue,Blue shirt,shirt,0
hat-red,Red hat,hat,2
hat-green,Green hat,hat,2
sock-blue,Blue sock,sock,1
sock-grey,Grey sock,sock,1
mug,Mug,,9
"""
BOUGHT = ["shirt-red", "hat-red", "sock-blue", "mug"]


@pytest.fixture
def server(start, tmp_path):
    lines = [(f"u{n}", sku, f"o{n}") for n in range(8) for sku in BOUGHT if sku != BOUGHT[n % 4]]
    pl.DataFrame(lines, ["user", "sku", "order_id"], orient="row").write_csv(tmp_path / "orders.csv")
    (tmp_path / "items.csv").write_text(ITEMS)
    os.utime(tmp_path / "items.csv", (time.time() - 60,) * 2)
    model = al.fit(tmp_path / "orders.csv", "item-knn", items=tmp_path / "items.csv", product_col="parent")
    model.save(tmp_path / "own.model")
    return start(key="k" * 32, public_key="p" * 32)


def in_stock(server):
    return {row["item"]: row["title"] for row in server.list_of("new", where="stock>0")}


def patch(server, item, **cells):
    return server.http.patch("/v1/items", json=[{"item": item, **cells}])


def updated(server):
    al.load(server.model_file).update(server.events_file).save(server.model_file)
    return al.load(server.model_file)


def retrained(server):
    al.retrain(server.model_file, force=True)
    return al.load(server.model_file)


def test_patches_and_withdrawals_of_variants_move_their_products(server):
    assert in_stock(server)["shirt"] == "Red shirt"
    patch(server, "shirt-red", stock=0)
    assert "shirt" not in in_stock(server)
    patch(server, "shirt-pink", parent="shirt", title="Pink shirt", stock=3)
    patch(server, "bag-big", parent="bag", title="Big bag", stock=3)
    server.http.delete("/v1/items/hat-red")
    assert in_stock(server)["hat"] == "Green hat"
    server.http.delete("/v1/items/hat-green")
    server.http.delete("/v1/items/sock")
    expected = {"shirt": "Pink shirt", "bag": "Big bag", "mug": "Mug"}
    assert in_stock(server) == expected
    assert {row["item"] for row in server.list_of("new")} == {"shirt", "mug"}
    public = server.http.get("/v1/items/shirt-pink/similar", headers={"Authorization": f"Bearer {'p' * 32}"})
    assert "mug" in (near := {row["neighbor"] for row in public.json()}) and near <= {"mug", "bag"}

    server.http.put(
        "/v1/placements/home", json={"shelf": "popular", "where": ["stock>0"], "fields": ["stock"]}
    )
    rows = server.post("/v1/page", {"placements": ["home"], "cart": ["bag-big"]})["home"]["items"]
    assert {row["title"]: row["stock"] for row in rows} == {"Pink shirt": 3, "Mug": 9}

    refused = patch(server, "mug", parent="shirt-red")
    assert refused.is_client_error and "both a product" in refused.text
    refused = patch(server, "shirt", stock=0)
    assert refused.is_client_error and "'shirt' is a product" in refused.text

    sale = {"user": "ann", "basket": "o20"}
    server.post("/v1/events", [sale | {"item": "shirt-pink"}, sale | {"item": "shirt-red"}])
    history = server.get("/v1/users/{}/history", "ann")["items"]
    assert [(entry["item"], entry["value"]) for entry in history] == [("shirt", 2)]
    assert "shirt" not in {row["item"] for row in server.list_of("ann")}

    for later in (updated, retrained):
        model = later(server)
        assert {row.item: row.title for row in model.recommend("new", where="stock>0")} == expected
        assert model.data.to_frame().filter(user="ann")["item", "value"].rows() == [("shirt", 2)]
        assert model.data.n_items == 4


def test_a_variant_that_its_source_drops_keeps_its_sales_with_its_product(server, tmp_path):
    server.http.delete("/v1/items/sock")
    (tmp_path / "items.csv").write_text(ITEMS.replace("hat-red,Red hat,hat,2\n", ""))
    os.utime(tmp_path / "items.csv", (time.time() + 5,) * 2)
    for _ in range(2):
        model = retrained(server)
        assert model.data.to_frame().filter(item="hat").height == 6
        titles = {row.item: row.title for row in model.recommend("new")}
        assert titles == {"shirt": "Red shirt", "hat": "Green hat", "sock": "Blue sock", "mug": "Mug"}


def test_an_audience_lacks_those_who_have_just_bought_a_variant(server):
    patch(server, "shirt-pink", parent="shirt", title="Pink shirt", stock=3)
    for variant in ("shirt-blue", "shirt-pink"):
        buyer = server.get("/v1/items/shirt/audience")[0]["user"]
        server.post("/v1/events", [{"user": buyer, "item": variant}])
        assert buyer not in {row["user"] for row in server.get("/v1/items/shirt/audience")}


def test_workers_agree_on_a_visitor_who_views_variants_and_signs_in(server, start):
    server.stop()
    server = start("--workers", "2", "--public-rate", "1000", key=server.key)

    def as_page(token, path, body):
        """Each request has a connection of its own, so that either worker may get it."""
        headers = {"Authorization": f"Bearer {token}", "Connection": "close"}
        answer = server.http.post(path, json=body, headers=headers)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def recent(token):
        pages = [as_page(token, "/v1/page", {"placements": ["recent"]}) for _ in range(6)]
        return {tuple(row["item"] for row in page["recent"]["items"]) for page in pages}

    server.http.put("/v1/placements/recent", json={"shelf": "recent"})
    patch(server, "shirt-pink", parent="shirt", title="Pink shirt", stock=3)
    visitor, customer = server.post("/v1/visitors", None)["token"], al.user_token("u0", key=server.key)
    as_page(visitor, "/v1/events", [{"item": item, "kind": "view"} for item in ("shirt-pink", "hat-green")])
    assert (recent(visitor), recent(customer)) == ({("hat", "shirt")}, {()})
    as_page(customer, "/v1/users/u0/merge", {"token": visitor})
    assert (recent(visitor), recent(customer)) == ({()}, {("shirt",)})  # u0 has bought a red hat
