"""Tasks as a team writes them for canvas: positional arguments, and no knowledge of the engine."""

import pytest
from celery import shared_task

import orchestrator
from orchestrator.values import NOTHING

noted = []  # in this process, so under the `workflows` fixture alone


class Declined(Exception):
    pass


def result_of(canvas, given=NOTHING):
    return orchestrator.start_workflow.delay(canvas, given).get(timeout=60)


def failure_of(canvas, given=NOTHING):
    with pytest.raises(orchestrator.WorkflowFailed) as raised:
        result_of(canvas, given)
    return raised.value


def refusal_of(canvas):
    with pytest.raises(orchestrator.InvalidDefinition) as raised:
        orchestrator.start_workflow.delay(canvas)
    return str(raised.value)


@shared_task(name="add")
def add(x, y):
    return x + y


@shared_task(name="total")
def total(numbers):
    return sum(numbers)


@shared_task(name="same")
def same(value=None):
    return value


@shared_task(name="tag")
def tag(*args, **kwargs):
    return {"args": list(args), **kwargs}


@shared_task(name="decline")
def decline(*_):
    raise Declined("no funds", 402)


@shared_task(name="note")
def note(*args):
    noted.append(args)


@shared_task(name="pay_unless")
def pay_unless(item, declined=()):
    noted.append((item,))
    if item in declined:
        raise Declined(item)
    return item


@shared_task(name="request_field", bind=True)
def request_field(self, *names):
    return self.request.get(names[-1])


@shared_task(name="count_down", bind=True)
def count_down(self, n):
    return self.replace(count_down.s(n - 1)) if n else self.request.replaced_task_nesting
