"""One Chromium, and one dashboard behind a login and under a prefix, for all the tests that do them no harm."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import ZONE_NAME
from tests.support.dashboard import LOGIN, WITH_LOGIN, Dashboard
from tests.support.fleet import Fleet
from tests.support.programs import require

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("dashboard")) as fleet:
        site = Dashboard(fleet, WITH_LOGIN, "--url-prefix", "ops")
        site.fleet = fleet
        modules = "tests.support.no_slices,tests.support.no_packing"
        fleet.start_worker("threads", 16, "--task-events", "--heartbeat-interval=1", include=modules)
        yield site


@pytest.fixture
def fleet(site):
    site.fleet.forget_calls()
    return site.fleet.use()


@pytest.fixture(scope="package")
def browser():
    chromium = require(shutil.which("chromium") or shutil.which("chromium-browser"), "chromium")
    with sync_playwright() as playwright:
        options = ["--disable-background-networking", "--disable-gpu"]
        browser = playwright.chromium.launch(executable_path=chromium, args=options)
        login = dict(zip(("username", "password"), LOGIN, strict=True))
        context = browser.new_context(http_credentials=login, timezone_id=ZONE_NAME, locale="en-GB")
        context.new_page()  # keeps the window open, since a new one costs more than most tests
        yield context


@pytest.fixture
def open_tab(browser):
    """Makes tabs that must meet no script error, no alert, no broken policy and no URL but under those given."""
    pages, faults = [], []

    def open_tab(url, *others):
        page, allowed = browser.new_page(), (url, *others, "data:")
        page.questions = []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(allowed) or faults.append(sent.url))
        page.on("dialog", lambda box: (page.questions if box.type == "confirm" else faults).append(box.message))
        page.on("dialog", lambda box: box.accept())
        page.visit = lambda path: page.goto(url + path)
        pages.append(page)
        return page

    yield open_tab
    for page in pages:
        page.close()
    browser.clear_cookies()
    assert faults == []


@pytest.fixture
def page(open_tab, site):
    return open_tab(site.url)
