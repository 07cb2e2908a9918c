"""The explorer's Results view, and the made-up traffic with which the demo fills it."""

import re
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from alsoliked.events.served import ServedList
from alsoliked.events.sqlite import open_log
from alsoliked.server.demo.running import add_traffic
from alsoliked.server.demo.shop import PLACEMENTS
from alsoliked.server.demo.traffic import make_up_traffic

IN_CHROMIUM = pytest.param("chromium", marks=pytest.mark.xdist_group("chromium"))


def answers(server):
    card = server.get("/v1/model")
    return server.list_of(1), server.get("/v1/trending"), card["pending_events"], card["stale"]


def press(page, button):
    page.get_by_role("button", name=button).press("Enter")


@pytest.mark.parametrize("browser", [IN_CHROMIUM], indirect=True)
def test_the_demos_winner_is_adopted_and_another_experiment_is_started(page, start, movies_model):
    server = start()
    before = answers(server)
    server.stop()
    add_traffic(movies_model, server.model_file)
    server, path = start(), "/v1/placements/home-comedies"
    assert answers(server) == before

    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(f"{server.url}/#/results")
    expect(page.get_by_text("Made-up traffic.")).to_be_visible()
    expect(page.locator(".row .tag")).to_have_text(["No winner yet", "Has a winner"])
    page.get_by_role("link", name="home-comedies").press("Enter")
    results = server.get(f"{path}/results")
    expect(page.locator(".headline h2")).to_have_text(re.compile("Personal brings .* more orders"))
    expect(page.get_by_text("not extra revenue")).to_be_visible()
    plot, first_day = page.get_by_role("slider", name="Clicks, by day"), results["days"][0]
    plot.press("Home")
    expect(plot).to_have_attribute("aria-valuetext", re.compile(f": {first_day['clicks']}$"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 320

    press(page, "Adopt the winner")
    expect(page.locator("summary strong")).to_have_text(re.compile("Personal brings"))
    adopted = PLACEMENTS["home-comedies"] | {"shelf": "recommend"}
    assert server.get(path) == adopted

    page.get_by_label("Mix both").check()
    press(page, "Start the experiment")
    expect(page.locator(".headline h2")).to_contain_text("No winner yet")
    started = server.get(path)
    assert list(started["experiment"]["arms"].items()) == [("popular", {"shelf": "popular"}), ("current", {})]
    assert started["experiment"]["interleave"]

    page.get_by_role("link", name="Edit the placement").press("Enter")
    expect(page.locator(".notice")).to_contain_text("is running")
    page.get_by_label("Heading").fill("Laughs")
    press(page, "Save")
    expect(page.locator(".savebar")).to_contain_text("Saved.")
    assert server.get(path) == started | {"title": "Laughs"}

    page.get_by_role("link", name="See its results").press("Enter")
    press(page, "Stop the experiment")
    press(page, "Yes, stop")
    expect(page.locator("summary strong")).to_have_count(2)
    assert server.get(path) == adopted | {"title": "Laughs"}


def test_traffic_is_made_up_once(movies_model, sample_files, tmp_path):
    with closing(open_log(tmp_path / "events.db", private_like=sample_files[0])) as log:
        make_up_traffic(log, movies_model, time.time())
        heads = log.head(), log.served.head()
        make_up_traffic(log, movies_model, time.time())
        assert (log.head(), log.served.head()) == heads > (0, 0)


def test_no_traffic_is_made_up_beside_real_lists(movies_model, sample_files, tmp_path):
    with closing(open_log(tmp_path / "events.db", private_like=sample_files[0])) as log:
        log.served.add([ServedList("real", time.time(), "ann", "cart", ["1"])])
        make_up_traffic(log, movies_model, time.time())
        assert (log.head(), log.served.head(), log.served.notes()) == (0, 1, {})
