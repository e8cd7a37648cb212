"""The runs in a dump: how each gets to where it is stored, and how it must end.

Released dumps are tested against this table, so add runs to it and change none. A task with `hold="go"` is running
when its worker is killed.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import msgspec
import pytest
from celery import group, signature

import orchestrator
from orchestrator.canvas import undoable, wait_for, within
from tests.support import graphs, serverless, twinit
from tests.support.conductor import defined, fan_out, fork, loop, simple, sub, task, wait, work, workflow
from tests.support.waiting import until

DELAY_SECONDS = 15  # long enough to be stored under way, and over by the time that a test loads it
LARGE = "0123456789" * 150
REGISTERED = [
    workflow(simple("work", key="${workflow.input.key}", hold="${workflow.input.hold}"), name="stored_child"),
    workflow(work("child_flaky", fail=1), name="flaky_child"),
    workflow(work("refund"), name="refund"),
    {"name": "echo", "retryCount": 1},
]


@dataclass
class Run:
    definition: dict
    output: object
    calls: str  # the key of each call of `work` that ends, before the dump and after it
    before: list[Callable] = field(default_factory=list)  # each takes the fleet and the run's id
    after: list[Callable] = field(default_factory=list)
    options: dict = field(default_factory=dict)
    status: str = "COMPLETED"


def started(*keys):
    return lambda fleet, run: fleet.await_starts(*keys)


def reaches(ref, status="COMPLETED"):
    return lambda fleet, run: fleet.await_status(run, ref, status)


def ends(status):
    return lambda fleet, run: until(lambda: fleet.record(run)["status"] == status, what=f"{run} to be {status}")


def is_packed(fleet, run):
    until(lambda: fleet.client.hexists(f"orchestrator:run:{run}", "pack"), what=f"{run} to be packed")


def release(hold):
    return lambda fleet, run: fleet.release(hold)


def signal(step, output=None):
    return lambda fleet, run: orchestrator.signal(run, step, output)


def cancel(reason):
    return lambda fleet, run: orchestrator.cancel(run, reason)


def cancel_for_no_reason(fleet, run):
    with suppress(msgspec.ValidationError):  # which format 1's release raised once it had stored the null
        orchestrator.cancel(run, None)


def retry(fleet, run):
    orchestrator.retry(run)


def retry_and_hold(fleet, run):
    (fleet.folder / "released-once").unlink()
    orchestrator.retry(run)
    until(lambda: fleet.starts()["rerun"] == 2)


def retry_only_by_force(fleet, run):
    with pytest.raises(orchestrator.Refused, match="failure workflow"):
        orchestrator.retry(run)
    orchestrator.retry(run, force=True)


def held(key):
    return work(key, hold="go")


def call(key, **inputs):
    return signature("work", kwargs={"key": key, **inputs}, immutable=True)


def permissive(key, **inputs):
    return work(key, fail=1, **inputs) | {"permissive": True}


def outputs(keys):
    return {key: {"key": key} for key in keys.split()}


def in_each_dialect():
    """In each, one task has ended and another is running."""

    def steps(name):
        return {"key": f"{name}_first"}, {"key": f"{name}_held", "hold": "go"}

    def run(name, definition, first, output, after=()):
        before = [started(f"{name}_held"), reaches(first)]
        return name, Run(definition, output, f"{name}_first {name}_held", before, list(after))

    first, second = steps("conductor")
    branches = fork([simple("work", "first", **first), sub("call", "stored_child", **second)], wait("approval"))
    definition = workflow(loop("loop", branches, items=[1]), fan_out("echo", [1, 2]), name="stored")
    echoes = {"_echo_0": {"input": 1, "__index": 0}, "_echo_1": {"input": 2, "__index": 1}}
    yield run("conductor", definition, "first__1", echoes, [signal("approval")])
    first, second = (serverless.call("work", **step) for step in steps("serverless"))
    guarded = {"try": serverless.tasks(held=second), "catch": {}}
    definition = serverless.specification(both=serverless.fork(first=first, guarded=guarded))
    yield run("serverless", definition, "first", [{"key": "serverless_first"}, {"key": "serverless_held"}])
    first, second = (serverless.activity("work", step) for step in steps("zigflow"))
    definition = serverless.zigflow(first=first, both=serverless.fork(held=second))
    definition["document"]["metadata"] = {"activityOptions": {"startToCloseTimeout": {"days": 36500}}}
    yield run("zigflow", definition, "first", {"held": {"key": "zigflow_held"}})
    first, second = (twinit.script(step["key"], "work", **step) for step in steps("twinit"))
    definition = twinit.workflow(twinit.fork("both", [first], [second]), twinit.script("last", "echo", done=True))
    yield run("twinit", definition, "twinit_first", {"scriptOutput": {"done": True}})
    first, second = (graphs.node(step["key"], "work", "join", **step) for step in steps("parallelfork"))
    lanes = graphs.fork("fork", f"{first['node_id']} {second['node_id']}")
    definition = graphs.graph(lanes, first, second, graphs.join("join", "last"), graphs.echo("last", done=True))
    yield run("parallelfork", definition, "parallelfork_first", {"done": True})


def limited(key, before, **inputs):
    return Run(workflow(defined(work(key, **inputs), concurrentExecLimit=2)), {"key": key}, key, before)


def wide(name, special, **keys):
    """A fork just wide enough for its branches to share messages. `special` has more inputs for some of them."""
    items = [{"key": f"{name}{index}"} | special.get(index, {}) for index in range(102)]
    calls = " ".join(item["key"] for item in items for _ in range(1 + item.get("fail", 0)))
    count = simple("count", parts="${fan_join.output}")
    return Run(workflow(fan_out("work", items, failFast=False), count), {"count": 102}, calls, **keys)


_FAILS_AND_IS_RETRIED = [ends("FAILED"), retry]
_RATED = defined(simple("echo", rated=True), rateLimitPerFrequency=1, rateLimitFrequencyInSeconds=DELAY_SECONDS)

# It ends last of all, on a worker that is stopping, so the permit that it leaves is granted and not yet taken.
FIRST = {"limit_left": limited("limit_left", [started("limit_left")], hold="limit")}

RUNS = FIRST | dict(in_each_dialect())
RUNS |= {
    "finished": Run(workflow(work("finished")), {"key": "finished"}, "finished", [ends("COMPLETED")]),
    "packed": Run(workflow(work("packed", fail=1)), {"key": "packed"}, "packed packed", [is_packed], [retry]),
    "packed_in_pages": Run(
        workflow(simple("echo", text=LARGE * 50), work("paged", fail=1)),
        {"key": "paged"},
        "paged paged",
        [is_packed],
        [retry],
    ),
    "large_variable": Run(
        workflow(
            task("SET_VARIABLE", "set", {"text": LARGE * 3}),
            wait("approval"),
            simple("echo", text="${workflow.variables.text}"),
        ),
        {"text": LARGE * 3},
        "",
        [reaches("approval", "IN_PROGRESS")],
        [signal("approval")],
    ),
    "limit_running": limited("limit_running", [started("limit_running")], hold="go"),
    "limit_granted": limited("limit_granted", [reaches("limit_granted", "SCHEDULED")]),
    "limit_held_back": limited("limit_held_back", [reaches("limit_held_back", "SCHEDULED")]),
    "wide_failed": wide("declined", {7: {"fail": 1}, 101: {"fail": 1}}, before=[ends("FAILED")], after=[retry]),
    "deferred_in_main": Run(
        workflow(permissive("main_deferred"), held("main_held")),
        {"key": "main_held"},
        "main_deferred main_deferred main_held",
        [started("main_held")],
        _FAILS_AND_IS_RETRIED,
    ),
    "deferred_in_branches": Run(
        workflow(
            fork([permissive("ended_deferred"), work("ended")], [permissive("open_deferred"), held("open")]),
        ),
        outputs("ended open"),
        "ended_deferred ended_deferred ended open_deferred open_deferred open",
        [started("open"), reaches("ended")],
        _FAILS_AND_IS_RETRIED,
    ),
    "deferred_and_failed": Run(
        workflow(permissive("outer"), fork([permissive("inner"), work("beyond")], permissive("named"))),
        outputs("beyond named"),
        "outer outer inner inner beyond named named",
        [ends("FAILED")],
        [retry],
    ),
    "deferred_and_retried": Run(
        workflow(permissive("awaiting"), work("strict", fail=1), held("retried_held")),
        {"key": "retried_held"},
        "awaiting awaiting strict strict retried_held",
        [*_FAILS_AND_IS_RETRIED, started("retried_held")],
    ),
    "deferred_and_running_again": Run(
        workflow(permissive("rerun", hold="once"), work("past_rerun")),
        {"key": "past_rerun"},
        "rerun rerun past_rerun",
        [release("once"), ends("FAILED"), retry_and_hold],
    ),
    "joined_early": Run(
        workflow(
            fork(work("quick"), [held("slow"), work("slower")], join_on=["quick"]),
            work("joined"),
            outputParameters={"joined": "${fork_join.output}", "late": "${slower.output.key}"},
        ),
        {"joined": outputs("quick"), "late": "slower"},
        "quick slow slower joined",
        [started("slow"), reaches("joined")],
    ),
    "race_decided": Run(
        workflow(
            fork(held("loser"), work("winner", hold="race"), compete=True),
            held("after_race"),
            outputParameters={"won": "${fork_join.output}"},
        ),
        {"won": outputs("winner")},
        "winner after_race",
        [started("loser"), release("race"), started("after_race")],
    ),
    "cancelled": Run(
        workflow(
            fork(
                fork(work("nested_done"), held("nested_held"), ref="left"),
                fork(sub("nested", "stored_child", key="nested_child", hold="go"), wait("gate"), ref="right"),
            ),
            work("after_nested"),
        ),
        {"key": "after_nested"},
        "nested_done nested_held nested_child after_nested",
        [started("nested_held", "nested_child"), reaches("nested_done"), cancel("unwanted"), ends("TERMINATED")],
        [retry, signal("gate")],
    ),
    "canvas": Run(
        group(call("canvas_done"), call("canvas_held", hold="go")) | wait_for("approval"),
        "yes",
        "canvas_done canvas_held",
        [started("canvas_held"), reaches("work.0")],
        [signal("approval", "yes")],
    ),
    "canvas_replaced": Run(
        signature("become", (within(10**9, call("replacement", hold="go")),))
        | group(call("after"), signature("count")),
        [{"key": "after"}, {"count": 1}],
        "replacement after",
        [started("replacement")],
    ),
    "canvas_in_errback": Run(
        undoable(call("booked"), call("unbooked")) | call("declined", fail=1).on_error(call("errback", hold="go")),
        {},
        "booked declined errback unbooked",
        [started("errback")],
        status="FAILED",
    ),
    "canvas_undoing": Run(
        undoable(call("first_do"), call("last_undo"))
        | undoable(call("last_do"), call("first_undo", hold="go"))
        | wait_for("never"),
        {},
        "first_do last_do first_undo last_undo",
        [reaches("never", "IN_PROGRESS"), cancel("unwanted"), started("first_undo")],
        status="TERMINATED",
    ),
    "kept_in_serverless": Run(
        serverless.specification(
            large=serverless.assign(text=LARGE) | {"export": {"as": "."}},
            held=serverless.call("work", key="kept_serverless", hold="go"),
            read=serverless.assign(text="${ $context.text }"),
        ),
        {"text": LARGE},
        "kept_serverless",
        [started("kept_serverless")],
    ),
    "kept_in_a_graph": Run(
        graphs.graph(
            graphs.assign("large", "text", LARGE, "held"),
            graphs.node("held", "work", "read", key="kept_graph", hold="go"),
            graphs.echo("read", text="{{ vars.text }}"),
        ),
        {"text": LARGE},
        "kept_graph",
        [started("kept_graph")],
    ),
    "loop": Run(
        workflow(
            loop(
                "passes",
                simple("work", key="${passes.output.loopItem.key}", hold="${passes.output.loopItem.hold}"),
                items=[{"key": "pass1"}, {"key": "pass2", "hold": "go"}, {"key": "pass3"}],
            ),
            outputParameters={f"pass{number}": f"${{passes.output.{number}.work}}" for number in (1, 2, 3)},
        ),
        outputs("pass1 pass2 pass3"),
        "pass1 pass2 pass3",
        [started("pass2")],
    ),
    "async_complete": Run(
        workflow(work("async") | {"asyncComplete": True}),
        {"confirmed": True},
        "async",
        [lambda fleet, run: until(lambda: any(task["outputData"] for task in fleet.record(run)["tasks"]))],
        [signal("async", {"confirmed": True})],
    ),
    "early_signal": Run(
        workflow(held("before_signal"), wait("approval")),
        {"by": "finance"},
        "before_signal",
        [started("before_signal"), signal("approval", {"by": "finance"})],
    ),
    "failure_workflow": Run(
        workflow(work("charge"), work("ship", fail=1), failureWorkflow="refund"),
        {"key": "ship"},
        "charge ship ship refund",
        [ends("FAILED"), lambda fleet, run: until(lambda: orchestrator.list_runs("refund", "COMPLETED"))],
        [retry_only_by_force],
    ),
    "cancelled_for_no_reason": Run(
        workflow(work("no_reason"), wait("gate")),
        {},
        "no_reason",
        [reaches("gate", "IN_PROGRESS"), cancel_for_no_reason],
        status="TERMINATED",
    ),
    "in_the_year_9999": Run(
        workflow(work("never")),
        {},
        "",
        after=[cancel("too late")],
        options={"eta": datetime(9999, 12, 31)},
        status="TERMINATED",
    ),
    "delayed": Run(workflow(work("delayed")), {"key": "delayed"}, "delayed", options={"countdown": DELAY_SECONDS}),
    "rate_used": Run(workflow(_RATED), {"rated": True}, "", [ends("COMPLETED")]),
    "rate_held_back": Run(workflow(_RATED), {"rated": True}, "", [reaches("echo", "SCHEDULED")]),
    "try_backing_off": Run(
        serverless.specification(
            guarded={
                "try": serverless.tasks(flaky=serverless.call("work", key="try_flaky", fail=1)),
                "catch": {"retry": {"delay": {"seconds": DELAY_SECONDS}}},
            }
        ),
        {"key": "try_flaky"},
        "try_flaky try_flaky",
        [reaches("flaky", "FAILED")],
    ),
    "child_backing_off": Run(
        workflow(defined(sub("child", "flaky_child"), retryCount=1, retryDelaySeconds=DELAY_SECONDS), work("parent")),
        {"key": "parent"},
        "child_flaky child_flaky parent",
        [lambda fleet, run: until(lambda: "FAILED" in [task["status"] for task in fleet.record(run)["tasks"]])],
    ),
    "paused": Run(
        workflow(work("before_pause", hold="pause"), work("after_pause")),
        {"key": "after_pause"},
        "before_pause after_pause",
        [
            started("before_pause"),
            lambda fleet, run: orchestrator.pause(run),
            release("pause"),
            reaches("before_pause"),
        ],
        [lambda fleet, run: orchestrator.resume(run)],
    ),
    "corrected": Run(
        workflow(work("mistyped", fail=9)),
        {"key": "retyped"},
        "mistyped retyped",
        [
            ends("FAILED"),
            lambda fleet, run: orchestrator.retry(run, inputs={"mistyped": {"key": "retyped", "hold": "go"}}),
            started("retyped"),
        ],
    ),
    # It takes every slot that is left, so it comes after all that need one.
    "wide": wide("wide", {index: {"hold": "go"} for index in range(51, 102)}, before=[reaches("_work_0")]),
}

# These start once no worker takes anything.
LAST = {
    "unstarted": Run(workflow(work("unstarted")), {"key": "unstarted"}, "unstarted"),
    "numeric_correlation_id": Run(
        workflow(work("correlated")), {"key": "correlated"}, "correlated", options={"correlation_id": 12345}
    ),
}
RUNS |= LAST
