"""What a client learns of its conditions, and how it is shown the cells. The shop is made up."""

import json

import httpx
import polars as pl
import pytest

import alsoliked as al
from tests.server.patience import PATIENCE

SECRET, PUBLIC = "open-sesame-0123456789", "for-anyone"
HEADER = "X-Unmatched-Conditions"


@pytest.fixture(scope="module")
def ask(server_for):
    items = pl.DataFrame(
        {
            "item": range(4),
            "title": ["Up", "Heat", "Ran", "Jaws"],
            "genres": ["Comedy", "Drama", "Drama|War", "Horror"],
            "price": ["0,00 €", "4,50 €", "n/a", "9,00 €"],
            "supplier": ["Acme", "Acme", "Bolt", "Bolt"],
        }
    )
    rows = [(user, item) for user in range(6) for item in range(4)]
    model = al.fit(rows, "item-knn", items=items, where="supplier!=Acne", boost="supplier=Zenith:2")
    with server_for(model, "--public-column", "genres", key=SECRET, public_key=PUBLIC) as server:

        def asked(key, path, body=None, **query):
            return httpx.request(
                "GET" if body is None else "POST",
                server.url + path,
                params=query,
                json=body,
                headers={"X-API-Key": key},
                timeout=PATIENCE,
                trust_env=False,
            )

        yield asked


@pytest.mark.parametrize("key", [SECRET, PUBLIC])
def test_a_condition_that_matches_nothing_is_named_and_costs_no_list(ask, key):
    filters = {"where": ["genres!=Dramma|Horror"], "boost": ["genres=Wars:2"]}
    for _ in range(2):  # the second answers come from cached filters
        for answer in (
            ask(key, "/v1/recommendations", {"history": [0], **filters}),
            ask(key, "/v1/items/0/similar", **filters),
        ):
            assert json.loads(answer.headers[HEADER]) == ["genres!=Dramma", "genres=Wars"]
            assert {row.get("neighbor", row["item"]) for row in answer.json()} == {1, 2}


def test_the_public_learns_nothing_of_a_private_column(ask):
    assert HEADER not in ask(PUBLIC, "/v1/items/0/similar", where="genres!=Horror").headers
    answers = [ask(PUBLIC, "/v1/items/0/similar", where=f"supplier!={name}") for name in ("Acme", "Acne")]
    assert {(each.status_code, each.text, HEADER in each.headers) for each in answers} == {
        (403, answers[0].text, False)
    }


def test_cells_are_shown_as_they_were_written(ask):
    (item,) = ask(SECRET, "/v1/items", id=2).json()
    assert item["attributes"] == {"genres": "Drama|War", "price": "n/a", "supplier": "Bolt"}
    assert ask(SECRET, "/v1/items", id=1).json()[0]["attributes"]["price"] == "4,50 €"
    assert ask(PUBLIC, "/v1/items", id=2).json()[0]["attributes"] == {"genres": "Drama|War"}
