"""Features that meet each other: retries with joins, secrets with tasks, signals with loops."""

from decimal import Decimal

import pytest
from celery import shared_task

import orchestrator
from tests.support.conductor import fan_out, fork, loop, simple, task, wait, workflow
from tests.support.waiting import until

STOP = task("TERMINATE", "stop", {"terminationStatus": "COMPLETED", "workflowOutput": "${workflow.input}"})
SECRET = "${workflow.secrets.KEY}"


def test_a_run_that_ends_as_soon_as_it_is_retried_keeps_its_output(workflows):
    definition = workflow(task("WAIT", "hold", {"duration": "${workflow.input.time}"}), outputParameters={"kept": 1})
    failed = workflows.run(definition, {"time": "soon"})
    assert failed["output"] == workflows.retry(failed)["output"] == {"kept": 1}


def test_a_retried_join_is_still_released_by_the_tasks_that_it_names(workflows):
    workflows.task("pay", ValueError("declined"), {"paid": True})
    failed = workflows.run(workflow(fork(simple("pay"), wait("hold"), join_on=["pay"]), STOP))
    assert (failed["status"], workflows.retry(failed)["status"]) == ("FAILED", "COMPLETED")


def test_a_retried_join_waits_for_a_permissive_task_to_run_again(workflows):
    workflows.task("pay", ValueError("declined"), {"paid": True})
    branch = [simple("pay") | {"permissive": True}, wait("hold", "1h")]
    failed = workflows.run(workflow(fork(branch, join_on=["pay"])))
    assert (failed["status"], workflows.retry(failed)["output"]) == ("FAILED", {"pay": {"paid": True}})


def test_an_outer_join_does_not_wait_for_what_an_inner_one_left_running(workflows):
    inner = fork(task("NOOP", "quick"), wait("hold"), ref="inner", join_on=["quick"])
    assert workflows.run(workflow(fork(inner), STOP))["status"] == "COMPLETED"


def test_terminate_in_a_branch_keeps_every_digit(workflows):
    given = {"amount": Decimal("1.234567890123456789012")}
    assert workflows.run(workflow(fork(STOP)), given)["output"] == given


def test_a_task_with_a_secret_cannot_change_the_definition_or_the_input(workflows, monkeypatch):
    monkeypatch.setenv("CONDUCTOR_SECRET_KEY", "sesame")
    workflows.task("move", lambda items, seen, key: seen.append(items.pop()) or {"seen": seen})
    step = simple("move", items="${workflow.input.items}", seen=[], key=SECRET)
    definition = workflow(step, outputParameters={"items": "${workflow.input.items}", "seen": "${move.output.seen}"})
    for name in ("ann", "bob"):
        assert workflows.run(definition, {"items": [name]})["output"] == {"items": [name], "seen": [name]}


@shared_task(name="turn-page", bind=True)
def turn_page(self, key, page=1):
    if page == 1:
        raise self.retry(kwargs={"key": key, "page": 2})
    return {"opens": key == "sesame", "page": page}


def test_a_retry_with_new_arguments_keeps_its_secret(workflows, monkeypatch):
    monkeypatch.setenv("CONDUCTOR_SECRET_KEY", "sesame")
    assert workflows.run(workflow(simple("turn-page", key=SECRET)))["output"] == {"opens": True, "page": 2}


def test_a_secret_url_is_masked_in_a_reason(workflows, monkeypatch):
    monkeypatch.setenv("CONDUCTOR_SECRET_KEY", "https://hooks.test/sesame?wait=true")
    workflows.http("*", (500, "down"))
    record = workflows.run(workflow(task("HTTP", "notify", {"uri": SECRET})))
    assert "answered 500" in record["reasonForIncompletion"]
    assert "sesame" not in str(record)


def test_a_value_stays_a_value_in_the_url_of_a_forked_request(workflows):
    shop = workflows.http("*", {})
    workflows.run(workflow(fan_out("HTTP", [{"uri": "http://shop.test/?q=${workflow.input.q}"}])), {"q": "a&b=1"})
    assert [request.url for request in shop.calls] == ["http://shop.test/?q=a%26b%3D1"]


def test_a_generated_step_in_a_loop_takes_a_signal_by_its_recorded_name(fleet):
    run = fleet.start(workflow(loop("again", fan_out("WAIT", [{}]), loopCondition="false")))
    fleet.await_status(run, "_WAIT_0__1", "IN_PROGRESS")
    orchestrator.signal(run.id, "_WAIT_0__1", {"ok": True})
    assert run.get(timeout=20) == {"_WAIT_0__1": {"ok": True}}


def test_a_second_signal_does_not_replace_one_that_is_still_kept(fleet):
    run = fleet.start(workflow(wait("first"), wait("second")))
    orchestrator.signal(run.id, "second", {"n": 1})
    with pytest.raises(orchestrator.Refused, match="has not taken yet"):
        orchestrator.signal(run.id, "second", {"n": 2})
    orchestrator.signal(run.id, "first")
    assert run.get(timeout=20) == {"n": 1}


def test_a_wait_until_the_last_date_can_be_shown_and_signalled(fleet):
    run = fleet.start(workflow(task("WAIT", "hold", {"until": "9999-12-31"})))
    fleet.await_status(run, "hold", "IN_PROGRESS")
    until(lambda: "waiting until" in fleet.cli("show", run.id).stderr, what="the timer to be set")
    orchestrator.signal(run.id, "hold", {"ok": True})
    assert run.get(timeout=20) == {"ok": True}


def test_a_loop_reads_its_list_again_only_if_that_can_change(workflows):
    grow = task("SET_VARIABLE", "grow", {"list": ["a", "b", "c"]})
    for items, last in (("${workflow.variables.list}", "c"), ("${workflow.input.rows[*].id}", 2)):
        shown = {"last": "${each.output.loopItem}"}
        definition = workflow(loop("each", grow, items=items), variables={"list": ["a"]}, outputParameters=shown)
        assert workflows.run(definition, {"rows": [{"id": 1}, {"id": 2}]})["output"] == {"last": last}
