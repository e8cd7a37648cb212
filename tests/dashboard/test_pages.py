"""The pages in a real browser, behind a login and under a prefix."""

import json
import re
from datetime import datetime, timedelta
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

import orchestrator
from tests.support.browser import ZONE, extent, line, press, shown, tones
from tests.support.conductor import defined, fan_out, fork, simple, sub, wait, work, workflow
from tests.support.waiting import until

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>\"'&amp;"


def test_the_timeline_shows_branches_side_by_side_and_how_each_spent_its_time(fleet, page):
    flaky = defined(work("flaky", fail=1), retryCount=1)
    race = fork(work("winner", hold="go"), work("loser", hold="over"), ref="race", compete=True)
    run = fleet.start(workflow(fork([work("a", hold="go"), work("a2")], flaky, race), work("last", seconds=0.05)))
    fleet.await_starts("a", "winner", "loser")
    page.visit(f"/runs/{run.id}")
    expect(page.locator("#status")).to_have_text("running")
    expect(page.locator("#waiting")).to_contain_text("running on w")
    assert tones(page, "a")[-1] == "running"

    fleet.release("go")
    expect(page.locator("#status")).to_have_text("completed")  # with no reload
    fleet.release("over")
    structure = page.locator(".line").evaluate_all(
        "lines => lines.map(one => [...one.querySelectorAll('.rail')].map(rail => rail.classList[1])"
        ".concat(one.dataset.step).join(' '))"
    )
    assert structure == [
        "fork",
        *("tee a", "pipe a2", "tee flaky"),
        *("corner race", "blank tee winner", "blank corner loser", "blank race_join"),
        *("fork_join", "last"),
    ]
    a, loser, last = (extent(page, step) for step in ("a", "loser", "last"))
    assert max(a[0], loser[0]) < min(a[1], loser[1]) <= last[0] + 1
    assert tones(page, "loser") == ["queued", "cancelled"]
    assert [tone for tone in tones(page, "flaky") if tone != "retrying"] == ["queued", "failed", "completed"]
    looks = page.locator(".legend .bar").evaluate_all("bars => bars.map(bar => getComputedStyle(bar).background)")
    assert len(set(looks)) == len(looks) == 6


def test_a_waiting_retry_is_shown_and_a_run_can_be_cancelled_and_retried(fleet, page):
    run = fleet.start(workflow(defined(work("pay", fail=1), retryCount=1, retryDelaySeconds=3600)))
    page.visit(f"/runs/{run.id}")
    expect(line(page, "pay").locator(".outcome")).to_have_text("retrying")
    expect(line(page, "pay").locator(".bar.retrying")).to_be_visible()
    press(page, "Cancel run")
    expect(page.locator("#reason")).to_contain_text("cancelled from the dashboard")
    press(page, "Retry run")
    expect(page.locator("#status")).to_have_text("completed")
    assert fleet.starts() == {"pay": 2}
    expect(page.locator(".action button")).to_have_text(["Delete run"])


def test_a_retry_after_a_failure_workflow_is_refused_until_it_is_forced(fleet, page):
    orchestrator.register(workflow(simple("echo"), name="refund"))
    run_id = fleet.run(workflow(defined(work("ship", fail=1)), failureWorkflow="refund"))["workflowId"]
    page.visit(f"/runs/{run_id}")
    expect(page.get_by_text("Retry anyway")).to_be_hidden()
    page.get_by_role("button", name="Retry run").click()
    expect(page.locator(".action output:visible")).to_contain_text("the failure workflow 'refund' has started")
    assert fleet.record(run_id)["status"] == "FAILED"
    press(page, "Retry anyway")
    expect(page.locator("#status")).to_have_text("completed")
    assert fleet.starts() == {"ship": 2}


