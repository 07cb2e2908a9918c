"""The widget, in real browsers, on the pages of another origin. The shop is made up."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import polars as pl
import pytest
from playwright.sync_api import expect

import alsoliked as al
from tests.server.browsers import held, wait_until

MARKUP = "<img src=x onerror=\"document.title='hacked'\"> <b>Bold</b> kettle"
BIG = 2**53 + 1  # the first id, which JavaScript's numbers cannot hold
AGREE = "answer => document.documentElement.setAttribute('data-also-liked-consent', answer)"
STORED = "() => Object.values(localStorage).concat(Object.values(sessionStorage), document.cookie || [])"
FIELDS = ["price", "image", "url"]
PLACEMENTS = {
    "home": {
        "title": "For <i>you</i>",
        "shelf": "recommend",
        "n": 4,
        "fields": FIELDS,
        "where": "group=plain",
    },
    "alike": {"shelf": "similar", "n": 4, "fields": FIELDS, "where": "group=plain"},
    "odd": {"shelf": "popular", "n": 4, "fields": FIELDS, "where": "group=odd"},
    "off": {"title": "Nothing", "shelf": "none"},
}
PAGES = count()


def model():
    odd = [
        (MARKUP, "javascript:document.title='hacked'", "javascript:alert(1)"),
        ("Spaced", " \tJaVa\nScript:alert(1)", "data:image/svg+xml,<svg/>"),
        ("Broken", "http://[", "file:///picture.png"),
    ]
    rows = [(f"Teapot {n}", f"/product.html?n={n}", "/picture.svg", "plain") for n in range(17)]
    rows += [(*each, "odd") for each in odd]
    catalogue = pl.DataFrame(rows, ["title", "url", "image", "group"], orient="row").with_columns(
        item=pl.int_range(BIG, BIG + 20), price=12.5 + 10 * (pl.int_range(20) >= 17)
    )
    views = [(user, BIG + (user + step) % 20) for user in range(100) for step in range(4)]
    return al.fit(pl.DataFrame(views, ["user", "item"], orient="row"), "item-knn", items=catalogue)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The folder and the address of the shop's own web server."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "product.html").write_text("<h1>A product</h1>")
    (folder / "picture.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1 1"/>')
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{web.server_port}"
        web.shutdown()


@pytest.fixture(scope="module")
def server(site, server_for):
    options = ["--allow-origin", site[1], "--public-rate", "1000"]
    with server_for(model(), *options, key="open-sesame-0123456789", public_key="for-anyone") as server:
        for name, placement in PLACEMENTS.items():
            server.http.put(f"/v1/placements/{name}", json=placement).raise_for_status()
        yield server


@pytest.fixture
def visit(page, site, server):
    """Opens a page of the shop that has `body`. Gives a list that gathers each post's path and request."""
    posts = []
    page.on(
        "request",
        lambda sent: sent.method == "POST" and posts.append((sent.url.split("/v1/")[1], sent)),
    )

    def opened(body, settings="", consent=None):
        name = f"{next(PAGES)}.html"
        script = f'<script async src="{server.url}/widget.js" data-key="for-anyone" {settings}></script>'
        agreed = f'data-also-liked-consent="{consent}"' if consent else ""
        (site[0] / name).write_text(f"<!doctype html><html {agreed}><meta charset=utf-8>{script}{body}")
        posts.clear()
        page.goto(f"{site[1]}/{name}")
        page.wait_for_function("() => Boolean(customElements.get('also-liked'))")
        return posts

    return opened


def shelf(placement, attributes=""):
    return f'<also-liked placement="{placement}" {attributes}></also-liked>'


def paths(posts):
    return [path for path, _ in posts]


def titles(page, placement):
    return page.locator(f"[placement={placement}] [part=title]")


def expected(server, placement, *others, **about):
    lists = server.post("/v1/page", {"placements": [*others, placement], **about})
    return [row["title"] for row in lists[placement]["items"]]


def history(server, user):
    return {row["item"] for row in server.get("/v1/users/{}/history", user)["items"]}


def signed_in(server, user):
    return f'data-token="{al.user_token(user, key=server.key)}"'


def test_it_is_small_and_needs_no_key(server):
    answer = server.http.get("/widget.js", headers={"Authorization": "none"})
    assert answer.headers["content-type"].startswith("text/javascript")
    assert len(answer.content) < 10_000
    assert answer.headers["cache-control"] == "max-age=3600"
    assert server.http.get("/v1/model").headers["cache-control"] == "no-store"


