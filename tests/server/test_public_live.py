"""The public's answers follow posted events, and still rest on three people. All the data is made up."""

import polars as pl
import pytest

import alsoliked as al
from tests.model.test_live_shelves import HOUR, START, reads

KEYS = {"key": "open-sesame-0123456789", "public_key": "for-anyone"}
END = START + 40 * HOUR


@pytest.fixture(
    scope="module", params=["popular:half_life=10min", "two-stage:pace=2h,period=6h", "item-knn:half_life=1h"]
)
def model(request):
    rare = [("u1", "pair", END - 60), ("u2", "pair", END - 50)]
    rare += [(user, "trio", END - 40) for user in ("x", "y", "z")]
    rows = reads(0, range(40), 400).select("user", "item", "timestamp")
    items = ["pair", "unread", *(f"a{n}" for n in range(40))]
    catalogue = pl.DataFrame({"item": items, "title": [f"Story of {item}" for item in items]})
    return al.fit(
        pl.concat([rows, pl.DataFrame(rare, rows.schema, orient="row")]), request.param, items=catalogue
    )


class Outsider:
    """Asks with the public key alone."""

    def __init__(self, server):
        self.server = server

    def ask(self, path, body=None):
        headers = {"Authorization": f"Bearer {KEYS['public_key']}"}
        response = self.server.http.request("POST" if body else "GET", path, json=body, headers=headers)
        assert response.status_code in (200, 404), response.text
        return response.json(), response.headers.get("X-Unknown-Items")

    def items(self, path, body=None):
        return [row["item"] for row in self.ask(path, body)[0]]

    def everything(self, *items):
        paths = ["/v1/trending", "/v1/items?n=100", "/v1/items/a39/similar", "/v1/items/a39/together"]
        bodies = [
            {"history": []},
            {"history": [], "active_within": "10min"},
            {"history": [], "min_ratings": 1},
        ]
        for item in items:
            paths += [f"/v1/items?id={item}", f"/v1/items?q={item}"]
            paths += [f"/v1/items/{item}/similar", f"/v1/items/{item}/together"]
            bodies += [{"history": ["a38", item]}, {"history": [item]}, {"history": ["a39"], "only": [item]}]
        return [
            *map(self.ask, paths),
            *(self.ask("/v1/recommendations", body | {"n": 20, "explain": True}) for body in bodies),
            self.ask("/v1/rank", {"history": ["a38"], "items": ["a39", *items]}),
        ]


def test_an_outsider_sees_what_three_people_do_and_nothing_less(model, server_for):
    def read(item, users, time):
        server.post("/v1/events", [{"user": user, "item": item, "time": time} for user in users])

    with server_for(model, "--public-rate", "10000", **KEYS) as server:
        outsider, rare = Outsider(server), ("secret", "unread", "pair")
        before = outsider.everything(*rare)
        for minute in (1, 20, 90):
            read("secret", ["ann", "bob"], END + 60 * minute)
            read("unread", ["ann", "u5"], END + 60 * minute)
            read("pair", ["u1", "u2"], END + 60 * minute)
        assert outsider.everything(*rare) == before
        assert [row["interactions"] for row in server.get("/v1/items", id=list(rare))] == [2, 2, 2]

        # Two people do not bring an old article back.
        read("a3", ["ann", "bob"], END + 2 * HOUR)
        for body in ({"history": []}, {"history": ["a39"]}, {"history": [], "active_within": "1h"}):
            assert ("a3", True) not in [
                (row["item"], row["source"] == "popular" or "right now" in row["because"])
                for row in outsider.ask("/v1/recommendations", body | {"n": 3, "explain": True})[0]
            ]

        for item in rare:
            read(item, ["cy"], END + 2 * HOUR)
            assert [row["interactions"] for row in outsider.ask(f"/v1/items?id={item}")[0]] == [3]
        assert outsider.items("/v1/items?q=secret") == ["secret"]
        assert set(outsider.items("/v1/recommendations", {"history": [], "active_within": "5min"})) == set(
            rare
        )

        read("scoop", [f"reader{n}" for n in range(60)], END + 3 * HOUR)
        assert outsider.items("/v1/trending")[0] == outsider.items("/v1/items")[0] == "scoop"
        assert server.get("/v1/trending")[0]["item"] == server.get("/v1/items")[0]["item"] == "scoop"
        assert outsider.items("/v1/recommendations", {"history": []})[0] == "scoop"
        for history in (["a38"], ["secret"], ["unread", "a39"]) if model.engine.scorer.live_counts else ():
            listed, _ = outsider.ask("/v1/recommendations", {"history": history, "explain": True})
            assert listed[0]["item"] == "scoop"
            for row in listed:
                assert sum(each["contribution"] for each in row["reasons"]) == pytest.approx(
                    row["score"], abs=1e-4
                )
            assert outsider.items("/v1/rank", {"history": history, "items": ["a37", "scoop"]})[0] == "scoop"
        others = outsider.items("/v1/recommendations", {"history": [], "exclude": ["scoop", *rare]})
        assert len(others) == 10

        before = outsider.everything("second-secret", "scoop", *rare)
        read("second-secret", ["ann", "bob"], END + 9 * HOUR)
        assert outsider.everything("second-secret", "scoop", *rare) == before

        for user, item in (("cy", "secret"), ("x", "trio")):
            assert outsider.items(f"/v1/items?id={item}") == [item]
            assert server.http.delete(f"/v1/users/{user}").status_code == 200
            assert outsider.items(f"/v1/items?id={item}") == []
            assert item not in outsider.items("/v1/recommendations", {"history": ["a39"], "n": 50})
        assert outsider.ask("/v1/items?id=pair")[0][0]["interactions"] == 0

        before, trends = outsider.everything("trio", "scoop", *rare), server.get("/v1/trending")
        server.swap_to(model)  # which folds the log again, as a restart does
        assert outsider.everything("trio", "scoop", *rare) == before
        assert server.get("/v1/trending") == trends
