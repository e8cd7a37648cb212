"""Reading the dashboard's pages in a browser."""

import json
from datetime import timedelta, timezone

ZONE_NAME, ZONE = "Etc/GMT-9", timezone(timedelta(hours=9))  # the browser's


def press(page, button):
    """And wait for the page that it leads to, since the one that it is on may show the result sooner."""
    with page.expect_navigation():
        page.get_by_role("button", name=button).click()


def line(page, step):
    page.wait_for_load_state()  # a click on it needs the page's script
    return page.locator(f'.line[data-step="{step}"]')


def tones(page, step):
    return line(page, step).locator(".bar").evaluate_all("bars => bars.map(bar => bar.classList[1])")


def extent(page, step):
    script = "bar => [bar.getBoundingClientRect().left, bar.getBoundingClientRect().right]"
    return line(page, step).locator(".bar").last.evaluate(script)


def shown(page, part):
    return json.loads(page.locator(f'#drawer [data-part="{part}"]').inner_text())
