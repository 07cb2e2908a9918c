"""The page, in headless Chromium."""

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

import alsoliked as al

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE = 20_000


@pytest.fixture(scope="module")
def browser(chromium_path):
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path, args=QUIET)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the page's policy, or a request to another site."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url)
    )
    yield page
    page.close()
    assert not faults


def listed(page):
    return page.locator("ol .name")


def titles(records):
    return [each.title for each in records]


def test_rating_by_keyboard_changes_the_list(page, movies, movies_model):
    page.goto(movies.url)
    expect(listed(page)).to_have_text(titles(movies_model.recommend(history=[])))
    page.keyboard.press("/")
    page.keyboard.type("llamas orb")
    page.keyboard.press("Enter")
    history = {"Space Llamas in Orbit": 5}
    expect(listed(page)).to_have_text(titles(movies_model.recommend(history=history)))
    expect(page.locator(".why").first).to_have_text("Because you liked Space Llamas in Orbit")

    page.keyboard.type("llamas pluto")
    expect(page.get_by_label("Search results").locator(".name")).to_have_text(["Space Llamas on Pluto"])
    for key in ("ArrowDown", "Tab", "Space"):
        page.keyboard.press(key)
    history["Space Llamas on Pluto"] = 1
    expect(listed(page)).to_have_text(titles(movies_model.recommend(history=history)))
    expect(page.locator(":focus")).to_have_attribute("aria-pressed", "true")

    page.get_by_label("Your rating of Space Llamas on Pluto").get_by_label("4 of 5").check()
    page.get_by_label("genres").select_option("Comedy")
    history["Space Llamas on Pluto"] = 4
    expect(listed(page)).to_have_text(titles(movies_model.recommend(history=history, where="genres=Comedy")))
    page.reload()
    expect(listed(page)).to_have_text(titles(movies_model.recommend(history=history)))


def test_an_item_a_user_and_the_card(page, movies, movies_model):
    page.goto(movies.url)
    listed(page).first.get_by_role("link").click()
    top = movies_model.recommend(history=[])[0]
    expect(page.locator("h1")).to_have_text(top.title)
    expect(listed(page)).to_have_text(titles(movies_model.similar_items(top.item)))

    movies.post("/v1/events", [{"user": 399, "item": top.item, "value": 2}])
    page.get_by_role("link", name="Users").click()
    page.get_by_label("User id").fill("399")
    page.keyboard.press("Enter")
    expect(listed(page)).to_have_text([each["title"] for each in movies.list_of(399)])
    for text in (top.title, "Live", "2 / 5"):
        expect(page.get_by_label("History").locator("li").first).to_contain_text(text)

    page.get_by_role("link", name="Model").click()
    expect(page.locator(".verdict")).to_have_text(movies_model.notes["verdict"])
    expect(page.locator(".chosen .measure")).to_have_text(["0.2500", "0.9000"])


def test_the_key_is_asked_for_and_titles_stay_text(page, shop, shop_model):
    page.goto(shop.url)
    page.get_by_label("API key").fill("wrong ключ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That key was refused.")
    page.get_by_label("API key").fill(shop.key)
    page.keyboard.press("Enter")
    page.get_by_label("Search items").fill("kettle")
    page.keyboard.press("Enter")
    marked_up = shop_model.engine.names.titles[shop_model.engine.names.find("a b")]
    expect(page.get_by_label("Your picks").locator(".name")).to_have_text([marked_up])
    expect(page.locator(".why").first).to_contain_text("similar users")
    expect(page.get_by_title("Dislike")).to_have_count(0)
    for item, words in (("a b", "kettle"), ("..", "dots"), ("%2F", "escape"), ("what?#", "question")):
        page.get_by_label("Search items").fill(words)
        page.get_by_label("Search results").get_by_role("link").click()
        expect(page.locator("h1")).to_have_text(
            shop_model.engine.names.titles[shop_model.engine.names.find(item)]
        )
        expect(listed(page)).to_have_text(titles(shop_model.similar_items(item)))
        assert page.locator("main img, main b").count() == 0
    assert page.title() == "served.model · alsoliked"


def test_long_ids_no_titles_and_another_scale(page, changing):
    big = 2**53
    rows = [(big + 1 + u, big + (u + step) % 6, 9.5 - 9 * step) for u in range(12) for step in range(3)]
    model = al.fit(pl.DataFrame(rows, ["user", "item", "rating"], orient="row"), "item-knn", scale=(-10, 10))
    changing.swap_to(model)
    page.goto(changing.url)
    page.get_by_label(f"Like Item {big + 1}", exact=True).click()
    expect(listed(page)).to_have_text([f"Item {each.item}" for each in model.recommend(history=[big + 1])])
    expect(page.get_by_role("slider")).to_have_value("10")
    page.get_by_role("link", name="Model").click()
    expect(page.get_by_text("No comparison was made")).to_be_visible()


def test_empty_and_error_states(page, movies):
    page.goto(f"{movies.url}/#/user/nobody")
    expect(page.get_by_text("No history")).to_be_visible()
    page.goto(f"{movies.url}/#/item/99999")
    expect(page.get_by_role("alert")).to_contain_text("Unknown item")
    page.get_by_label("Search items").fill("zzz")
    expect(page.get_by_text("No match")).to_be_visible()
    page.route("**/v1/recommendations*", lambda route: route.abort())
    page.get_by_role("link", name="Discover").click()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    page.unroute_all()
    page.get_by_role("button", name="Try again").click()
    expect(listed(page)).to_have_count(10)


def test_a_phone_in_the_dark(page, movies):
    page.set_viewport_size({"width": 320, "height": 640})
    page.emulate_media(color_scheme="dark")
    for view, mark in (("", ".rank"), ("user/1", ".why"), ("model", ".board"), ("item/1", ".rank")):
        page.goto(f"{movies.url}/#/{view}")
        page.locator(mark).first.wait_for()
        rights = page.locator("body *").evaluate_all("all => all.map(e => e.getBoundingClientRect().right)")
        assert max(rights) <= 320, view
    expect(page.locator("html")).to_have_css("background-color", "rgb(17, 21, 20)")
