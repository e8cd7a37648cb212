"""The type of `start_workflow`, for type checkers. It is a Celery task, and Celery ships no types."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol, TypeAlias, TypedDict, Unpack
from uuid import UUID

from orchestrator.engine.client.result import RunResult
from orchestrator.engine.client.start_options import StartKey
from orchestrator.plan import Polling, Source

Workflow: TypeAlias = str | Mapping[str, Any] | Source  # a name, or a definition; a canvas is a dict too


class Keywords(TypedDict, total=False):
    version: str | int | None
    correlation_id: str | int | UUID | None


class AllKeywords(Keywords, total=False):
    workflow: Workflow
    input: Any


class Options(TypedDict, total=False):
    """Those of `apply_async` that a program has reason to pass."""

    countdown: float | None
    eta: datetime | str | None
    expires: float | datetime | str | None
    headers: Mapping[str, Any] | None
    priority: int | None
    queue: Any
    exchange: Any
    routing_key: str | None
    shadow: str | None
    ignore_result: bool
    retry: bool
    retry_policy: Mapping[str, Any] | None
    serializer: str | None
    compression: str | None
    producer: Any
    connection: Any
    add_to_parent: bool
    polling: Polling | None  # for Conductor's API
    start_key: StartKey | None  # likewise


class StartWorkflow(Protocol):
    name: str

    def __call__(self, workflow: Workflow, input: Any = ..., **keywords: Unpack[Keywords]) -> RunResult: ...

    def delay(self, workflow: Workflow, input: Any = ..., **keywords: Unpack[Keywords]) -> RunResult:
        """Record a run, and return its handle."""

    def apply_async(
        self,
        args: Sequence[Any] | None = None,
        kwargs: AllKeywords | None = None,
        task_id: str | int | UUID | None = None,
        **options: Unpack[Options],
    ) -> RunResult:
        """As `delay`, with Celery's options. The same `task_id` never starts twice."""

    def delay_on_commit(self, workflow: Workflow, input: Any = ..., **keywords: Unpack[Keywords]) -> None:
        """In a Django project."""

    def apply_async_on_commit(
        self,
        args: Sequence[Any] | None = None,
        kwargs: AllKeywords | None = None,
        task_id: str | int | UUID | None = None,
        **options: Unpack[Options],
    ) -> None:
        """In a Django project."""

    def s(self, *args: Any, **keywords: Unpack[AllKeywords]) -> Any: ...

    def si(self, *args: Any, **keywords: Unpack[AllKeywords]) -> Any: ...

    def signature(self, args: Sequence[Any] | None = None, *more: Any, **options: Any) -> Any: ...

    def AsyncResult(self, task_id: str | int | UUID) -> RunResult:
        """The handle of a run that exists."""
