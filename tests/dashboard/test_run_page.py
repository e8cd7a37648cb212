"""What a run's page tells of failures, retries, loops and waits, and how it keeps up."""

import re
from datetime import datetime

from playwright.sync_api import expect

import orchestrator
from tests.support import serverless
from tests.support.browser import ZONE, line, press, shown, tones
from tests.support.conductor import defined, fan_out, fork, simple, wait, workflow
from tests.support.waiting import until


def orders(count, failing):
    return {"items": [{"key": f"ORD-{n}", "fail": int(n in failing)} for n in range(count)]}


def test_tolerated_failures_are_counted_and_errors_that_differ_in_an_order_number_are_one_group(fleet, page):
    record = fleet.run(workflow(fan_out("work", optional=True)), orders(200, range(3, 200, 10)))
    page.visit(f"/runs/{record['workflowId']}")
    expect(page.locator(".counts li")).to_have_text(["180 completed", "20 tolerated"])
    expect(page.locator(".failures li")).to_have_text([re.compile("20 .*RuntimeError: … declined tolerated", re.S)])
    page.locator(".failures a").click()
    expect(page.locator(".outcome")).to_have_text(["tolerated"] * 20)
    expect(page.locator(".task-list .error").last).to_have_text("RuntimeError: ORD-193 declined")


def test_a_colleagues_retry_appears_by_itself_with_a_trace_of_what_had_failed(fleet, page):
    pay = simple("work", "pay", key="${workflow.input.key}", fail="${workflow.input.fail}")
    orchestrator.register(workflow(pay, name="payout"))
    run_id = fleet.run(workflow(fan_out(workflow="payout", failFast=False)), orders(30, range(7)))["workflowId"]
    page.visit(f"/runs/{run_id}")
    expect(page.locator("#status")).to_have_text("failed")
    orchestrator.retry(run_id)
    expect(page.locator("#status")).to_have_text("completed")
    expect(page.locator(".action button")).to_have_text(["Delete run"])
    expect(page.locator("#setbacks")).to_contain_text("7 of 30 branches failed")
    assert tones(page, "fan") == ["failed", "retrying", "completed"]
    page.locator(".failures a", has_text=re.compile("7 .*before a retry", re.S)).click()
    expect(page.locator(".line")).to_have_count(7)
    assert tones(page, "_fan_6")[-3:] == ["failed", "retrying", "completed"]


def test_a_loop_that_fails_shows_the_pass_and_its_item(fleet, page):
    add = serverless.do(add=serverless.assign(share="${ 1 / $order.parts }"))
    definition = serverless.specification(each={"for": {"each": "order", "in": ".orders"}, **add})
    record = fleet.run(definition, {"orders": [{"n": n, "parts": int(n != 250)} for n in range(300)]})
    page.visit(f"/runs/{record['workflowId']}")
    expect(line(page, "add").last).to_contain_text(re.compile("pass 251.*failed", re.S))
    row = page.locator(".task-list tbody tr").last
    expect(row).to_contain_text('item: {"n": 250, "parts": 0}')
    row.click()
    assert shown(page, "item") == {"n": 250, "parts": 0}


def test_waiting_children_are_counted_with_times_in_the_pages_zone_and_a_retry_is_no_timer(fleet, page):
    orchestrator.register(workflow(wait("cool", "1h"), name="sleeper"))
    flaky = defined(simple("boom"), retryCount=1, retryDelaySeconds=1800)
    run = fleet.start(workflow(fork(fan_out(workflow="sleeper"), flaky)), {"items": [{}] * 1000})
    page.visit(f"/runs/{run.id}")
    timer, retry = "1,000 x sleeper.cool: waiting until", "test.boom: failed, and will be tried again at"
    expect(page.locator("#waiting li")).to_have_text([re.compile(timer), re.compile(retry)])
    time = page.locator("#waiting time").last
    expect(time).to_contain_text(f"{datetime.fromisoformat(time.get_attribute('datetime')).astimezone(ZONE):%H:%M:%S}")
    orchestrator.cancel(run.id)


def test_cancelling_one_child_of_a_fail_fast_batch_says_first_that_the_batch_will_stop(fleet, page):
    orchestrator.register(workflow(wait("approval"), name="approved"))
    run = fleet.start(workflow(fan_out(workflow="approved")), {"items": [{}] * 60})
    child = until(lambda: next(filter(None, (one.get("subWorkflowId") for one in fleet.record(run)["tasks"])), None))
    page.visit(f"/runs/{child}")
    press(page, "Cancel run")
    expect(page.locator("#status")).to_have_text("terminated")
    assert "its 59 other unfinished branches will be cancelled too" in page.questions[0]
    assert fleet.finish(run)["status"] == "TERMINATED"


def test_a_live_page_keeps_up_while_text_is_selected_and_keeps_the_selection(fleet, page):
    run = fleet.start(workflow(simple("echo", "first", iban="DE02"), wait("approval"), simple("echo", "last")))
    fleet.await_status(run, "approval", "IN_PROGRESS")
    page.visit(f"/runs/{run.id}")
    page.locator(".task-list td.code").first.select_text()
    orchestrator.signal(run.id, "approval")
    expect(page.locator("#status")).to_have_text("completed")
    expect(page.locator(".task-list .name")).to_have_text(["first", "approval", "last"])
    assert page.evaluate("getSelection().toString().trim()") == '{"iban": "DE02"}'


def test_a_page_that_cannot_keep_up_says_so_until_it_can(page):
    page.visit("/runs")
    page.route("**/runs", lambda route: route.abort())
    expect(page.locator("#offline")).to_contain_text("Not up to date")
    page.unroute("**/runs")
    expect(page.locator("#offline")).to_be_hidden()


def test_on_a_phone_each_name_is_on_the_screen_with_its_outcome(fleet, page):
    name = "reconcile_the_ledgers_of_all_the_subsidiaries_in_europe"
    definition = workflow(fork(fork(simple("echo", name), simple("boom"), ref="inner"), simple("echo")), name=name)
    orchestrator.register(definition)
    run_id = fleet.run(name)["workflowId"]
    page.set_viewport_size({"width": 390, "height": 800})
    seen = {
        "/runs": [".run-list td:first-child", ".run-list .status"],
        f"/runs/{run_id}": [".step-name", ".outcome", ".task-list td:first-child", ".task-list .status"],
        f"/workflows/{name}": [".box", "textarea"],
    }
    for path, selectors in seen.items():
        page.visit(path)
        for selector in selectors:
            boxes = page.locator(selector).evaluate_all("all => all.map(one => one.getBoundingClientRect().toJSON())")
            assert boxes and all(0 <= box["left"] < box["right"] <= 390 for box in boxes), (path, selector)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
