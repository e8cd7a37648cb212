"""What travels through the broker, and what a step costs Redis. These are counts, so they hold on any machine."""

import base64
import json
from collections import Counter

import pytest
from celery import signature

from tests.support.conductor import fan_out, fork, loop, simple, task, work, workflow
from tests.support.fleet import Fleet
from tests.support.waiting import until


@pytest.fixture(scope="module")
def quiet(tmp_path_factory):
    """Two slots and no sweep, so that every command is a run's."""
    with Fleet(tmp_path_factory.mktemp("quiet")) as fleet:
        fleet.start_worker("threads", 2, include="tests.support.no_sweep")
        yield fleet


def messages_of(fleet, definition, given=None):
    with fleet.client.monitor() as monitor:
        fleet.start(definition, given).get(timeout=60)
        fleet.client.echo("the end")
        commands = iter(lambda: monitor.next_command()["command"], "ECHO the end")
        pushed = [command.split(" ", 2)[2] for command in commands if command.startswith("LPUSH celery ")]
    messages = [json.loads(text) for text in pushed]
    return [
        message["headers"] | json.loads(base64.b64decode(message["body"]))[2] | {"size": len(text)}
        for message, text in zip(messages, pushed, strict=True)
    ]


def test_sequences_are_chains_and_forks_are_chords(quiet):
    steps = [simple("echo", name, big="${workflow.input.big}") for name in ("s0", "s1", "s2")]
    branches = [[simple("echo", "a1"), simple("echo", "a2")], simple("echo", "b")]
    start, *sent = messages_of(quiet, workflow(steps, fork(*branches)), {"big": "x" * 100_000})
    by_name = {message["shadow"]: message for message in sent}
    assert start["task"] == "orchestrator.start_workflow" and {message["root_id"] for message in sent} == {start["id"]}
    assert [signature(link).options["shadow"] for link in by_name["test.s1"]["chain"]] == ["test.s2"]
    assert by_name["test.a1"]["chain"] and by_name["test.a2"]["group"] == by_name["test.b"]["group"] is not None
    assert signature(by_name["test.b"]["chord"]).task == by_name["test.fork_join"]["task"] == "orchestrator.join"
    assert len(sent) == 6 and max(message["size"] for message in [start, *sent]) < 4000


def test_a_message_does_not_grow_with_width_or_with_what_follows(quiet):
    def largest(forks, width):
        tasks = [fan_out("echo", [{}] * width, ref=f"fan{number:02}") for number in range(forks)]
        return max(message["size"] for message in messages_of(quiet, workflow(tasks)))

    assert largest(20, 10) < largest(1, 2) * 1.1 > largest(1, 500)


def cost(fleet, definition, given):
    """Round trips and bytes sent to Redis, less what the worker's broker connection costs."""
    fleet.client.config_resetstat()
    run = fleet.start(definition, given)
    run.get(timeout=100)
    calls = Counter({name: stats["calls"] for name, stats in fleet.client.info("commandstats").items()})
    memory = fleet.client.memory_usage(f"orchestrator:run:{run.id}", samples=0)
    return calls["cmdstat_evalsha"], fleet.client.info("stats")["total_net_input_bytes"], memory


@pytest.mark.parametrize("width", [500, 5000])
def test_a_branch_costs_one_script_call_and_under_a_kilobyte(quiet, width):
    scripts, sent, memory = cost(quiet, workflow(fan_out("echo"), task("NOOP", "end")), {"items": [{}] * width})
    assert width <= scripts < width * 1.2 and sent < width * 1500 and memory < width * 1000


def test_the_join_waits_for_the_one_item_that_is_still_running(quiet):
    items = [{"key": "held", "hold": "go"}] + [{"key": "other"}] * 499
    run = quiet.start(workflow(fan_out("work"), work("after")), {"items": items})
    until(lambda: any(one.get("fork", {}).get("completed") == 499 for one in quiet.record(run)["tasks"]))
    assert "after" not in quiet.starts()
    quiet.release("go")
    assert run.get(timeout=30) == {"key": "after"}


@pytest.mark.parametrize("shape", ["chain", "loop"])
def test_a_step_costs_the_same_in_a_long_run(quiet, shape):
    def bytes_per_step(steps):
        chain = [simple("echo", f"s{n}", v=f"${{s{max(0, n - 1)}.output.v}}") for n in range(steps)]
        passes = loop("loop", simple("echo", v="${loop.output.loopItem}"), items="${workflow.input.items}")
        return cost(quiet, workflow(chain if shape == "chain" else passes), {"items": list(range(steps))})[1] / steps

    assert bytes_per_step(1000) < bytes_per_step(100) * 1.2


def test_a_small_run_does_not_wait_for_a_batch(quiet):
    batch = quiet.start(workflow(fan_out("work")), {"items": [{"key": "batch", "seconds": 0.02}] * 50_000})
    quiet.await_starts("batch")
    assert quiet.client.llen("celery") <= 2
    assert quiet.run(workflow(fork(simple("echo", "a"), simple("echo", "b"))))["status"] == "COMPLETED"
    assert quiet.use().cli("cancel", batch.id).stderr.strip() == "cancelled"
