"""What a page may do with one user's token, and what it may not."""

import hashlib
import hmac
import time
from itertools import count

import httpx
import polars as pl
import pytest

import alsoliked as al
from alsoliked.server.access import Access
from alsoliked.server.limits import MAX_PAGE_BATCH, VISITOR_COST
from alsoliked.server.routing import ROUTES
from alsoliked.server.transport import rate_limit
from tests.server.patience import PATIENCE

SHOP, KEY, PUBLIC_KEY = "https://shop.example", "open-sesame-0123456789", "for-anyone"
_addresses = count(1)


@pytest.fixture(scope="module")
def model():
    """Made-up customers, who buy either tea things or tools. Ann alone has bought the rare item."""
    aisles = ["tea", "pot", "cup", "milk"], ["saw", "nail", "glue", "vice"]
    rows = [(f"u{n}", item, "buy", 1.7e9 + n) for n in range(24) for item in aisles[n % 2][: 3 + n % 3]]
    rows += [("ann", "saw", "buy", 1.7e9), ("ann", "rare", "buy", 1.7e9), ("ann", "nail", "view", 1.7e9 + 1)]
    frame = pl.DataFrame(rows, ["user", "item", "event", "timestamp"], orient="row")
    return al.fit(frame, "item-knn", event_weights={"view": 0.5, "cart": 2, "buy": 4})


@pytest.fixture(scope="module")
def server(model, server_for):
    with server_for(model, "--allow-origin", SHOP, key=KEY, public_key=PUBLIC_KEY) as server:
        yield server


def ask(server, credential, method, path, body=None, **headers):
    """A request from a page of the shop, from an address of its own."""
    address = next(_addresses)
    usual = {"Origin": SHOP, "X-Forwarded-For": f"10.0.{address // 256}.{address % 256}"}
    sent = usual | {"Authorization": f"Bearer {credential}"} | headers
    return server.http.request(method, path, json=body, headers=sent)


def token(user):
    return al.user_token(user, key=KEY)


def by_hand(user, expiry, key=KEY):
    claim = f"al1.{user.encode().hex()}.{int(expiry)}"
    return f"{claim}.{hmac.new(key.encode(), claim.encode(), hashlib.sha256).hexdigest()}"


def items(answer):
    assert answer.status_code == 200, answer.text
    return [row["item"] for row in answer.json()]


def test_a_token_reads_the_public_list_for_its_users_history(server):
    history = [
        {"item": "saw", "kind": "buy", "time": 1.7e9},
        {"item": "nail", "kind": "view", "time": 1.7e9 + 1},
    ]
    expected = ask(server, PUBLIC_KEY, "POST", "/v1/recommendations", {"history": history}).json()
    for answer in (
        ask(server, token("ann"), "GET", "/v1/users/ann/recommendations"),
        ask(server, by_hand("ann", time.time() + 3600), "GET", "/v1/users/ann/recommendations"),
        ask(server, token("ann"), "POST", "/v1/recommendations", {"history": []}),
    ):
        assert answer.json() == [row | {"user": "ann"} for row in expected]
        assert answer.headers["access-control-allow-origin"] == SHOP
    assert {"saw", "rare"}.isdisjoint(items(answer)) and items(answer)[0] in ("nail", "glue", "vice")
    ranked = ask(server, token("ann"), "POST", "/v1/rank", {"user": "ann", "items": ["tea", "glue"]})
    assert items(ranked) == ["glue", "tea"]


def test_a_token_fills_a_page_for_its_user_alone(server):
    assert server.http.put("/v1/placements/home", json={"n": 2}).status_code == 200
    page = ask(server, token("ann"), "POST", "/v1/page", {"placements": ["home"]}).json()
    own = ask(server, token("ann"), "GET", "/v1/users/ann/recommendations?n=2")
    assert [row["item"] for row in page["home"]["items"]] == items(own)
    other = {"placements": ["home"], "user": "u1"}
    assert ask(server, token("ann"), "POST", "/v1/page", other).status_code == 403


