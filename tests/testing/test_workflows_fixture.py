"""The `workflows` fixture, used as a team would."""

import time

import pytest
from celery import shared_task

from tests.support.conductor import defined, fan_out, fork, latest, simple, statuses, task, wait, workflow


@shared_task(name="real.double")
def double(n):
    return n * 2


@shared_task(name="real.charge", autoretry_for=(ConnectionError,), max_retries=2, default_retry_delay=3600)
def real_charge():
    raise AssertionError("a stand-in should have taken its place")


def test_a_stand_in_gives_its_outcomes_in_turn_and_back_off_is_skipped(workflows):
    charge = workflows.task("charge", RuntimeError("busy"), RuntimeError("busy"), {"paid": True})
    record = workflows.run(workflow(defined(simple("charge", amount=5), retryCount=2, retryDelaySeconds=3600)))
    assert (record["status"], record["output"], charge.calls) == ("COMPLETED", {"paid": True}, [{"amount": 5}] * 3)
    assert record["endTime"] - record["startTime"] >= 2 * 3600 * 1000


def test_a_function_gets_only_the_arguments_that_it_takes(workflows):
    workflows.task("square", lambda input: input**2)
    record = workflows.run(workflow(fan_out("square", [2, 3])))
    assert record["output"] == {"_square_0": {"result": 4}, "_square_1": {"result": 9}}


def test_a_task_with_no_stand_in_really_runs(workflows):
    assert workflows.run(workflow(simple("real.double", "d", n=4)))["output"] == {"result": 8}


def test_a_stand_in_keeps_the_real_tasks_retry_settings(workflows):
    charge = workflows.task("real.charge", ConnectionError)
    assert workflows.run(workflow(simple("real.charge", "pay")))["status"] == "FAILED"
    assert len(charge.calls) == 3


def test_an_http_stand_in_answers_in_turn_and_records_its_calls(workflows):
    rates = workflows.http("GET https://bank.example/rates/*", (503, "later"), ConnectionError(), {"eur": 1.1})
    call = defined(task("HTTP", "rate", {"uri": "https://bank.example/rates/usd?day=1"}), retryCount=2)
    assert workflows.run(workflow(call))["output"]["response"]["body"] == {"eur": 1.1}
    assert [request.url for request in rates.calls] == ["https://bank.example/rates/usd?day=1"] * 3


def test_a_request_with_no_stand_in_fails_the_test_even_if_it_is_optional(workflows):
    with pytest.raises(AssertionError, match=r"GET https://bank\.example/pay"):
        workflows.run(workflow(task("HTTP", "pay", {"uri": "https://bank.example/pay"}, optional=True)))


def test_waits_keep_their_order(workflows):
    record = workflows.run(workflow(fork(wait("week", "7d"), wait("day", "1d"), compete=True)))
    assert statuses(record) | {"week": "CANCELED", "day": "COMPLETED"} == statuses(record)


def test_the_clock_stands_still_while_a_task_runs(workflows):
    workflows.task("slow", lambda: time.sleep(0.05))
    definition = workflow(simple("slow"), timeoutSeconds=600, timeoutPolicy="TIME_OUT_WF")
    assert workflows.run(definition)["status"] == "COMPLETED"


def test_a_stuck_run_says_what_it_awaits_and_a_signal_frees_it(workflows):
    with pytest.raises(AssertionError, match="waiting for a signal to 'approval'"):
        workflows.run(workflow(wait("approval")))
    assert workflows.run(workflow(wait("approval")), signals={"approval": {"by": "ops"}})["output"] == {"by": "ops"}


def test_a_failed_run_can_be_retried(workflows):
    workflows.task("charge", RuntimeError("declined"), {"paid": True})
    failed = workflows.run(workflow(simple("charge")))
    assert latest(workflows.retry(failed))["charge"]["outputData"] == {"paid": True}


@pytest.mark.parametrize("wrong", ["real.duoble", "twice", "double"])
def test_a_stand_in_under_a_wrong_name_fails_the_test(workflows, wrong):
    workflows.task(wrong, 0)
    with pytest.raises(AssertionError, match=r"the real 'real\.double' ran"):
        workflows.run(workflow(simple("real.double", "twice", n=1)))


def test_a_stand_in_keeps_the_real_tasks_signature(workflows):
    workflows.task("real.double", 0)
    assert "does not fit" in workflows.run(workflow(simple("real.double", "twice", m=1)))["reasonForIncompletion"]


def test_a_deadline_passes_at_once_while_a_stand_in_hangs(workflows):
    workflows.task("fraud", workflows.HANG)
    record = workflows.run(workflow(simple("fraud"), timeoutSeconds=3600, timeoutPolicy="TIME_OUT_WF"))
    assert (record["status"], statuses(record)) == ("TIMED_OUT", {"fraud": "CANCELED"})


def test_bytes_are_answered_as_they_are(workflows):
    workflows.http("*", (200, "Zoë".encode("latin-1"), {"content-type": "text/plain; charset=latin-1"}))
    record = workflows.run(workflow(task("HTTP", "get", {"uri": "http://127.0.0.1/"})))
    assert record["output"]["response"]["body"] == "Zoë"


@pytest.mark.parametrize("timeouts", [({"timeoutSeconds": 5}, 0), ({}, 5)])
def test_a_retry_gives_up_a_call_that_hangs(workflows, timeouts):
    charge = workflows.task("charge", workflows.HANG, workflows.HANG, {"paid": True})
    limit = {"timeoutSeconds": timeouts[1], "timeoutPolicy": "TIME_OUT_WF"}
    record = workflows.run(workflow(defined(simple("charge"), **timeouts[0]), **limit))
    assert workflows.retry(record)["status"] == "TIMED_OUT"
    assert (workflows.retry(record)["output"], len(charge.calls)) == ({"paid": True}, 3)
