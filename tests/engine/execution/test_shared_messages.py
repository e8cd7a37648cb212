"""A message may run the steps of several runs, and none of them sees anything of another."""

from contextvars import ContextVar

import pytest
from celery import shared_task, signals

from tests.engine.execution.test_fairness import hand, pace, unstaffed  # noqa: F401
from tests.support.conductor import simple, workflow

tenant = ContextVar("tenant", default=None)


@shared_task(name="whose")
def whose():
    return {"tenant": tenant.get()}


@pytest.fixture
def tenants():
    """A team's usual way to carry a context from whoever sends a task into that task."""
    tokens = {}

    def send(headers, **_):
        if tenant.get():
            headers["tenant"] = tenant.get()

    def enter(task, task_id, **_):
        if name := task.request.get("tenant"):
            tokens[task_id] = tenant.set(name)

    def leave(task_id, **_):
        if task_id in tokens:
            tenant.reset(tokens.pop(task_id))

    handlers = {signals.before_task_publish: send, signals.task_prerun: enter, signals.task_postrun: leave}
    for signal, handler in handlers.items():
        signal.connect(handler)
    yield
    for signal, handler in handlers.items():
        signal.disconnect(handler)


@pytest.mark.parametrize("seconds", [0, 600], ids=["sent by it", "run by it"])
def test_a_context_that_one_run_s_headers_set_is_not_there_for_another_run(hand, tenants, monkeypatch, seconds):  # noqa: F811
    pace(monkeypatch, slice=seconds, message=seconds)
    owners = ["acme", *[None] * 10, "globex", *[None] * 3]
    definition = workflow(simple("whose"))
    runs = [hand.fleet.start(definition, headers={"tenant": owner} if owner else {}) for owner in owners]
    hand.work()
    assert [run.get(timeout=60)["tenant"] for run in runs] == owners
