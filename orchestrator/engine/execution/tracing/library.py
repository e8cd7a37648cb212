"""What the module of each tracing library provides, and what a span says."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from orchestrator.actions import cancellation

Headers = dict[str, str]
Attributes = dict[str, str | int]

RUN_ID = "workflow.run_id"
WORKFLOW = "workflow.name"
ERROR = "error.type"


@dataclass
class Step:
    """One attempt. None of this comes from its input or its output, as the text of an error might."""

    label: str
    run_id: str  # of the root run
    own_run_id: str
    workflow: str
    name: str
    attempt: int
    task: str  # if it is a Celery task
    has_secrets: bool
    error: str = ""  # the kind, once it has failed

    @property
    def attributes(self) -> Attributes:
        child: Attributes = {} if self.own_run_id == self.run_id else {"workflow.child_run_id": self.own_run_id}
        own: Attributes = {"workflow.step": self.name, "workflow.attempt": self.attempt}
        return {RUN_ID: self.run_id, WORKFLOW: self.workflow, **own, **child}


class Library(Protocol):
    def attach(self) -> bool:
        """Whether the library traces Celery in this process. If so, it is ready for the engine from here on."""

    def has_trace(self, headers: Headers) -> bool:
        """Whether these name a trace that steps can be spans of."""

    def begin(self, name: str, attributes: Attributes) -> Headers:
        """Record the root span of a new trace, which decides whether that is sampled."""

    def untraced(self) -> AbstractContextManager[None]: ...

    def publishing(self, task: str, message_id: str) -> AbstractContextManager[None]: ...

    def bad_end(self, headers: Headers, attributes: Attributes, private: str) -> AbstractContextManager[None]: ...

    def step(self, headers: Headers, about: Step) -> AbstractContextManager[None]: ...


def running_secrets() -> list[str]:
    running = cancellation.current.get()
    return running.secrets if running else []