def test_a_task_shows_its_data_and_leads_to_its_child_run_and_to_flower(fleet, site, page):
    site.await_events()
    child = workflow(simple("echo", "inner", got="${workflow.input.n}"), name="child")
    branches = fork(simple("echo", "left", n=2**70), sub("right", child, n=5))
    run_id = fleet.run(workflow(branches, simple("boom", message="no funds"), name="parent"))["workflowId"]
    until(lambda: site.tasks("name:parent.left"))
    page.visit(f"/runs/{run_id}")
    expect(page.locator(".task-list tr", has_text="no funds")).to_contain_text("failed")

    line(page, "left").click()
    assert shown(page, "input") == shown(page, "output") == {"n": 2**70}
    page.locator("#messages a").click()
    expect(page.locator(".task-name-value")).to_contain_text("parent.left")
    expect(page.get_by_role("link", name="Runs")).to_be_visible()

    page.go_back()
    page.reload()
    line(page, "right").get_by_text("child run").click()
    expect(page.locator("h1")).to_have_text("child completed")
    page.wait_for_load_state()
    page.locator(".facts [data-drawer]").first.click()
    assert (shown(page, "input")["n"], shown(page, "output")) == (5, {"got": 5})
    page.keyboard.press("Escape")
    page.get_by_text("Parent run").click()
    page.get_by_text("Start task").click()
    expect(page.locator(".task-uuid-value")).to_contain_text(run_id)


def test_a_wide_fork_is_counts_with_its_failures_first_and_grouped(fleet, page):
    items = [{"key": "declined" if n in (70, 90, 110) else f"late-{n}", "fail": 0} for n in range(120)]
    for n in (5, 70, 90, 110):
        items[n]["fail"] = 9
    run_id = fleet.run(workflow(fan_out("work", failFast=False)), {"items": items})["workflowId"]
    page.visit(f"/runs/{run_id}")
    expect(page.locator(".counts li")).to_have_text(["4 failed", "116 completed"])
    expect(page.locator(".failures li")).to_have_text([re.compile("3 .*declined declined", re.S), re.compile("late-5")])
    expect(page.locator(".line")).to_have_count(2)

    page.locator(".failures a").first.click()
    expect(page.locator(".step-name")).to_have_text(["_work_70", "_work_90", "_work_110"])
    page.get_by_text("All branches").click()
    expect(page.locator(".line")).to_have_count(50)
    assert page.locator(".outcome").all_inner_texts() == ["failed"] * 4 + ["completed"] * 46
    page.get_by_role("link", name="Last").first.click()
    expect(page.locator(".line")).to_have_count(20)
    line(page, "_work_119").click()
    assert shown(page, "output") == {"key": "late-119"}


def test_the_list_is_filtered_and_paged(fleet, page):
    quick = workflow(wait("pause", "0s"), name="listed")
    for run in [fleet.start(quick, task_id=f"listed-{n:02}") for n in range(27)]:
        run.get(timeout=30)
    fleet.finish(fleet.start(workflow(simple("boom"), name="listed"), task_id="listed-bad"))
    fleet.run(workflow(simple("boom"), name="another"))
    ids = page.locator("tbody a.code")

    page.visit("/runs")
    page.get_by_label("Workflow").fill("listed")
    press(page, "Filter")
    expect(ids.first).to_have_text("listed-bad")
    expect(ids).to_have_count(25)
    page.get_by_text("Older").click()
    expect(ids).to_have_text(["listed-02", "listed-01", "listed-00"])
    page.get_by_label("Status").select_option("FAILED")
    press(page, "Filter")
    expect(ids).to_have_text(["listed-bad"])
    page.visit("/runs?id=ted-2")
    expect(ids).to_have_text([f"listed-{n}" for n in range(26, 19, -1)])


def test_a_run_is_found_by_its_correlation_id_its_id_in_any_case_and_its_time(fleet, page):
    definition, ids = workflow(wait("pause", "0s"), name="found"), page.locator("tbody a.code")
    orchestrator.start_workflow.apply_async([definition], {"correlation_id": "ORD-77"}, task_id="Found-A").get(30)
    page.visit("/runs")
    for text in ("ORD-77", "found-a"):
        page.get_by_label("Run id or correlation id").fill(text)
        press(page, "Filter")
        expect(ids).to_have_text(["Found-A"])

    started = datetime.fromtimestamp(fleet.record("Found-A")["startTime"] / 1000, ZONE)
    before, after = (f"{started + timedelta(minutes=minutes):%Y-%m-%dT%H:%M}" for minutes in (-1, 2))
    for since, until_, expected in ((after, "", []), (before, after, ["Found-A"]), ("", before, [])):
        page.get_by_label("Started since").fill(since)
        page.get_by_label("Started until").fill(until_)
        press(page, "Filter")
        expect(ids).to_have_text(expected)
        expect(page.get_by_label("Started since")).to_have_value(since)


