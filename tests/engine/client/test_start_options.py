"""Each option of `apply_async` works, or is refused by name."""

import inspect
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest
from celery import Celery, group, signals

import orchestrator
from orchestrator import Refused
from orchestrator.engine.client import start_options
from tests.support.conductor import fan_out, fork, simple, sub, task, wait, work, workflow
from tests.support.waiting import until

START = "orchestrator.start_workflow"
EVERYWHERE = workflow(
    simple("request_of", "first"),
    wait("pause", "0s"),
    fork([simple("request_of", "a"), simple("request_of", "b")], simple("request_of", "c")),
    simple("request_of", "joined"),
    fan_out("request_of", [{}] * 120),
)


def requests(record):
    return [one["outputData"] for one in record["tasks"] if one["taskType"] == "request_of"]


def test_headers_stamps_and_priority_reach_every_step(fleet):
    start = fleet.app.tasks[START].si(EVERYWHERE).set(headers={"tenant": "acme"}, priority=3)
    start.stamp(batch="b-1")
    wanted = {
        "headers": {"tenant": "acme"},
        "tenant": "acme",
        "priority": 3,
        "stamps": {"batch": "b-1"},
        "is_eager": False,
    }
    assert requests(fleet.finish(start.delay())) == [wanted] * 125


def test_they_reach_child_runs_started_runs_and_retries(fleet):
    looks = workflow(simple("request_of"), name="looks")
    orchestrator.register(looks)
    starts = task("START_WORKFLOW", "starts", {"startWorkflow": {"name": "looks"}})
    outputs = {"child": "${child.output}", "started": "${starts.output.workflowId}", "last": "${last.output}"}
    steps = sub("child", looks), starts, work("a", fail=1), simple("request_of", "last")
    run = fleet.start(workflow(*steps, outputParameters=outputs), headers={"tenant": "acme"}, priority=3)
    fleet.finish(run)
    output = orchestrator.retry(run.id).get(timeout=30)
    started = orchestrator.start_workflow.AsyncResult(output["started"]).get(timeout=30)
    assert [(one["tenant"], one["priority"]) for one in (output["child"], started, output["last"])] == [("acme", 3)] * 3


@pytest.mark.parametrize("countdown", [None, 0.1])
def test_a_header_that_a_signal_adds_reaches_its_own_run_alone(fleet, countdown):
    def add_tenant(headers, **_):
        headers["tenant"] = "acme"

    signals.before_task_publish.connect(add_tenant)
    try:
        run = fleet.start(workflow(simple("request_of")), countdown=countdown)
    finally:
        signals.before_task_publish.disconnect(add_tenant)
    assert run.get(timeout=30)["tenant"] == "acme"
    assert fleet.run(workflow(simple("request_of")))["output"]["headers"] == {}


def test_a_start_by_message_keeps_its_headers_and_priority(fleet):
    sent = fleet.app.send_task(START, (EVERYWHERE,), headers={"tenant": "acme"}, priority=3)
    record = fleet.finish(orchestrator.start_workflow.AsyncResult(sent.id))
    assert {(one["tenant"], one["priority"]) for one in requests(record)} == {("acme", 3)}


def test_priority_decides_which_run_goes_first_at_every_step(bare_fleet):
    fleet = bare_fleet
    runs = [fleet.start(workflow(work(f"{key}1"), work(f"{key}2")), priority=n) for key, n in [("low", 9), ("high", 0)]]
    fleet.start_worker("solo", 1)
    assert [fleet.finish(run)["status"] for run in runs] == ["COMPLETED"] * 2
    assert fleet.calls()[0]["key"] == "high1" and fleet.calls()[-1]["key"] == "low2"


@pytest.mark.parametrize(
    "options",
    [
        {"expires": -1},
        {"expires": datetime(2020, 1, 1)},
        {"expires": "2020-01-01T00:00:00Z"},
        {"countdown": 60, "expires": 0.1},
    ],
)
def test_a_start_that_has_expired_runs_nothing(fleet, options):
    record = fleet.finish(fleet.start(workflow(work("a")), **options))
    assert (record["status"], "expired" in record["reasonForIncompletion"], fleet.starts()) == ("TERMINATED", True, {})
    assert orchestrator.retry(record["workflowId"]).get(timeout=30) == {"key": "a"}