def test_shelves_wait_for_the_viewport_and_share_a_request(page, visit, server):
    gap = '<div style="height: 5000px"></div>'
    cart = [BIG + 1, BIG + 2]
    posts = visit(gap + shelf("home") + gap + shelf("alike", f'item="{BIG}" cart="{cart[0]}, {cart[1]},"'))
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done, 100)))")
    assert not posts
    page.evaluate("scrollTo(0, 4800)")
    expect(titles(page, "alike")).to_have_text(expected(server, "alike", "home", item=BIG, cart=cart))
    expect(titles(page, "home")).to_have_count(4)
    assert paths(posts).count("page") == 1

    page.evaluate("item => document.querySelector('[item]').setAttribute('item', item)", str(BIG + 9))
    expect(titles(page, "alike")).to_have_text(expected(server, "alike", "home", item=BIG + 9, cart=cart))
    assert paths(posts).count("page") == 2


def test_catalogue_text_stays_text_and_only_http_is_linked(page, visit):
    visit(shelf("odd") + shelf("home"), 'data-currency="EUR"')
    expect(titles(page, "odd")).to_have_count(3)
    assert set(titles(page, "odd").all_text_contents()) == {MARKUP, "Spaced", "Broken"}
    assert page.locator("[placement=odd]").locator("img, b, [href]").count() == 0
    expect(page.get_by_role("heading")).to_have_text("For <i>you</i>")
    expect(page.locator("[placement=home] a[href] img")).to_have_count(4)
    expect(page.locator("[placement=home] [part=price]").first).to_have_text("€12.50")


def test_a_click_by_keyboard_is_reported_as_the_page_is_left(page, visit, server, browser):
    def clicks_at_the_top():
        """A click counts here only if it names its list."""
        return sum(each["clicks"] for each in server.get("/v1/placements/alike/results")["positions"][:1])

    user, before = f"clicker-{browser.browser_type.name}", clicks_at_the_top()
    visit(shelf("alike", f'item="{BIG}"'), signed_in(server, user))
    clicked = BIG + int(titles(page, "alike").first.inner_text().split()[1])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("A product")
    wait_until(page, lambda: len(history(server, user)) == 2)
    assert history(server, user) == {BIG, clicked}
    wait_until(page, lambda: clicks_at_the_top() == before + 1)


def test_a_visitor_is_remembered_only_while_they_agree(page, visit, server):
    body, before = shelf("alike", f'item="{BIG}"'), server.metric("events_stored_total")
    with page.expect_response("**/v1/visitors"):
        posts = visit(body)
    expect(titles(page, "alike")).to_have_count(4)
    assert page.evaluate(STORED) == []
    assert "events" not in paths(posts)

    page.evaluate(AGREE, "yes")
    wait_until(page, lambda: server.metric("events_stored_total") == before + 1)
    [token] = page.evaluate(STORED)
    posts = visit(shelf("home", f'item="{BIG + 5}"'), consent="yes")
    wait_until(page, lambda: server.metric("events_stored_total") == before + 2)
    expect(titles(page, "home")).to_have_count(4)
    assert {sent.headers["authorization"] for _, sent in posts} == {f"Bearer {token}"}

    posts.clear()
    with page.expect_response("**/v1/page"):
        page.evaluate(AGREE, "no")
    expect(titles(page, "home")).to_have_text(expected(server, "home", item=BIG + 5))
    titles(page, "home").first.click()
    expect(page.locator("h1")).to_have_text("A product")
    assert (paths(posts), page.evaluate(STORED)) == (["page"], [])


def test_a_banner_that_answers_late_still_brings_the_visitors_own_list(page, visit, server):
    token = server.post("/v1/visitors", {})
    server.post("/v1/events", [{"user": token["user"], "item": BIG + 9, "kind": "view"}])
    own, strangers = expected(server, "home", user=token["user"]), expected(server, "home")
    assert own != strangers
    visit(shelf("home"))
    page.evaluate("token => localStorage.setItem('alsoliked.visitor', token)", token["token"])
    expect(titles(page, "home")).to_have_text(strangers)
    page.evaluate(AGREE, "yes")
    expect(titles(page, "home")).to_have_text(own)
    page.evaluate(AGREE, "no")
    expect(titles(page, "home")).to_have_text(strangers)


def test_a_token_that_signing_in_removed_in_another_tab_does_not_come_back(page, visit):
    """Once merged, it names the customer, so the next person at this browser would get their lists."""
    visit(shelf("home"), consent="yes")
    expect(titles(page, "home")).to_have_count(4)
    [merged] = page.evaluate(STORED)
    page.evaluate("localStorage.clear()")
    page.evaluate("item => document.querySelector('also-liked').setAttribute('item', item)", str(BIG))
    wait_until(page, lambda: page.evaluate(STORED))
    assert page.evaluate(STORED) != [merged]


