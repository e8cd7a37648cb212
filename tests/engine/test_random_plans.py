"""Random nested plans with random policies, failures and finishing orders."""

import itertools
import random
import threading
import time
from collections import Counter

import pytest
from celery import current_task

import orchestrator
from orchestrator.actions import cancellation
from orchestrator.api import current_engine
from orchestrator.engine.records.stored import open_run
from orchestrator.engine.state.work import count_of
from orchestrator.record import StepStatus
from orchestrator.store.format import fields
from tests.support.conductor import defined, fan_out, flatten, fork, loop, simple, sub, wait, workflow


class Planner:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.limits = {}

    def name(self, kind):
        return f"{kind}{next(self.numbers)}"

    def inputs(self, within):
        return {"within": within, "pause": self.random.random() * 0.01, "fails": self.random.choice([0] * 7 + [1, 2])}

    def step(self, within):
        step = simple("probe", self.name("step"), **self.inputs(within))
        extra = self.random.choice([{}] * 5 + [{"optional": True}, {"permissive": True}])
        return (defined(step, retryCount=1, retryDelaySeconds=5) if self.random.random() < 0.2 else step) | extra

    def policy(self, name):
        self.limits[name] = self.random.choice([0, 0, 1, 2])
        return {"maxParallelism": self.limits[name]} | self.random.choice(
            [{}, {}, {"compete": True}, {"failFast": False}]
        )

    def sequence(self, depth, within):
        return flatten([self.part(depth, within) for _ in range(self.random.randint(1, 2))])

    def part(self, depth, within):
        kinds = ["step", "step", "wait"] + ["fork", "fork", "fork", "fan", "loop", "child"] * bool(depth)
        kind = self.random.choice(kinds)
        name = self.name(kind)
        if kind == "fork":
            branches = [self.sequence(depth - 1, within | {name: index}) for index in range(self.random.randint(1, 3))]
            ends = [branch[-1]["taskReferenceName"] for branch in branches]
            join_on = ends if self.random.random() < 0.7 else self.random.sample(ends, len(ends) - 1)
            return [fork(*branches, ref=name, join_on=join_on, **self.policy(name)), self.step(within)]
        if kind == "fan":
            items = [self.inputs(within | {name: index}) for index in range(self.random.randint(0, 4))]
            return [fan_out("probe", items, ref=name, **self.policy(name)), self.step(within)]
        if kind == "loop":  # of plain steps, since a fork's limit is counted by its name
            return loop(name, self.step(within), self.step(within), items=[1, 2])
        if kind == "child":
            tolerance = self.random.choice([{}, {"permissive": True}])
            return sub(name, workflow(self.sequence(depth - 1, within), name=name)) | tolerance
        return wait(name, f"{self.random.randint(1, 9)}s") if kind == "wait" else self.step(within)


class Probe:
    """The one task of these plans. It counts its outcomes, and the branches that are under way beside it."""

    def __init__(self, limits):
        self.limits, self.lock = limits, threading.Lock()
        self.told = set()
        self.running, self.failures, self.successes, self.overruns = {}, Counter(), Counter(), []

    def __call__(self, within, pause, fails):
        step = cancellation.current.get()
        key = (step.run_id, step.step)
        with self.lock:
            self.running[key] = (within, step.is_cancelled)
            self.told |= {other for other, (_, is_cancelled) in self.running.items() if is_cancelled()}
            wanted = [others for other, (others, _) in self.running.items() if other not in self.told]
            for name in within:
                if 0 < self.limits[name] < len({others[name] for others in wanted if name in others}):
                    self.overruns.append(name)
        time.sleep(pause)
        with self.lock:
            del self.running[key]
            if key in self.told:  # which makes this attempt count as unfinished
                self.told.remove(key)
                return
            if self.failures[key] < fails:
                self.failures[key] += 1
                raise RuntimeError("planned")
            self.successes[key] += 1


def assert_counts_match(record):
    """What was counted as the run went is what its record shows now, with nothing left open."""
    run = open_run(current_engine(), record["workflowId"])
    counts = run.reader.require(fields.COUNTS)
    assert counts.total == counts.completed + counts.failed + counts.cancelled
    steps = {
        one["referenceTaskName"]: one["status"]
        for one in record["tasks"]
        if one["taskType"] not in ("FORK", "JOIN", "DO_WHILE")
    }
    ends = Counter(count_of(StepStatus(status)) for status in steps.values())
    assert (counts.completed, counts.failed) == (ends["completed"], ends["failed"])
    assert any(orchestrator.failures(run.id)) == (record["status"] != "COMPLETED")


@pytest.mark.parametrize("seed", range(60))
def test_every_run_ends_and_retries_complete_it_with_nothing_done_twice(workflows, seed):
    planner = Planner(seed)
    definition = workflow(planner.sequence(3, {}))
    probe = Probe(planner.limits)
    workflows.task("probe", probe)
    record = workflows.run(definition)
    while record["status"] != "COMPLETED":
        assert_counts_match(record)
        assert record["status"] == "FAILED" and "planned" in record["reasonForIncompletion"]
        failures = probe.failures.total() + probe.successes.total()
        record = workflows.retry(record)
        assert record["status"] == "COMPLETED" or probe.failures.total() + probe.successes.total() > failures
    assert_counts_match(record)
    assert not probe.overruns
    assert set(probe.successes.values()) <= {1}  # a step follows every join, so none has fired twice
    assert not [task for task in record["tasks"] if task["status"] in ("SCHEDULED", "IN_PROGRESS")]
    joins = Counter(task["referenceTaskName"] for task in record["tasks"] if task["taskType"] == "JOIN")
    assert set(joins.values()) <= {1}


@pytest.mark.parametrize("seed", range(100, 125))
def test_repairs_complete_any_run_and_no_task_is_called_after_it_was_skipped_or_settled(workflows, seed):
    planner, closed, late = Planner(seed), set(), []

    def probe(within, pause, fails):
        late.extend(closed & {current_task.request.id})
        assert not fails

    workflows.task("probe", probe)
    record = workflows.run(workflow(planner.sequence(3, {})))
    while found := list(orchestrator.failures(record["workflowId"])):
        assert_counts_match(record)
        asked = {"skip": {}, "outputs": {}, "inputs": {}}
        for failure in planner.random.sample(found, planner.random.randint(1, len(found))):
            remedy = planner.random.choice(list(asked))
            asked[remedy][failure.step] = failure.input | {"fails": 0}
            closed |= set() if remedy == "inputs" else {failure.attempt.id}
        record = workflows.retry(record, **asked | {"skip": list(asked["skip"])})
        assert "internal error" not in record.get("reasonForIncompletion", "")
    assert (record["status"], late) == ("COMPLETED", [])
    assert_counts_match(record)