def test_a_token_reads_nothing_else(server):
    private = [(each.method, each.path) for each in ROUTES if each.access is Access.PRIVATE]
    for method, path, body in (
        *((method, path.replace("{id}", "ann"), None) for method, path in private),
        ("GET", "/v1/users/u1/recommendations", None),
        ("GET", "/v1/users/ann/recommendations?explain=true", None),
        ("GET", "/v1/users/ann/recommendations?include_seen=true", None),
        ("GET", "/v1/users/ann/recommendations?only=saw", None),
        ("POST", "/v1/recommendations", {"history": [], "explain": True}),
        ("POST", "/v1/recommendations", {"history": [], "user": "u1"}),
        ("POST", "/v1/rank", {"items": ["tea"], "user": "u1"}),
    ):
        assert ask(server, token("ann"), method, path, body).status_code == 403, path
    elsewhere = ask(server, token("ann"), "GET", "/v1/items", Origin="https://other.example")
    assert elsewhere.status_code == 403
    assert ask(server, PUBLIC_KEY, "GET", "/v1/users/ann/recommendations").status_code == 401
    assert ask(server, PUBLIC_KEY, "POST", "/v1/events", []).status_code == 401


def test_the_secret_key_does_not_stand_in_for_a_token_in_a_page(server):
    for method, path, body in (
        ("POST", "/v1/events", [{"user": "eve", "item": "tea", "kind": "buy"}]),
        ("POST", "/v1/users/eve/merge", {"from": "ann"}),
        ("GET", "/v1/users/ann/recommendations", None),
    ):
        refused = ask(server, KEY, method, path, body)
        assert (refused.status_code, "secret key" in refused.text) == (403, True)


def test_a_bad_token_is_refused_with_the_reason(server):
    later = time.time() + 3600
    for given, reason in (
        (by_hand("ann", time.time() - 1), "expired"),
        (by_hand("ann", later, PUBLIC_KEY), "not signed"),
        (token("bob").replace(b"bob".hex(), b"ann".hex(), 1), "not signed"),
        (by_hand(" ", later), "blank"),
        ("al1.nonsense", "form"),
    ):
        refused = ask(server, given, "GET", "/v1/users/ann/recommendations")
        assert (refused.status_code, reason in refused.text) == (401, True)


def test_signing_needs_a_key_and_a_user(monkeypatch):
    monkeypatch.delenv("ALSOLIKED_API_KEY", raising=False)
    with pytest.raises(al.AlsoLikedError, match="ALSOLIKED_API_KEY"):
        al.user_token("ann")
    monkeypatch.setenv("ALSOLIKED_API_KEY", KEY)
    monkeypatch.setattr(time, "time", lambda: 1000.0)
    assert al.user_token(7, expires_in="2h") == by_hand("7", 8200)
    with pytest.raises(al.AlsoLikedError, match="blank"):
        al.user_token(None)


def test_a_visitor_posts_views_and_gets_a_personal_list(server):
    visitor = ask(server, PUBLIC_KEY, "POST", "/v1/visitors").json()
    events = [{"item": "pot", "kind": "product_view"}, {"item": "invented", "kind": "view"}]
    receipt = ask(server, visitor["token"], "POST", "/v1/events", events)
    assert receipt.json() == {"stored": 1, "duplicates": 0, "unknown_items": ["invented"]}
    assert [row["item"] for row in server.get("/v1/users/{}/history", visitor["user"])["items"]] == ["pot"]
    listed = ask(server, visitor["token"], "GET", f"/v1/users/{visitor['user']}/recommendations?n=2")
    assert set(items(listed)) <= {"tea", "pot", "cup", "milk"}
    server.post("/v1/events", [{"user": "u1", "item": "invented", "kind": "view"}])
    assert ask(server, visitor["token"], "POST", "/v1/events", events[1:]).json()["stored"] == 1


