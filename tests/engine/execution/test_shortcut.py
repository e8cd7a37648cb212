"""The shortcut leaves Redis, after each branch, as the interpreter and commit.lua would."""

import json
import re
from contextlib import suppress
from decimal import Decimal

import pytest
from celery import group, shared_task, signature

import orchestrator
from orchestrator import celery_internals
from orchestrator.canvas import each
from orchestrator.engine.execution.worker_driver import WorkerDriver
from orchestrator.store import shortcut
from orchestrator.store.format import brief
from orchestrator.testing import pump
from tests.store.format import dumps
from tests.support.canvas import pay_unless, same
from tests.support.conductor import fan_out, sub, workflow

WIDTH = 104
COMPARED = {0, 1, 2, 5, 6, 7, 49, 50, 51, 52, 60, 61, 62, 101, 102, 103}
looks = []


@shared_task(name="look", bind=True)
def look(self, item, declined=(), **_):
    looks[0](item, self.request)
    return pay_unless(item, declined=declined)


@shared_task(name="operate", bind=True)
def operate(self, operation):
    getattr(orchestrator, operation)(self.request.root_id)


def batch(*others, declined=(), **policy):
    members = [look.s(n, declined=declined) for n in range(WIDTH)]
    return group(*members[:50], *others, *members[50:]).set(**policy)


def looped(*steps):
    return {"name": "loop", "taskReferenceName": "loop", "type": "DO_WHILE", "items": [1, 2], "loopOver": [*steps]}


ITEMS = [{"item": n, "declined": [5]} for n in range(WIDTH)]
TOLERANT = fan_out("look", ITEMS, optional=True)
WORKFLOWS = {
    "plain": batch(),
    "each": same.s(list(range(WIDTH))) | each(look.s(amount=Decimal("1.10"))),
    "limited": batch(max_parallelism=1),
    "retried": batch(declined=[60], fail_fast=True),
    "retried with several stopped": batch(declined=[1, 2, 5, 60], max_failures=3),
    "longer branches": group(
        look.s(n) | same.s() if n % 3 else look.s(n).set(time_limit=n % 2 * 60) for n in range(WIDTH)
    ),
    "one with a time limit": batch(look.s(50, declined=()).set(time_limit=60)),
    "paused": batch(signature("operate", ("pause",))),
    "cancelled": batch(signature("operate", ("cancel",))),
    "tolerated": workflow(TOLERANT),
    "in a loop": workflow(looped(*TOLERANT)),
    "in a child run": workflow(sub("child", workflow(TOLERANT, name="child"))),
}


def timeless(value):
    """Without times, and without the ids of claims and requests."""
    if isinstance(value, dict):
        return {timeless(key): timeless(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(timeless, value))
    text = re.sub(r"\b\d{13}\b|\d{4}-\d\d-\d\dT[\d:.]+| \d+ \d+ run[\w~.-]*|\b[0-9a-f]{16}\b", "0", str(value))
    with suppress(ValueError):
        return json.loads(text)
    return text


def stored(client):
    state = {key: one["value"] for key, one in dumps.save(client, "orchestrator:*").items()}
    whole = brief.spread({name: text.encode() for name, text in state["orchestrator:run:run"].items()})
    state["orchestrator:run:run"] = {name: value.decode() for name, value in whole.items()}
    counted = {}
    for series, number in state.pop("orchestrator:metrics", {}).items():
        kind, status, _, name = series.split(" ", 3)
        counted[kind, status, name] = counted.get((kind, status, name), 0) + int(number)
    kept = {key: value for key, value in state.items() if re.search(":(run|live|stopped|claims|ready|backlog):", key)}
    return timeless(kept), {key: number for key, number in counted.items() if key[1] != "-"}


def history(fleet, definition):
    """What the tasks saw of their requests and of Redis, and what was left."""
    seen = []

    def note(item, request):
        if item in COMPARED:
            seen.append((item, request.id, request.workflow_step, request.retries, *stored(fleet.client)))

    looks[:] = [note]
    fleet.client.flushdb()
    worker = pump.Pump(fleet.app.orchestrator)
    run = orchestrator.start_workflow.apply_async((definition,), task_id="run")
    for _ in range(2):
        while message := worker._broker.default_channel.basic_get("celery", no_ack=True):
            celery_internals.run_message(fleet.app, message)
        seen.append(stored(fleet.client))
        with suppress(orchestrator.Refused):
            orchestrator.retry(run.id)
    worker.close()
    return seen


@pytest.mark.parametrize("name", WORKFLOWS)
def test_the_shortcut_changes_nothing(bare_fleet, monkeypatch, caplog, name):
    fleet, commit, answers = bare_fleet.use(), shortcut.commit, []
    fleet.client.config_set("appendonly", "no")
    monkeypatch.setattr(shortcut, "commit", lambda *given: answers.append(commit(*given)) or answers[-1])
    monkeypatch.setattr(pump, "SLOTS", 2)
    monkeypatch.setattr("orchestrator.engine.execution.batching._QUICK_SECONDS", 600)
    for module in ("execution.batching", "interpreter.advance"):
        monkeypatch.setattr(f"orchestrator.engine.{module}.SLICE_SECONDS", 600)
    monkeypatch.setattr("orchestrator.engine.execution.tracing.libraries", list)
    short = history(fleet, WORKFLOWS[name])
    monkeypatch.setattr(WorkerDriver, "takes_shortcut", False)
    for found, wanted in zip(short, history(fleet, WORKFLOWS[name]), strict=True):
        assert found == wanted
    assert any(answers) and "internal error" not in caplog.text
