"""The explorer's Results view, and the made-up traffic with which the demo fills it."""

import re
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from alsoliked.events.log import Change
from alsoliked.events.served import MADE_UP_USERS, ServedList
from alsoliked.events.sqlite import open_log
from alsoliked.server.demo.running import add_traffic
from alsoliked.server.demo.shop import PLACEMENTS
from alsoliked.server.demo.traffic import make_up_traffic

PLOTTED = """async (experiment) =>
    (await import("./static/experiment-results.js")).liftPlots(experiment)[0].textContent"""


def answers(server):
    card = server.get("/v1/model")
    return server.list_of(1), server.get("/v1/trending"), card["pending_events"], card["stale"]


def press(page, button):
    page.get_by_role("button", name=button).press("Enter")


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_the_demos_winner_is_adopted_and_another_experiment_is_started(page, start, movies_model):
    server = start()
    before = answers(server)
    server.stop()
    add_traffic(movies_model, server.model_file)
    server, path = start(), "/v1/placements/home-comedies"
    assert answers(server) == before
    server.post("/v1/events", [{"user": f"{MADE_UP_USERS}home 1", "item": 1, "value": 5}])
    assert server.get("/v1/model")["pending_events"] == 1  # nobody real can pass for a made-up visitor

    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(f"{server.url}/#/results")
    expect(page.get_by_text("Made-up traffic.")).to_be_visible()
    expect(page.locator(".row .tag")).to_have_text(["No winner yet", "Has a winner"])
    page.get_by_role("link", name="home-comedies").press("Enter")
    results = server.get(f"{path}/results")
    expect(page.locator(".headline h2")).to_have_text(re.compile('"Personal" brings .* more orders'))
    expect(page.get_by_text("not extra revenue")).to_be_visible()
    plot, first_day = page.get_by_role("slider", name="Clicks, by day"), results["days"][0]
    plot.press("Home")
    expect(plot).to_have_attribute("aria-valuetext", re.compile(f": {first_day['clicks']}$"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 320

    press(page, "Adopt the winner")
    expect(page.locator("summary strong")).to_have_text(re.compile('"Personal" brings'))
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
    page.get_by_label("What it shows").select_option("trending")
    expect(page.locator(".savebar")).to_contain_text("restarts the experiment")
    page.get_by_label("What it shows").select_option("recommend")
    page.get_by_label("Heading").fill("Laughs")
    expect(page.locator(".savebar")).to_contain_text("not saved yet")
    press(page, "Save")
    expect(page.locator(".savebar")).to_contain_text("Saved.")
    assert server.get(path) == started | {"title": "Laughs"}

    page.get_by_role("link", name="See its results").press("Enter")
    press(page, "Stop the experiment")
    press(page, "Yes, stop")
    expect(page.locator("summary strong")).to_have_count(2)
    assert server.get(path) == adopted | {"title": "Laughs"}

    arms = {"2": {"model": None}, "1": {"n": 3}, "<b>": {"shelf": "none"}}
    assert server.http.put(path, json={"experiment": {"arms": arms}}).status_code == 200
    page.reload()
    in_words = ["2The main model", "1How many items: 3", "<b>Nothing (switched off)"]
    expect(page.get_by_role("group", name="The versions").locator("tbody th")).to_have_text(in_words)

    experiment = results["experiment"]
    experiment["timeline"][-1]["arms"]["Personal"]["lift"] = {"estimate": 3, "low": 1, "high": 9}
    assert "−" not in page.evaluate(PLOTTED, experiment)  # no mark at −500%


def test_a_paused_experiment_says_so_beside_its_verdict(start, tmp_path):
    settings = {"experiment": {"arms": {"a": {}, "b": {"model": "gone"}}}}
    with closing(open_log(tmp_path / "own.model.events.db", private_like=tmp_path / "own.model")) as log:
        log.record([Change("placement", "home", settings)])
    assert "--model gone=PATH" in start().get("/v1/placements/home/results")["experiment"]["details"][0]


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
