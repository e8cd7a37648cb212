"""A run is one trace, in OpenTelemetry and in Sentry. The libraries patch Celery, so only workers import them."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest
from celery import chord, signature

import orchestrator
from orchestrator.canvas import undoable
from orchestrator.engine.client import resets
from tests.conftest import WORKER_ENV
from tests.engine.recovery.messages import drop
from tests.support.conductor import defined, fan_out, fork, simple, sub, task, wait, work, workflow
from tests.support.waiting import until

SECRET = WORKER_ENV["CONDUCTOR_SECRET_API_KEY"]
SECRET_REFERENCE = "${workflow.secrets.API_KEY}"
CARD = "card-marker"
# Each library alone, and then both at once, since they share headers.
SETUPS = {"otel": ("otel", "prefork"), "sentry": ("sentry", "threads"), "both": ("otel,sentry", "prefork")}


def reading(fleets, library, setup=None):
    fleet = fleets(*SETUPS[setup or library])
    fleet.library = library
    return fleet


@pytest.fixture(params=["otel", "sentry"])
def fleet(fleets, request):
    return reading(fleets, request.param)


@pytest.fixture(params=["otel", "sentry"])
def fleet_with_both(fleets, request):
    return reading(fleets, request.param, "both")


@pytest.fixture
def sentry(fleets):
    return reading(fleets, "sentry")


def call(name, *args, **kwargs):
    return signature(name, args, kwargs)


def test_a_run_stays_under_its_callers_span_through_waits_and_retries(fleet):
    definition = workflow(
        work("first"),
        wait("timer", "1 s"),
        wait("approval"),
        defined(work("flaky", fail=1), retryCount=1),
        simple("ask_again", key="ask_again"),
        defined(work("repaired", fail=1)),
        name="order",
    )
    [run] = fleet.start_traced(definition, within="checkout")
    fleet.await_status(run, "approval", "IN_PROGRESS")
    orchestrator.signal(run.id, "approval", {})
    assert fleet.finish(run)["status"] == "FAILED"
    orchestrator.retry(run.id)
    trace = fleet.trace(run, "first", "flaky!", "flaky", "ask_again!", "ask_again", "repaired!", "repaired")
    assert (trace.roots, trace.step("first").name) == (["checkout"], "order.first")
    attempts = {one.attributes["workflow.attempt"]: one for one in trace.steps if one.name == "order.flaky"}
    assert [attempts[number].attributes.get("error.type") for number in (1, 2)] == ["RuntimeError", None]


def test_runs_that_share_workers_each_get_a_trace_though_their_caller_has_none(fleet):
    definition = workflow(
        fork([work("a"), work("b")], sub("child", workflow(work("inner"), name="part"))),
        fan_out("echo", [{}] * 120),
        simple("echo", "last"),
    )
    runs = [fleet.start(definition), fleet.start(definition, countdown=0.01), *fleet.start_traced(*[definition] * 2)]
    for run in runs:
        trace = fleet.trace(run, "a", "b", "inner", "last", *(f"_echo_{index}" for index in range(120)))
        inner = trace.step("inner")
        child = next(one for one in fleet.record(run)["tasks"] if one["referenceTaskName"] == "child")
        assert (inner.name, inner.attributes["workflow.child_run_id"]) == ("part.inner", child["subWorkflowId"])
        assert trace.step("_echo_7").name == "test.echo"


def test_a_start_that_is_sent_by_name_is_one_trace(fleet):
    sent = fleet.app.send_task("orchestrator.start_workflow", (workflow(work("a"), work("b"), name="nightly"),))
    run = fleet.app.tasks["orchestrator.start_workflow"].AsyncResult(sent.id)
    fleet.await_starts("b")
    assert fleet.trace(run, "a", "b").roots == ["nightly"]


def test_a_restart_stays_in_the_trace_that_a_worker_gave_its_run(fleet):
    fleet.finish(run := fleet.start(workflow(work("a"), work("b"))))
    resets.restart(fleet.app.orchestrator, run.id)
    fleet.trace(run, "a", "b", "a", "b")


def test_steps_that_are_not_tasks_have_spans_without_their_values(fleet, web):
    web.routes[f"/status/500/{CARD}"] = lambda request: (500, {"card": CARD})
    definition = workflow(
        task("HTTP", "fetch", {"uri": f"{web.url}/{CARD}/{SECRET_REFERENCE}"}),
        task("INLINE", "script", {"expression": "$.card", "card": CARD}),
        task("JSON_JQ_TRANSFORM", "jq", {"queryExpression": ".card", "card": CARD}),
        defined(task("HTTP", "refused", {"uri": f"{web.url}/status/500/{CARD}"})),
    )
    trace = fleet.trace(run := fleet.start(definition), "fetch", "script", "jq", "refused!")
    assert trace.step("refused").attributes["error.type"] == "http"
    assert not [span.name for span in trace.spans if CARD in span.whole or SECRET in span.whole]
    if fleet.library == "sentry":
        [bad_end] = fleet.events(run, 1)
        assert CARD not in json.dumps(bad_end), bad_end["logentry"]


def test_a_trace_holds_through_a_pause_and_a_corrected_input(fleet):
    run = fleet.start(workflow(work("a", hold="go"), defined(work("b", fail=9))))
    fleet.await_starts("a")
    orchestrator.pause(run.id)
    fleet.release("go")
    fleet.await_status(run, "a", "COMPLETED")
    orchestrator.resume(run.id)
    fleet.finish(run)
    orchestrator.retry(run.id, inputs={"b": {"key": "b"}})
    fleet.trace(run, "a", "b!", "b")


def test_an_http_step_passes_sentrys_trace_on(sentry, web):
    trace = sentry.trace(sentry.start(workflow(task("HTTP", "fetch", {"uri": web.url}))), "fetch")
    assert web.requests[0]["headers"]["sentry-trace"] == f"{trace.step('fetch').trace}-{trace.step('fetch').id}"


def test_what_a_task_does_and_sends_is_under_its_step(fleet):
    run = fleet.start(workflow(simple("busy")))

    def names():
        trace = fleet.trace(run, "busy")
        return {
            span.name for span in trace.under(trace.step("busy")) if span.attributes.get("sentry.op") != "queue.publish"
        }

    until(lambda: names() >= {"own work", "run/echo" if fleet.library == "otel" else "echo"})


def test_a_steps_span_has_the_attributes_of_the_celery_instrumentation(fleets):
    fleet = reading(fleets, "otel")
    trace = fleet.trace(fleet.start(workflow(work("a"))), "a")
    assert trace.step("a").attributes["celery.task_name"] == "work" and len(trace.spans) == 2


def test_a_canvas_is_one_trace_with_its_replacement_errback_and_undo(fleet):
    canvas = (
        chord([call("same"), call("same")], call("split"))
        | undoable(call("work", "charge").set(immutable=True), call("count", []).set(immutable=True))
        | call("boom").set(immutable=True).on_error(call("echo").set(immutable=True))
    )
    run = fleet.app.tasks["orchestrator.start_workflow"].delay(canvas)
    done = [one for one in fleet.finish(run)["tasks"] if one.get("workerId")]
    assert {one["taskDefName"] for one in done} == {"same", "split", "work", "boom", "echo", "count"}
    fleet.trace(run, *(one["referenceTaskName"] + "!" * (one["taskDefName"] == "boom") for one in done))


def test_a_step_that_outlasts_its_timeout_is_an_error(fleet):
    slow = defined(work("slow", hold="go"), timeoutSeconds=1, timeoutPolicy="TIME_OUT_WF")
    run = fleet.start(workflow(slow))
    assert fleet.finish(run)["status"] == "TIMED_OUT"
    fleet.release("go")
    assert fleet.trace(run, "slow!").step("slow").attributes["error.type"] == "timeout"


def test_an_unsampled_run_has_no_spans(fleet):
    before = {span.id for span in fleet.spans()}
    definition = workflow(fork(work("a"), simple("busy")), defined(work("b", fail=1), retryCount=1), name="dropped")
    [run] = fleet.start_traced(definition, within="dropped", is_sampled=False)
    assert fleet.finish(run)["status"] == "COMPLETED"
    fleet.trace(fleet.start(workflow(work("later"))), "later")
    assert not [span.name for span in fleet.spans() if span.id not in before and re.match("dropped|own", span.name)]


def test_a_refused_start_leaves_no_span_open_for_the_next(fleet):
    taken = fleet.start(workflow(work("a")))
    refused = {"args": [workflow(work("b"), name="other")], "task_id": taken.id}
    first, second = fleet.start_traced(refused, workflow(work("c")), workflow(work("d")))
    fleet.trace(taken, "a"), fleet.trace(first, "c"), fleet.trace(second, "d")


def test_no_secret_reaches_a_span_or_an_event(fleet):
    run = fleet.start(workflow(defined(simple("decline", card=CARD, key=SECRET_REFERENCE))))
    exported = "".join(span.whole for span in fleet.trace(run, "decline!").spans)
    if fleet.library == "sentry":
        exported += json.dumps(fleet.events(run, 3))  # the task's message, its exception and the run's end
    assert "*** is over the limit" in exported and SECRET not in exported and CARD not in exported


def test_a_tasks_exception_is_reported_once_in_its_step(sentry):
    run = sentry.start(workflow(simple("ask_again", key="once"), defined(simple("decline", card=CARD))))
    step = sentry.trace(run, "ask_again!", "ask_again", "decline!").step("decline")
    event, bad_end = sentry.events(run, 2)
    assert "ended FAILED" in bad_end["logentry"]["formatted"] and CARD not in json.dumps(bad_end)
    assert (event["tags"]["workflow.step"], event["contexts"]["trace"]["trace_id"]) == ("decline", step.trace)
    # A task's own variables are for the team's settings to decide on.
    frame = event["exception"]["values"][0]["stacktrace"]["frames"][-1]
    assert frame.pop("vars")["reason"] == "'over the limit'" and CARD not in json.dumps(event)


def test_a_run_that_times_out_in_a_wait_is_one_event_in_its_trace(sentry):
    run = sentry.start(workflow(work("a"), defined(wait("never"), timeoutSeconds=1, timeoutPolicy="TIME_OUT_WF")))
    [event] = sentry.events(run, 1)
    assert "TIMED_OUT: never: timed out" in event["logentry"]["formatted"] and "test" in event["fingerprint"]
    assert event["contexts"]["trace"]["trace_id"] == sentry.trace(run, "a").step("a").trace


def test_an_exception_whose_stack_is_too_deep_to_keep_is_reported(sentry):
    [event, *_] = sentry.events(sentry.start(workflow(defined(simple("recurse")))), 1)
    assert event["exception"]["values"][0]["type"] == "RecursionError"


def test_steps_get_the_starts_headers_but_not_its_cron_check_in(fleet_with_both):
    given = {"tenant": "acme", "sentry-monitor-slug": "nightly"}
    [run] = fleet_with_both.start_traced({"args": [workflow(simple("headers"))], "headers": given}, within="beat")
    assert fleet_with_both.trace(run, "headers").roots == ["beat"]
    assert run.get(timeout=30).keys() == {"tenant", "traceparent", "sentry-trace", "baggage"}


def test_a_trace_outlives_a_killed_process_and_a_lost_message(fleets):
    fleet = reading(fleets, "otel", "both")
    run = fleet.start(workflow(work("killed", hold="kill"), fan_out("work", [{"key": "x", "hold": "go"}] * 20)))
    fleet.await_starts("killed")
    until(lambda: run.id in json.dumps(fleet.exported("sentry")))  # or the root would die in the process's buffer
    os.kill(fleet.calls()[0]["pid"], signal.SIGKILL)
    until(lambda: fleet.starts()["killed"] == 2)
    fleet.release("kill")
    fleet.await_starts("x")
    until(lambda: drop(fleet, "orchestrator.step"))
    fleet.release("go")
    for fleet.library in ("otel", "sentry"):
        fleet.trace(run, "killed", *(f"_work_{index}" for index in range(20)))


@pytest.mark.parametrize(("library", "setup"), [("otel", "otel"), ("sentry", "sentry"), ("otel", "both")])
def test_the_engines_messages_have_no_spans(fleets, library, setup):
    fleet = reading(fleets, library, setup)
    run = fleet.start(workflow(fork(work("a"), [work("b"), work("c")]), defined(work("d", fail=1), retryCount=1)))
    fleet.app.send_task("orchestrator.probe", ('{"queue":"celery"}', 0))
    fleet.trace(run, "a", "b", "c", "d!", "d")
    engines = re.compile(r"orchestrator\.(step|join|probe)|run/orchestrator")
    assert not [span.name for span in fleet.spans() if engines.search(span.name)]


def test_neither_library_is_imported_unless_the_team_does():
    program = "import sys, orchestrator.ready as r; r.ready_app().tasks; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "orchestrator.engine.execution.tracing" in imported and not re.search(
        r"opentelemetry\.instrumentation|sentry", imported
    )