def test_a_click_before_any_answer_is_counted_and_leaves_nothing(page, visit, server):
    before = server.metric("events_stored_total")
    with page.expect_event("requestfinished", lambda sent: sent.url.endswith("/v1/visitors")):
        visit(shelf("home"))
    titles(page, "home").first.click()
    wait_until(page, lambda: server.metric("events_stored_total") == before + 1)
    expect(page.locator("h1")).to_have_text("A product")
    assert page.evaluate(STORED) == []


def test_signing_in_brings_the_visitors_views_along(page, visit, server, browser):
    user, before = f"é/{browser.browser_type.name}.1", server.metric("events_stored_total")
    visit(shelf("alike", f'item="{BIG + 3}"'), consent="yes")
    wait_until(page, lambda: server.metric("events_stored_total") == before + 1)
    visit(shelf("home"), signed_in(server, user), consent="yes")
    expect(titles(page, "home")).to_have_count(4)
    assert history(server, user) == {BIG + 3}
    expect(titles(page, "home")).to_have_text(expected(server, "home", user=user))
    assert page.evaluate(STORED) == []


def test_a_bad_token_or_a_missing_placement_spoils_no_other_shelf(page, visit, server):
    visit(shelf("deleted") + shelf("off") + shelf("home"), 'data-token="expired"')
    expect(titles(page, "home")).to_have_text(expected(server, "home"))
    assert page.locator("also-liked").evaluate_all("all => all.filter(e => e.offsetHeight).length") == 1

    page.evaluate("localStorage.setItem('alsoliked.visitor', 'expired')")
    visit(shelf("home"), consent="yes")
    expect(titles(page, "home")).to_have_count(4)
    wait_until(page, lambda: "expired" not in page.evaluate(STORED))


def test_a_server_that_hangs_or_fails_leaves_the_page_as_it_was(page, visit):
    """The `page` fixture fails the test if the widget throws."""
    routes = held(page, "**/v1/page")
    headers = {"Access-Control-Allow-Origin": "*"}
    answers = [(500, "{}"), (200, "<html>"), (200, json.dumps({"home": {"items": [None]}}))]
    for answer in [None, *answers]:
        visit(shelf("home") + "<p>The end</p>")
        wait_until(page, lambda: routes)
        place = page.get_by_text("The end").bounding_box()
        with page.expect_console_message(lambda message: "also-liked" in message.text):
            route = routes.pop()
            route.fulfill(status=answer[0], body=answer[1], headers=headers) if answer else route.abort()
        assert page.locator("also-liked").evaluate("shelf => shelf.offsetHeight") == 0
        assert page.get_by_text("The end").bounding_box() == place


def test_on_a_phone_it_scrolls_within_itself_and_takes_the_sites_style(page, visit):
    page.set_viewport_size({"width": 320, "height": 640})
    style = "<style>body { display: grid; --also-liked-accent: red } ::part(title) { color: blue }</style>"
    visit(style + shelf("home"))
    expect(page.locator("[part=price]").first).to_have_css("color", "rgb(255, 0, 0)")
    expect(titles(page, "home").first).to_have_css("color", "rgb(0, 0, 255)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    for _ in range(4):
        page.keyboard.press("Tab")
    expect(page.get_by_role("link").last).to_be_focused()
    expect(page.get_by_role("link").last).to_be_in_viewport()


@pytest.mark.parametrize(
    "layout", ["flex", "flex; flex-flow: column; align-items: center", "grid; place-items: center"]
)
def test_it_is_as_wide_as_its_place_in_any_layout(page, visit, layout):
    visit(f'<main style="width: 300px; display: {layout}"><div>{shelf("home")}</div></main>')
    expect(titles(page, "home")).to_have_count(4)
    assert page.locator("[part=list]").bounding_box()["width"] == 300


def test_the_editor_gives_the_public_key_and_the_fields_that_a_card_needs(page, server, site, browser):
    name = f"dear-{browser.browser_type.name}"
    page.goto(f"{server.url}/#/placement/{name}")
    page.get_by_label("API key").fill(server.key)
    page.keyboard.press("Enter")
    page.get_by_label("Favour").select_option("Higher price")
    page.get_by_role("button", name="Save").press("Enter")
    expect(page.locator(".savebar")).to_contain_text("Saved.")
    saved = server.get("/v1/placements/{}", name)
    assert (saved["weigh_by"], set(saved["fields"])) == ("price", set(FIELDS))
    snippet = page.locator(".snippet").inner_text()
    assert server.key not in snippet
    expect(page.get_by_text("The cards are not links")).to_have_count(0)
    (site[0] / "pasted.html").write_text(snippet)
    page.goto(f"{site[1]}/pasted.html")
    expect(page.locator("[part=price]")).to_have_count(6)