def test_a_run_that_has_begun_does_not_expire(fleet):
    assert fleet.start(workflow(work("a", seconds=4.2), work("b")), expires=4).get(timeout=30) == {"key": "b"}


def test_an_expired_start_by_message_tells_its_caller(fleet):
    sent = fleet.app.send_task(START, (workflow(work("a")),), expires=-1)
    until(lambda: sent.state == "REVOKED")
    assert not fleet.starts()


def test_eta_may_be_text_or_far_away(fleet):
    soon = datetime.now(UTC) + timedelta(seconds=0.5)
    record = fleet.finish(fleet.start(workflow(work("a")), eta=soon.isoformat()))
    assert record["tasks"][0]["startTime"] >= soon.timestamp() * 1000 - 10
    far = fleet.start(workflow(work("b")), eta=datetime(9999, 12, 31, tzinfo=UTC))
    assert orchestrator.list_runs(limit=1)[0]["workflowId"] == far.id
    assert orchestrator.cancel(far.id)


@pytest.mark.parametrize(
    "options",
    [
        *({name: 5} for name in ("time_limit", "soft_time_limit", "retries", "link", "link_error", "chain", "chord")),
        *(
            {name: "x"}
            for name in ("router", "route_name", "result_cls", "correlation_id", "countdwon", "eta", "expires")
        ),
        *({name: 1.5} for name in ("priority", "headers", "queue", "stamped_headers")),
        *({name: 5} for name in ("queue", "exchange", "routing_key")),
        {"countdown": float("nan")},
    ],
    ids=str,
)
def test_what_cannot_work_is_refused_by_name(fleet, options):
    with pytest.raises(Refused, match=next(iter(options))):
        fleet.start(workflow(work("a")), task_id="refused", **options)
    with pytest.raises(orchestrator.NotFound):
        orchestrator.get_run("refused")


def test_a_start_by_message_refuses_a_link_too(fleet):
    sent = fleet.app.send_task(START, (workflow(work("a")),), link=fleet.app.signature("echo"))
    with pytest.raises(Refused, match="'link'"):
        sent.get(timeout=30)


def test_options_of_the_first_message_work(fleet):
    options = {"shadow": "nightly", "compression": "gzip", "serializer": "json", "retry": False, "ignore_result": True}
    with fleet.app.connection_for_write() as connection:
        assert fleet.start(workflow(work("a")), connection=connection, **options).get(timeout=30) == {"key": "a"}
    both = group(fleet.app.tasks[START].si(workflow(work(key))) for key in "bc")
    assert both.delay().get(timeout=30) == [{"key": "b"}, {"key": "c"}]


def test_every_option_that_celery_has_is_accounted_for():
    app = Celery(set_as_current=False)
    senders = (app.send_task, app.amqp.send_task_message, app.amqp.as_task_v2)
    named = {name for sender in senders for name in inspect.signature(sender).parameters}
    not_options = {"name", "args", "kwargs", "task_id", "options", "message", "event_dispatcher", "now", "timezone"}
    not_options |= {"callbacks", "errbacks", "create_sent_event"}
    known = {*start_options._OF_THE_RUN, *start_options._OF_THE_MESSAGE, *start_options._REFUSED}
    assert named - not_options - known == set()


def test_an_id_that_is_a_number_or_a_uuid_is_its_text(fleet):
    run = fleet.app.tasks[START].apply_async((workflow(work("a")),), {"correlation_id": 12345}, task_id=UUID(int=1))
    assert (fleet.finish(run)["correlationId"], run.id, fleet.starts()) == ("12345", str(UUID(int=1)), {"a": 1})


def test_the_same_id_with_another_version_or_definition_is_a_conflict(fleet):
    def start(workflow, **keywords):
        return fleet.app.tasks[START].apply_async((workflow,), keywords, task_id="versioned").get(timeout=30)

    first, second = (workflow(work(f"v{number}"), name="versioned", version=number) for number in (1, 2))
    orchestrator.register(first)
    start("versioned")
    orchestrator.register(second)
    assert start("versioned") == start("versioned", version=1) == start(first) == {"key": "v1"}
    for conflict in (
        lambda: start("versioned", version=2),
        lambda: start(second),
        lambda: start(second | {"version": 1}),
    ):
        with pytest.raises(Refused, match="exists already"):
            conflict()
    assert fleet.starts() == {"v1": 1}
