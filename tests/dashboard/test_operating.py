"""What an operator does to a run from its pages."""

import csv

import pytest
import requests
from playwright.sync_api import expect

import orchestrator
from orchestrator.engine.client import polling, updates
from orchestrator.record import StepStatus, TaskQueue
from tests.support.browser import line, press
from tests.support.conductor import fan_out, fork, latest, simple, sub, wait, work, workflow
from tests.support.waiting import until


def test_a_run_is_paused_resumed_and_deleted(fleet, page):
    run = fleet.start(workflow(work("first", hold="paused"), work("second"), name="pausable"))
    fleet.await_starts("first")
    page.visit(f"/runs/{run.id}")
    press(page, "Pause run")
    expect(page.locator("#status")).to_have_text("paused")
    fleet.release("paused")
    expect(page.locator("#waiting")).to_contain_text("held until the run is resumed")
    page.visit("/runs?status=paused&workflow=pausable")
    page.get_by_role("link", name="pausable").click()
    assert fleet.starts() == {"first": 1}

    press(page, "Resume run")
    expect(page.locator("#status")).to_have_text("completed")
    press(page, "Delete run")
    expect(page.locator("h1")).to_have_text("Runs")
    assert "Erase this run" in page.questions[0]
    with pytest.raises(orchestrator.NotFound):
        fleet.record(run)


def test_a_waiting_step_is_completed_from_its_form_which_survives_the_pages_updates(fleet, page):
    run = fleet.start(workflow(sub("call", workflow(wait("approval"), name="child")), name="parent"))
    page.visit(f"/runs/{run.id}")
    page.locator("#waiting").get_by_role("link", name="child.approval").click()
    page.get_by_label("Complete it now").fill('{"by": ada}')
    page.get_by_role("button", name="Complete step").click()
    expect(page.locator("#drawer output")).to_contain_text("the output: line 1")
    page.get_by_label("Complete it now").fill('{"by": "ada"}')
    expect(page.locator("#drawer dl")).not_to_have_text(page.locator("#drawer dl").text_content())
    press(page, "Complete step")
    assert latest(fleet.finish(run))["call"]["outputData"]["by"] == "ada"