@pytest.mark.parametrize("path", ["/runs", "/workflows", "/runs/nowhere"])
def test_a_trailing_slash_leads_to_the_page(site, path):
    answer = site.get(f"{path}/?page=1")
    assert (answer.url, answer.status_code) == (f"{site.url}{path}?page=1", site.get(path).status_code)


def test_users_text_stays_text(fleet, page):
    run_id = f"a/../b?c#d%20 {MARKUP}"
    steps = simple("echo", MARKUP, **{MARKUP: MARKUP}), fan_out("boom", failFast=False)
    orchestrator.register(
        workflow(*steps, name=MARKUP, description=MARKUP, inputTemplate={MARKUP: f"</textarea>{MARKUP}"})
    )
    fleet.finish(fleet.start(MARKUP, {"items": [{"message": MARKUP}] * 25}, task_id=run_id))

    def assert_text(*selectors):
        for selector in selectors:
            expect(page.locator(selector).first).to_contain_text(MARKUP)
        expect(page.locator("main script, main img")).to_have_count(0)

    page.visit("/workflows")
    page.get_by_role("link", name=MARKUP).click()
    assert_text("h1", "#description", "#inputs", ".box")
    assert json.loads(page.get_by_label("Input").input_value())[MARKUP] == f"</textarea>{MARKUP}"
    page.get_by_text("All runs").click()
    expect(page.get_by_label("Workflow")).to_have_value(MARKUP)
    assert_text("td .name", "td .code", "td.quiet")
    page.locator("td .code").click()
    assert_text("h1", ".trail", "#reason", ".step-name", ".failures", ".task-list .name")
    page.wait_for_load_state()
    page.locator(".line").first.click()
    assert shown(page, "output") == {MARKUP: MARKUP}
    assert_text("#drawer h2")
    page.keyboard.press("Escape")
    page.get_by_text("All branches").click()
    assert_text(".task-list .error")
    page.visit(f"/runs/{quote(MARKUP.replace(chr(39), ''), safe='')}")
    expect(page.locator("#refusal")).to_contain_text("<script>")
    assert_text()


def test_what_a_run_waits_for_stays_text(fleet, site):
    run = fleet.start(workflow(wait(MARKUP), name=MARKUP))
    text = until(lambda: "waiting for a signal" in (text := site.get(f"/runs/{run.id}").text) and text)
    orchestrator.cancel(run.id)
    assert "<img src=x" not in text


def test_a_long_run_opens_where_it_stopped(fleet, site):
    steps = [wait(f"s{n}", "0s") for n in range(205)]
    run_id = fleet.run(workflow(*steps, simple("boom")))["workflowId"]
    assert re.findall(r'data-step="(\w+)"', site.get(f"/runs/{run_id}").text)[4:] == ["s204", "boom"]
    assert re.findall(r'data-step="(\w+)"', site.get(f"/runs/{run_id}?page=1").text) == [f"s{n}" for n in range(100)]


def test_a_large_value_is_cut_on_the_page_and_whole_in_its_download(fleet, site):
    given = {"text": "x" * 1_000_000, "rows": list(range(100_000))}
    run_id = fleet.run(workflow(simple("echo", all="${workflow.input}")), given)["workflowId"]
    pages = [site.get(f"/runs/{run_id}{below}").text for below in ("", "/data", "/tasks/0%230")]
    assert max(map(len, pages)) < 80_000
    assert "1.5 MB" in pages[0]
    assert "only the start is shown" in pages[2]
    assert site.get(f"/runs/{run_id}/data?download=input").json() == given
    assert site.get(f"/runs/{run_id}/tasks/0%230?download=output").json() == {"all": given}


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/runs/nowhere", 404, "there is no run"),
        ("/runs/{}/tasks/0%2399", 404, "has no task"),
        ("/runs/{}/tasks/0.7.1%230", 404, "has no task"),
        ("/runs/{}/tasks/0", 404, "has no task"),
        ("/runs/{}/forks/0.9", 404, "has no fork"),
        ("/runs/{}/data?download=secrets", 404, "only input and output"),
        ("/runs/{}?page=0", 400, "a number from 1 up"),
        ("/runs?since=lunch", 400, "should be a time"),
        ("/workflows/nowhere", 404, "no workflow named"),
        ("/runs?status=done", 400, "is not a status"),
    ],
)
def test_a_wrong_url_gets_its_cause(fleet, site, path, status, message):
    answer = site.get(path.format(fleet.run(workflow(simple("echo")))["workflowId"]))
    assert answer.status_code == status
    assert message in answer.text
