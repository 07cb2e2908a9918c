"""Putting a category page or search results in order, over HTTP and in Python."""

import pytest

import alsoliked as al
from alsoliked.server.limits import MAX_N

PAGE = list(range(1, 41))


def items(rows):
    return [row["item"] for row in rows]


def test_the_rows_are_the_librarys(start, movies_model):
    movies = start()  # other tests' events have moved the popular items of the shared server
    asked = ["new", *PAGE, "1", 99999, "new"]
    for asker in ({"user": 1}, {"history": {"9": 5, "30": 1}}, {"user": 1, "history": [9]}):
        rows = movies.post("/v1/rank", {"items": asked, **asker})
        assert rows == movies_model.rank(asked, **asker).to_dicts()
        assert sorted(items(rows[:-2])) == PAGE and items(rows[-2:]) == ["new", 99999]
    assert movies.post("/v1/rank", {"items": [], "user": 1}) == []
    assert movies.metric("requests_total", route="/v1/rank", status="200") >= 4


def test_posted_events_count_as_they_do_for_a_list(movies):
    def order(user):
        return items(movies.post("/v1/rank", {"user": user, "items": PAGE}))

    def listed(user):
        return items(movies.list_of(user, n=len(PAGE), only=PAGE, include_seen=True))

    assert order("ranker") == listed("a stranger")
    for user in ("ranker", 333):
        before = order(user)
        movies.post("/v1/events", [{"user": user, "item": item, "value": 5} for item in (9, 30, 31)])
        assert before != order(user) == listed(user)


def test_an_id_is_never_taken_for_a_title(shop):
    answer = shop.http.post("/v1/rank", json={"items": ["Spy kit", "007", "7"], "history": ["AC/DC", "gone"]})
    assert {row["item"]: row["source"] == "unknown" for row in answer.json()} == {
        "Spy kit": True,
        "007": False,
        "7": False,
    }
    assert answer.headers["x-unknown-items"] == '["gone"]'


def test_a_disliked_item_comes_back():
    rows = [(user, item, "like") for user in range(5) for item in "abc"] + [
        (9, "a", "like"),
        (9, "b", "dislike"),
    ]
    data = al.read(
        [dict(zip(("user", "item", "event"), row, strict=True)) for row in rows],
        event_weights={"like": 1, "dislike": -1},
    )
    assert sorted(record.item for record in al.fit(data, "item-knn").rank(list("abc"), user=9)) == list("abc")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"items": [1]}, "give a user, a history, or both"),
        ({"user": 1}, "body.items: Field required"),
        ({"user": 1, "items": [1, None]}, "body.items[1]: an id must be text or a whole number"),
        ({"user": 1, "items": list(range(MAX_N + 1))}, f"at most {MAX_N} items"),
        ({"user": 1, "items": [1], "n": 5}, "body.n: there is no such field"),
    ],
)
def test_a_bad_request_gets_one_clear_error(movies, body, words):
    answer = movies.http.post("/v1/rank", json=body)
    assert answer.status_code == 422 and words in answer.json()["detail"]
