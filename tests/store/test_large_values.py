"""A large value is read from Redis once in a process, and what is kept of it is bounded and never stale."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from celery import group, signature

import orchestrator
from orchestrator.api import current_engine
from orchestrator.canvas import each
from orchestrator.store import value_cache
from orchestrator.store.connection import Connection
from orchestrator.store.value_cache import LARGE_BYTES, ValueCache
from tests.store.format import dumps
from tests.support import graphs, serverless
from tests.support.conductor import fan_out, fork, loop, simple, sub, task, wait, workflow

SIZE = 1_000_000
PASSES = list(range(12))


def large(tag):
    return {"tag": tag, "rows": ["x" * 100] * (SIZE // 100)}


def passes(reference, *more):
    """Each pass has a message of its own, so it keeps nothing from the last."""
    return loop("loop", simple("see", tag=f"${{{reference}.tag}}"), *more, wait("rest", "1s"), items=PASSES)


def assign(ref, **variables):
    return task("SET_VARIABLE", ref, variables)


def in_a_loop(step):
    return {"for": {"in": json.dumps(PASSES)}, **serverless.do(see=step, rest={"wait": {"seconds": 1}})}


MAKE = simple("make")
# Each with the number of times that the value is stored, and so may be read.
READERS = {
    "input": (workflow(passes("workflow.input")), 1),
    "output": (workflow(MAKE, passes("make.output")), 1),
    "a step's input": (
        workflow(simple("see", "took", tag="a", all="${workflow.input}"), passes("took.input")),
        2,
    ),
    "variable": (workflow(assign("set", all="${workflow.input}"), passes("workflow.variables.all")), 2),
    "all variables": (workflow(assign("set", all="${workflow.input}"), passes("workflow.variables.*")), 2),
    "through a join": (workflow(fork(MAKE, simple("see", "b", tag="a")), passes("fork_join.output.make")), 1),
    "a whole join": (workflow(fork(MAKE, simple("see", "b", tag="a")), passes("fork_join.output.*")), 1),
    "a child's input": (workflow(sub("child", workflow(passes("workflow.input.all")), all="${workflow.input}")), 2),
    "three at once": (
        workflow(
            MAKE,
            assign("set", all="${make.output}"),
            passes("workflow.input", simple("see", "b", tag="${make.output.tag}", v="${workflow.variables.all.tag}")),
        ),
        3,
    ),
    "branches": (workflow(fork(*(simple("see", f"b{n}", tag="${workflow.input.tag}") for n in PASSES))), 1),
    "serverless": (
        serverless.specification(
            loop=in_a_loop(serverless.call("see", tag="${ $workflow.input.tag }")), end=serverless.assign(done=True)
        ),
        2,
    ),
    "parallelfork": (
        graphs.graph(
            graphs.assign("set", "all", "{{ $json }}", "loop"),
            graphs.loop("loop", "see", items=PASSES),
            graphs.node("see", "see", "loop", tag="{{ vars.all.tag }}"),
        ),
        3,
    ),
}


@pytest.mark.parametrize("name", READERS)
def test_a_large_value_is_read_once(workflows, monkeypatch, name):
    def command(*words, **options):
        answer = stock(*words, **options)
        reads.extend(len(one) for one in (answer if type(answer) is list else [answer]) if type(one) is bytes)
        return answer

    (definition, times), reads, stock = READERS[name], [], Connection.command
    workflows.task("make", large("a"))
    see = workflows.task("see", {})
    monkeypatch.setattr(Connection, "command", command)
    monkeypatch.setattr("orchestrator.engine.interpreter.advance.SLICE_SECONDS", 600)  # or a cursor may carry it too
    orchestrator.start_workflow.delay(definition, large("a")).get()
    assert len(see.calls) >= len(PASSES) and all("a" in call["tag"] for call in see.calls)
    assert 1 <= sum(size // SIZE for size in reads) <= times


@pytest.mark.parametrize("width", [12, 120])
def test_what_the_members_of_a_group_share_is_read_once_and_outlasts_a_retry(workflows, monkeypatch, width):
    def command(*words, **options):
        answer = stock(*words, **options)
        reads.extend(len(one) for one in (answer if type(answer) is list else [answer]) if type(one) is bytes)
        return answer

    reads, stock, shared = [], Connection.command, "x" * 2 * LARGE_BYTES
    counts = []  # as each task is called, since the fixture reads the whole record afterwards
    workflows.task("measure", ValueError("down"), lambda text: counts.append(len(reads)) or len(text))
    monkeypatch.setattr(Connection, "command", command)
    monkeypatch.setattr("orchestrator.engine.execution.batching.SLICE_SECONDS", 0)  # as if each task were slow
    run = orchestrator.start_workflow.delay(group(signature("measure") for _ in range(width)), shared)
    run.get(propagate=False)
    assert 1 <= sum(size // len(shared) for size in reads[: max(counts)]) <= 3
    assert orchestrator.retry(run.id).get() == [len(shared)] * width


def test_a_variable_is_read_anew_whenever_it_is_assigned(workflows):
    values = iter([large("a"), large("b"), {"tag": "small"}, large("c")])
    workflows.task("make", lambda: next(values))
    see = workflows.task("see", {})
    body = (
        MAKE,
        assign("set", all="${make.output}"),
        wait("rest", "1s"),
        simple("see", tag="${workflow.variables.all.tag}"),
    )
    record = workflows.run(workflow(loop("loop", *body, items=[1, 2, 3, 4])))
    assert ([call["tag"] for call in see.calls], record["variables"]) == (["a", "b", "small", "c"], {"all": large("c")})


def test_a_repaired_step_gives_its_new_output(workflows):
    see = workflows.task("see", {})
    workflows.task("make", ValueError("down"))

    definition = workflow(
        MAKE | {"permissive": True},
        simple("see", tag="${make.output.tag}"),
        outputParameters={"tag": "${make.output.tag}"},
    )
    record = workflows.retry(workflows.run(definition), outputs={"make": large("settled")})
    assert (see.calls, record["output"]) == ([{"tag": None}], {"tag": "settled"})


def test_what_a_failover_undid_is_not_read_again(workflows):
    """The replica has the run as it was before `make`, which then gives another value."""
    client, tags, see = current_engine().connection.client, iter("ab"), workflows.task("see", {})
    workflows.task("make", lambda: large(next(tags)))
    reads = simple("see", output="${make.output.tag}", variable="${workflow.variables.all.tag}")
    inside = simple("see", "inside", input="${workflow.input.all.tag}")
    steps = MAKE, assign("set", all="${make.output}"), wait("rest", "1s"), reads
    child = sub("child", workflow(wait("rest", "1s"), inside), all="${make.output}")
    run = orchestrator.start_workflow.apply_async((workflow(*steps, child),), countdown=5)
    replica = dumps.save(client)
    run.get()
    client.flushall()
    dumps.load(client, replica)
    run.get()
    assert see.calls == [one for tag in "ab" for one in ({"output": tag, "variable": tag}, {"input": tag})]


@pytest.mark.parametrize("dialect", ["conductor", "shared by a fork", "canvas"])
def test_a_task_that_changes_its_arguments_changes_nothing_for_the_next(workflows, dialect):
    def spoil(*_, rows):
        lengths.append(len(rows))
        rows.clear()

    lengths, given = [], large("a")
    workflows.task("spoil", spoil)
    head, join = fan_out("spoil", [{}] * 3)
    head["inputParameters"]["rows"] = "${workflow.input.rows}"
    starts = {
        "conductor": (workflow(loop("loop", simple("spoil", rows="${workflow.input.rows}"), items=[1, 2, 3])), given),
        "shared by a fork": (workflow(head, join), given),
        "canvas": (each(signature("spoil", kwargs={"rows": given["rows"]})), [1, 2, 3]),
    }
    orchestrator.start_workflow.delay(*starts[dialect]).get()
    assert lengths == [len(given["rows"])] * 3


class TestTheCache:
    def load(self, cache, key, size=LARGE_BYTES):
        """Whether it had to be read."""
        loads = []
        assert cache.get(key, lambda: (loads.append(key) or key, b"x" * size)) == key
        return bool(loads)

    def test_it_drops_the_large_value_that_was_used_longest_ago(self, setting):
        setting("cache_bytes", 2 * LARGE_BYTES)
        cache = ValueCache()
        assert [key for key in "abcadab" if self.load(cache, key)] == list("abcdb")

    def test_no_number_of_small_values_pushes_out_a_large_one(self):
        cache = ValueCache()
        self.load(cache, "large", 200 * 1024 * 1024)
        assert all(self.load(cache, key, LARGE_BYTES - 1) for key in range(300))
        assert (self.load(cache, "large"), self.load(cache, 0)) == (False, True)

    def test_a_large_value_that_nobody_reads_is_dropped(self, monkeypatch):
        cache = ValueCache()
        self.load(cache, "large")
        monkeypatch.setattr(value_cache, "_IDLE_SECONDS", -1)
        assert self.load(cache, "small", 1) and self.load(cache, "large")

    def test_threads_that_miss_together_read_once(self):
        cache, loads, together = ValueCache(), count(1), threading.Barrier(8)

        def read(_):
            together.wait(30)
            return cache.get("key", lambda: (next(loads), b"x" * 50_000_000))

        with ThreadPoolExecutor(8) as threads:
            assert set(threads.map(read, range(8))) == {1}
