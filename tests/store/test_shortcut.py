"""shortcut.lua leaves Redis, and answers, as commit.lua would."""

import json
import re
from collections import Counter
from contextlib import suppress

import msgspec
import pytest
from celery import group, shared_task, signature

import orchestrator
from orchestrator import celery_internals
from orchestrator.store import shortcut
from orchestrator.store.connection import Connection
from orchestrator.store.requests import Result
from orchestrator.store.transitions import Transitions
from orchestrator.testing import pump
from tests.store.format import dumps
from tests.support.canvas import pay_unless, same
from tests.support.conductor import fan_out, sub, workflow

WIDTH = 104


@shared_task(name="operate", bind=True)
def operate(self, operation):
    getattr(orchestrator, operation)(self.request.root_id)


def batch(*others, declined=(), **policy):
    members = [pay_unless.s(n, declined=declined) for n in range(WIDTH)]
    return group(*members[:50], *others, *members[50:]).set(**policy)


ITEMS = [{"item": n, "declined": [5]} for n in range(WIDTH)]
WORKFLOWS = {
    "plain": batch(),
    "limited": batch(max_parallelism=1),
    "retried": batch(declined=[60], fail_fast=True),
    "retried with many stopped": batch(declined=[1, 2, 3, 60], max_failures=3),
    "longer branches": group(
        same.s(n) | same.s() if n % 3 else same.s(n).set(time_limit=n % 2 * 60) for n in range(WIDTH)
    ),
    "paused": batch(signature("operate", ("pause",))),
    "cancelled": batch(signature("operate", ("cancel",))),
    "tolerated": workflow(fan_out("pay_unless", ITEMS, optional=True)),
    "in a child run": workflow(sub("child", workflow(fan_out("pay_unless", ITEMS), name="child"))),
}


def timeless(value):
    if isinstance(value, bytes | str):
        text = value.decode() if isinstance(value, bytes) else value
        text = re.sub(r"\b\d{13}\b", "0", text)
        with suppress(ValueError):
            return json.loads(text)
        return text
    if isinstance(value, dict):
        return {key: timeless(item) for key, item in value.items()}
    return list(map(timeless, value)) if isinstance(value, list) else timeless(str(value))


def tried(client, commit):
    """What a commit makes of a copy of our keys."""
    copies = client.pipeline()
    for key in client.keys("orchestrator:*"):
        copies.copy(key, b"copy:" + key)
    copies.execute()
    answer = commit()
    state = {key: one["value"] for key, one in dumps.save(client, "copy:*").items()}
    client.delete(*state)
    return answer and timeless(msgspec.to_builtins(answer)), timeless(state)


@pytest.mark.parametrize("name", WORKFLOWS)
def test_the_shortcut_changes_nothing(bare_fleet, monkeypatch, caplog, name):
    fleet, commit, ways = bare_fleet.use(), Transitions.commit, Counter()
    fleet.client.config_set("appendonly", "no")

    copy = Connection(fleet.app.orchestrator.connection.parameters, "copy:orchestrator:", 30)

    def compared(store, request, payloads):
        index = int(request.lane.rpartition(".")[2])
        if shortcut.applies(request) and (index < 7 or 48 < index < 53 or 58 < index < 65 or index > 99):
            short = tried(fleet.client, lambda: shortcut.commit(copy, request, payloads))
            long = tried(fleet.client, lambda: short[0] and Transitions(copy).call("commit", request, payloads, Result))
            ways["short" if short[0] else "long"] += 1
            ways["different"] += short != long
        return commit(store, request, payloads)

    monkeypatch.setattr(Transitions, "commit", compared)
    monkeypatch.setattr(pump, "SLOTS", 2)
    monkeypatch.setattr("orchestrator.engine.execution.batching._OVERTIME_SECONDS", 600)
    worker = pump.Pump(fleet.app.orchestrator)
    run = orchestrator.start_workflow.delay(WORKFLOWS[name])
    for go_on in (orchestrator.resume, orchestrator.retry, lambda _: None):
        while message := worker._broker.default_channel.basic_get("celery", no_ack=True):
            celery_internals.run_message(fleet.app, message)
        with suppress(orchestrator.Refused):
            go_on(run.id)
    worker.close()
    assert run.ready() and not ways["different"] and "internal error" not in caplog.text
    assert ways["short"] and (ways["long"] or name in ("cancelled", "longer branches"))