def test_a_batch_is_repaired_in_one_retry_from_its_failures_which_can_be_downloaded(fleet, site, page):
    items = [{"key": f"ORD-{n}", "fail": {10: 9, 20: 9, 30: 9, 35: 1}.get(n, 0)} for n in range(40)]
    run_id = fleet.run(workflow(fan_out("work", failFast=False), name="repaired"), {"items": items})["workflowId"]
    page.visit(f"/runs/{run_id}")
    expect(page.locator("#progress dd")).to_have_text("36 of 40 done, 4 failed")
    with page.expect_navigation():
        page.get_by_role("link", name="Failures").click()
    with page.expect_download() as download:
        page.get_by_text("Download all as CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert [row["error"] for row in rows] == [f"RuntimeError: ORD-{n} declined" for n in (10, 20, 30, 35)]

    skipped, settled, corrected, _ = page.locator(".failure").all()
    skipped.get_by_label("In the retry").select_option("skipped")
    settled.get_by_label("In the retry").select_option("settled")
    corrected.get_by_label("In the retry").select_option("corrected")
    box = corrected.get_by_role("textbox")
    box.fill(box.input_value().replace('"fail": 9', '"fail": 0'))
    page.get_by_role("button", name="Retry run").click()
    expect(page.locator("output")).to_contain_text("it is empty")
    settled.get_by_role("textbox").fill('{"by": "hand"}')
    press(page, "Retry run")
    expect(page.locator("#status")).to_have_text("completed")
    assert fleet.record(run_id)["output"]["_work_20"] == {"by": "hand"}
    assert [key for key, calls in sorted(fleet.starts().items()) if calls > 1] == ["ORD-30", "ORD-35"]

    page.locator(".failures a").click()
    expect(line(page, "_work_10").locator(".outcome")).to_have_text("skipped")
    expect(line(page, "_work_20")).to_contain_text("settled")
    expect(line(page, "_work_30")).to_contain_text("corrected")
    assert 'orchestrator_runs_total{status="FAILED",workflow="repaired"} 1.0' in site.get("/metrics").text


def test_a_failed_step_of_a_child_run_shows_its_traceback_and_is_skipped_from_its_details(fleet, page):
    definition = workflow(sub("call", workflow(simple("boom"), name="child")), work("after"), name="parent")
    record = fleet.finish(fleet.start(definition, task_id="Zoë's 注文"))  # the form's fields are named after it
    page.visit(f"/runs/{latest(record)['call']['subWorkflowId']}")
    line(page, "boom").click()
    expect(page.locator("#traceback")).to_contain_text("raise RuntimeError(message)")
    page.get_by_label("In the retry").select_option("skipped")
    press(page, "Retry run")
    expect(page.locator("h1")).to_have_text("parent completed")


def test_a_polled_step_shows_its_poller_and_its_log_as_text(fleet, site):
    engine, queue = fleet.app.orchestrator, TaskQueue("for_a_poller")
    assert not polling.poll(engine, queue, "", 1).tasks
    run = fleet.start(workflow(simple(queue.task)))
    (task,) = until(lambda: polling.poll(engine, queue, "<b>java</b>", 1).tasks)
    updates.add_log(engine, task.step.task_id, "<i>taped</i>")
    assert "running on &lt;b&gt;java&lt;/b&gt;" in site.get(f"/runs/{run.id}").text
    updates.update(engine, task.step.task_id, updates.Update(StepStatus.COMPLETED, {}))
    shown = site.get(f"/runs/{run.id}/tasks/0%230").text
    assert "<dt>Poller</dt><dd>&lt;b&gt;java&lt;/b&gt;</dd>" in shown and "&lt;i&gt;taped&lt;/i&gt;" in shown


def test_failures_are_paged_and_an_input_that_is_shown_cut_cannot_be_corrected(fleet, site):
    items = [{"message": "x" * (30_000 if n == 50 else 1)} for n in range(51)]
    run_id = fleet.run(workflow(fan_out("boom", failFast=False)), {"items": items})["workflowId"]
    pages = [site.get(f"/runs/{run_id}/failures?page={n}").text for n in (1, 2)]
    assert [(page.count("Skip it"), page.count("Correct its input")) for page in pages] == [(50, 50), (1, 0)]


def test_a_download_that_cannot_be_finished_does_not_pass_for_whole(fleet, site):
    run_id = fleet.run(workflow(fan_out("boom", failFast=False)), {"items": [{}] * 1010})["workflowId"]
    assert len(site.get(f"/runs/{run_id}/failures.csv").text.splitlines()) == 1011
    fleet.client.hset(f"orchestrator:run:{run_id}", "c:0.1.1009", "damaged")
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        site.get(f"/runs/{run_id}/failures.csv")
    orchestrator.delete(run_id)


def test_flowers_rows_lead_to_their_runs_and_its_terminate_cancels_one(fleet, site, page, open_tab):
    site.await_events()
    run = fleet.start(workflow(fork(work("held", hold="terminated")), name="linked"), task_id="linked run")
    [row] = until(lambda: site.tasks("name:linked.held state:STARTED"))
    page.visit("/tasks?name=linked.held")
    page.get_by_role("link", name="Open run").click()
    expect(page.locator("h1")).to_have_text("linked running")

    page.visit(f"/task/{row['uuid']}")
    page.get_by_role("button", name="Terminate").click()
    assert fleet.finish(run)["status"] == "TERMINATED"
    fleet.release("terminated")
    page = open_tab(site.url)  # since Flower reloads the first some seconds after that button
    page.visit(f"/task/{run.id}")
    page.get_by_role("link", name="Open run").click()
    expect(page.locator("h1")).to_have_text("linked terminated")
