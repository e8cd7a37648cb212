"""A fork/join workflow engine on Celery and Redis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from orchestrator import header_policies
from orchestrator.errors import (
    InvalidDefinition,
    NotFound,
    OrchestratorError,
    Refused,
    StoreUnavailable,
    WorkflowFailed,
)

if TYPE_CHECKING:
    from orchestrator.actions.cancellation import is_cancelled
    from orchestrator.api import register, start_workflow
    from orchestrator.engine.client.result import RunResult
    from orchestrator.installation import install
    from orchestrator.operations import (
        cancel,
        delete,
        failures,
        get_run,
        list_runs,
        list_workflows,
        pause,
        progress,
        resume,
        retry,
        signal,
        unregister,
    )
    from orchestrator.shapes import Run

    app: Any

__all__ = [
    "InvalidDefinition",
    "NotFound",
    "OrchestratorError",
    "Refused",
    "Run",
    "RunResult",
    "StoreUnavailable",
    "WorkflowFailed",
    "app",
    "cancel",
    "delete",
    "failures",
    "get_run",
    "install",
    "is_cancelled",
    "list_runs",
    "list_workflows",
    "pause",
    "progress",
    "register",
    "resume",
    "retry",
    "signal",
    "start_workflow",
    "unregister",
]

_HOMES = {
    "Run": "shapes",
    "RunResult": "engine.client.result",
    "install": "installation",
    "is_cancelled": "actions.cancellation",
    "register": "api",
    "start_workflow": "api",
}

header_policies.keep_from_now_on()

if not TYPE_CHECKING:  # or a type checker would take any name for one of ours

    def __getattr__(name: str) -> Any:
        """Import on first use, so that `orchestrator check` starts quickly and a team's own app is the only one."""
        if name == "app":
            return import_module("orchestrator.ready").ready_app()
        if name in __all__:
            return getattr(import_module(f"orchestrator.{_HOMES.get(name, 'operations')}"), name)
        raise AttributeError(f"module 'orchestrator' has no attribute {name!r}")
