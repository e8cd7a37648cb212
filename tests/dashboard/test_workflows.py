"""Finding a workflow, its page, and starting a run from there."""

import json

from playwright.sync_api import expect

import orchestrator
from orchestrator.canvas import each
from tests.support.browser import press
from tests.support.conductor import fork, simple, sub, workflow


def test_workflows_are_listed_whatever_their_case_and_searched_by_name_and_description(fleet, page):
    names = [f"{'Shop' if n % 2 else 'shop'}-{n:02}" for n in range(65)]
    orchestrator.register(*(workflow(simple("echo"), name=one, description=f"Sells lot {one[-2:]}") for one in names))
    page.visit("/workflows?search=SHOP-")
    expect(page.locator(".workflow .name")).to_have_text(names[:50])
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".workflow .name")).to_have_text(names[50:])
    page.get_by_label("Name or description").fill("sells 41")
    page.keyboard.press("Enter")
    expect(page.locator(".workflow .name")).to_have_text(["Shop-41"])


def test_a_workflows_page_has_its_description_inputs_versions_and_structure(fleet, site, page):
    schema = {"type": "JSON", "data": {"properties": {"order": {"type": "string", "description": "Its number"}}}}
    about = {"name": "checkout", "description": "Pays an order", "inputSchema": schema, "maskedFields": ["pin"]}
    template = {"currency": "EUR", "pin": "p1n-c0de", "headers": {"Authorization": "Bearer t0ken"}}
    second = workflow(fork(simple("echo", "a"), sub("b", "..")), version=2, inputTemplate=template, **about)
    orchestrator.register(workflow(simple("echo", "old"), **about), second, workflow(simple("echo"), name=".."))
    page.visit("/workflows?search=checkout")
    page.get_by_role("link", name="checkout").click()
    expect(page.locator("#description")).to_have_text("Pays an order")
    expect(page.locator("#inputs dl > div", has_text="order")).to_have_text("order string Its number")
    assert json.loads(page.get_by_label("Input").input_value()) == {"order": "", "currency": "EUR"}
    assert "p1n-c0de" not in page.content() and "t0ken" not in page.content()
    expect(page.locator(".box b")).to_have_text(["fork", "a", "b", "fork_join"])
    page.wait_for_load_state()  # for its styles
    a, b = (page.locator(".paths .box").nth(n).bounding_box() for n in (0, 1))
    assert a["y"] == b["y"] and a["x"] + a["width"] < b["x"]

    page.locator(".box a").click()
    expect(page.locator("h1")).to_have_text("..")
    page.go_back()
    page.get_by_label("Versions").get_by_text("1").click()
    expect(page.locator(".box b")).to_have_text(["old"])


def test_the_run_form_keeps_bad_input_and_starts_good_input(fleet, page):
    for n in (1, 2):
        orchestrator.register(workflow(simple("echo", v=n, n="${workflow.input.n}"), name="form", version=n))
    page.visit("/workflows/form?version=1")
    page.get_by_label("Input").fill('{\n"n": 1 2}')
    page.get_by_role("button", name="Start run").click()
    expect(page.locator("output")).to_contain_text("the input: line 2, column 8: not valid JSON")
    expect(page.get_by_label("Input")).to_have_value('{\n"n": 1 2}')

    page.get_by_label("Input").fill('{"n": "<é & 1>"}')
    page.get_by_label("Run id").fill("by-hand")
    page.get_by_label("Correlation id").fill("ORD-1")
    press(page, "Start run")
    expect(page.locator("#status")).to_have_text("completed")
    record = fleet.record("by-hand")
    assert (record["output"], record["correlationId"]) == ({"v": 1, "n": "<é & 1>"}, "ORD-1")


def test_a_canvas_starts_with_any_json_value_or_with_no_input_and_is_shown_like_any_run(fleet, site, page):
    orchestrator.register(fleet.app.signature("boom"), name="one-task")
    for typed, args in (("", []), ("null", [None]), ("[1]", [[1]]), ("0", [0])):
        run_id = site.post("/start", workflow="one-task", input=typed).headers["Location"].rpartition("/")[2]
        assert fleet.finish(orchestrator.start_workflow.AsyncResult(run_id))["tasks"][0]["inputData"]["args"] == args
    orchestrator.register(each(fleet.app.signature("count")), name="counting")
    page.visit("/workflows/counting")
    page.get_by_label("Input").fill('[[1, 2], "abc"]')
    press(page, "Start run")
    expect(page.locator("#status")).to_have_text("completed")
    expect(page.locator(".step-name")).to_have_text(["each", "count.0", "count.1"])


def test_pressing_start_again_after_a_lost_answer_gives_one_run_and_coming_back_gives_another(fleet, page):
    def lose_the_answer(route):
        route.fetch(max_redirects=0)
        route.abort()

    orchestrator.register(workflow(simple("echo"), name="once"))
    page.visit("/workflows/once")
    page.route("**/start", lose_the_answer)
    page.get_by_role("button", name="Start run").click()
    expect(page.locator("output")).to_contain_text("did not answer")
    assert len(orchestrator.list_runs("once")) == 1
    page.unroute("**/start")
    for runs in (1, 2):
        press(page, "Start run")
        assert len(orchestrator.list_runs("once")) == runs
        page.go_back()
