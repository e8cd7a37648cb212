"""lib/shortcut.lua leaves Redis, and answers, as the rest of commit.lua would."""

import json
import re
from collections import Counter
from contextlib import suppress

import msgspec
import pytest
from celery import group, shared_task, signature

import orchestrator
from orchestrator import celery_internals
from orchestrator.store import scripts
from orchestrator.store.transitions import Transitions
from orchestrator.testing import pump
from tests.store.format import dumps
from tests.support.canvas import pay_unless, same
from tests.support.conductor import fan_out, sub, workflow

WIDTH = 104
# The first puts an answer of the shortcut in a list, to tell it from the others.
WITH = scripts.script("commit").text.replace("if answer then return answer end", "if answer then return {answer} end")
WITHOUT = scripts.script("commit").text.replace("and Shortcut.commit(ctx, request)", "and nil")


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
    "longer branches": group(same.s(n) | same.s().set(time_limit=60 * (n % 2)) for n in range(WIDTH)),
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


def tried(client, script, request, payloads):
    """What a script makes of a copy of our keys."""
    copies = client.pipeline()
    for key in client.keys("orchestrator:*"):
        copies.copy(key, b"copy:" + key)
    copies.execute()
    answer = client.eval(script, 1, "copy:orchestrator:", msgspec.json.encode(request), 0, *payloads)
    state = {key: one["value"] for key, one in dumps.save(client, "copy:*").items()}
    client.delete(*state)
    return answer, timeless(state)


@pytest.mark.parametrize("name", WORKFLOWS)
def test_the_shortcut_changes_nothing(bare_fleet, monkeypatch, caplog, name):
    fleet, commit, ways = bare_fleet.use(), Transitions.commit, Counter()
    fleet.client.config_set("appendonly", "no")

    def compared(store, request, payloads):
        index = int(request.lane.rpartition(".")[2])
        if (request.take or request.take_if_alone) and (index < 7 or 48 < index < 53 or 58 < index < 63 or index > 99):
            answer, state = tried(fleet.client, WITH, request, payloads)
            ways["short" if isinstance(answer[0], list) else "long"] += 1
            if isinstance(answer[0], list):
                wanted, wanted_state = tried(fleet.client, WITHOUT, request, payloads)
                ways["different"] += (timeless(answer[0]), state) != (timeless(wanted), wanted_state)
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
    assert (ways["short"] > 0, ways["long"] > 0) == (name != "in a child run", True)