def test_a_page_cannot_add_spellings_of_a_kind_to_the_model(server, model):
    kinds = ["view!", "v-i-e-w", "Product Viewed", "add_to_cart", "removed from basket"]
    posted = ask(server, token("zoe"), "POST", "/v1/events", [{"item": "tea", "kind": k} for k in kinds])
    assert posted.json()["stored"] == len(kinds)
    assert set(model.update(server.events_file).data.kind_names) == {
        "buy",
        "view",
        "cart",
        "remove_from_cart",
    }


def test_a_merged_visitors_token_cannot_merge_others_into_the_customer(server):
    first, second = (ask(server, PUBLIC_KEY, "POST", "/v1/visitors").json() for _ in range(2))
    server.post("/v1/users/kim/merge", {"from": first["user"]})
    refused = ask(
        server, first["token"], "POST", f"/v1/users/{first['user']}/merge", {"token": second["token"]}
    )
    assert refused.status_code == 403
    assert server.post("/v1/users/lee/merge", {"from": second["user"]})["is_new"]


@pytest.mark.parametrize(
    "more",
    [
        *({"kind": kind} for kind in (None, "buy", "Order Completed", "return", "like", "unusual")),
        *({name: 1} for name in ("value", "revenue", "basket", "id", "time", "user")),
    ],
    ids=str,
)
def test_a_page_posts_nothing_that_could_pass_for_a_sale(server, more):
    view = {"item": "tea", "kind": "view"}
    refused = ask(server, token("eve"), "POST", "/v1/events", [view, view | more])
    assert refused.status_code in (403, 422) and f"body[1].{next(iter(more))}" in refused.text
    assert server.get("/v1/users/eve/history")["total"] == 0


def test_a_pages_batch_is_small_and_the_back_end_must_name_the_user(server):
    views = [{"item": "tea", "kind": "view"}] * (MAX_PAGE_BATCH + 1)
    assert ask(server, token("eve"), "POST", "/v1/events", views).status_code == 413
    refused = server.http.post("/v1/events", json=views[:1])
    assert (refused.status_code, "body[0].user" in refused.text) == (422, True)


def test_a_heavy_request_uses_up_more_of_the_allowance(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 1000)
    limit = rate_limit.RateLimit(4, memoryview(bytearray(rate_limit.TABLE_BYTES)))
    assert not any(limit.seconds_to_wait("10.0.0.1") for _ in range(4))  # four arrive at the same moment
    allowed = [not limit.seconds_to_wait("10.0.0.1", 10, counted=1) for _ in range(4)]
    assert allowed == [True, True, False, False]


def test_without_a_key_visitors_outlive_a_restart_and_are_charged(start):
    first = start()
    visitor = first.http.post("/v1/visitors").json()
    own = {"Authorization": f"Bearer {visitor['token']}", "Origin": first.url}
    assert len(first.http.get(f"/v1/users/{visitor['user']}/recommendations", headers=own).json()) == 10
    assert first.http.get("/v1/users/1/recommendations", headers=own).status_code == 403
    first.stop()
    # A request pays for a million seconds, so that the next is refused however slow the machine is.
    for path, body, cost in (
        ("/v1/events", [{"item": 1, "kind": "view"}] * 5, 5),
        ("/v1/visitors", None, VISITOR_COST),
    ):
        server = start("--allow-origin", SHOP, "--public-rate", "0.000001")
        with httpx.Client(
            base_url=server.url, headers={"Origin": SHOP}, timeout=PATIENCE, trust_env=False
        ) as page:
            assert page.get("/v1/users/1/recommendations").status_code == 403
            page.headers["Authorization"] = own["Authorization"]
            assert page.post(path, json=body).status_code == 200
            assert round(int(page.post(path, json=body).headers["retry-after"]) / 1e6) == cost
        server.stop()
