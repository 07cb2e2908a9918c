"""Headless Chromium and Firefox, for the tests of pages. Chromium is in light mode, and Firefox in dark."""

import re
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.patience import PATIENCE

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
DARK_AND_QUIET = {"layout.css.prefers-color-scheme.content-override": 0, "network.dns.disabled": True}


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    expect.set_options(timeout=1000 * PATIENCE)
    path = request.getfixturevalue(f"{request.param}_path")
    # The channel has Playwright drive an ordinary Firefox, through WebDriver BiDi.
    options = {
        "chromium": {"args": QUIET},
        "firefox": {"channel": "moz-firefox", "firefox_user_prefs": DARK_AND_QUIET},
    }
    with sync_playwright() as playwright:
        yield getattr(playwright, request.param).launch(
            executable_path=path, timeout=1000 * PATIENCE, **options[request.param]
        )


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the page's policy, or a request to another site."""
    context, faults = browser.new_context(), []
    context.set_default_timeout(1000 * PATIENCE)
    page = context.new_page()
    # Firefox passes on its own note of a failed request to another origin as if a script had thrown it.
    page.on("pageerror", lambda error: "CORS request did not succeed" in str(error) or faults.append(error))
    page.on(
        "console", lambda message: re.search("Content.Security", message.text) and faults.append(message.text)
    )
    page.on(
        "request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url)
    )
    yield page
    context.close()
    assert not faults, faults


def held(page, pattern):
    """Keeps the requests that match from the server, as if it hung. Gives the list in which they gather."""
    routes = []
    page.route(pattern, lambda route: routes.append(route))
    return routes


def wait_until(page, is_so):
    """Lets the page run until `is_so()`."""
    deadline = time.monotonic() + PATIENCE
    while not is_so():
        assert time.monotonic() < deadline
        page.wait_for_timeout(20)
