"""New items and newcomers over HTTP."""

import polars as pl

import alsoliked as al
from tests.reference.launch import ITEMS, ORDERS


def brands(entries):
    return {(entry["item"] % 4, entry["source"]) for entry in entries}


def test_the_server_knows_new_items_and_newcomers(server_for):
    users = pl.DataFrame({"user": user, "store": f"s{user % 4}"} for user in range(204))
    with server_for(al.fit(ORDERS, "item-knn", items=ITEMS, users=users)) as server:
        assert brands(server.list_of(1, where="line=new", n=4)) == {(1, "new")}
        assert [entry["source"] for entry in server.list_of(1, explore=1, n=3)] == ["model", "new", "model"]
        assert server.get("/v1/items", q="product 81")[0]["interactions"] == 0
        assert "Bolt product 81" in server.get("/v1/items/81/similar")[0]["because"]
        assert server.get("/v1/users/1/explanations/81")["source"] == "new"

        assert server.post("/v1/events", [{"user": "ann", "item": 82}])["unknown_items"] == []
        assert brands(server.list_of("ann")) == {(2, "content")}
        assert server.get("/v1/users/ann/history")["items"][0]["title"] == "Core product 82"

        assert brands(server.list_of(203)) == {(3, "segment")}
        assert brands(server.post("/v1/recommendations", {"history": [], "segment": "store=s1"})) == {
            (1, "segment")
        }
        assert server.http.delete("/v1/users/203").status_code == 200
        assert server.list_of(203)[0]["source"] == "popular"
