"""What Celery's events, and so Flower, say of the steps that a message ran.

Only a worker's main process knows whether events are on, and all that reaches it of a result is the repr.
"""

import json
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from celery.worker.request import Request

LONGEST_REPR = 2**24  # Celery would cut one at 1,024 characters

_MARK = "Unsuccessful("


class StepEnd(NamedTuple):
    how: Literal["failed", "revoked"]
    run: str
    name: str
    label: str
    task_id: str  # to list it under, which is the message's own if the message was sent for this step


@dataclass
class Unsuccessful:
    """What a message returns if steps in it did not succeed. To raise would fire `task_failure` for a second time."""

    steps: list[StepEnd]

    def __repr__(self) -> str:
        return f"{_MARK}{json.dumps(self.steps)})"


class StepRequest(Request):
    """A message ends as the step that it was sent for does. Any other that did not succeed gets events of its own."""

    _is_terminated = False

    def terminate(self, pool: Any, signal: Any = None) -> None:
        if self.task.has_left_its_run(self.id):  # ending its process would cut short another run's task
            return
        try:
            super().terminate(pool, signal)
        except NotImplementedError:  # a thread cannot be stopped, but its step has been cancelled
            self._is_terminated = True
            super().send_event("task-revoked", terminated=False, signum=None, expired=False)

    def send_event(self, type: str, **fields: Any) -> None:
        if type != "task-succeeded":
            super().send_event(type, **fields)
            return
        result = str(fields["result"])
        listed = json.loads(result[len(_MARK) : -1]) if result.startswith(_MARK) else []
        own: tuple[str, dict[str, Any]] = (type, fields | {"result": "None"})
        for step in map(StepEnd._make, listed):
            if step.task_id == self.id:
                own = _ending(step)
            elif self.eventer and self.eventer.enabled:
                self._list_apart(step)
        if not self._is_terminated:
            super().send_event(own[0], **own[1])

    def _list_apart(self, step: StepEnd) -> None:
        about = {"name": step.label, "args": repr([step.run, step.name]), "kwargs": "{}", "retries": 0}
        received = about | {"root_id": step.run, "parent_id": self.id}
        for type, fields in (("task-received", received), ("task-started", {}), _ending(step)):
            self.eventer.send(type, uuid=step.task_id, **fields)


def _ending(step: StepEnd) -> tuple[str, dict[str, Any]]:
    if step.how == "revoked":
        return "task-revoked", {"terminated": False, "signum": None, "expired": False}
    # The error itself is in the run's record, since it may hold users' data.
    return "task-failed", {"exception": f"{step.name!r} failed; see `orchestrator show {step.run}`", "traceback": ""}
