"""A fork/join workflow engine on Celery and Redis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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
    from orchestrator.installation import install
    from orchestrator.operations import cancel, get_run, list_runs, retry, signal

    app: Any

__all__ = [
    "InvalidDefinition",
    "NotFound",
    "OrchestratorError",
    "Refused",
    "StoreUnavailable",
    "WorkflowFailed",
    "app",
    "cancel",
    "get_run",
    "install",
    "is_cancelled",
    "list_runs",
    "register",
    "retry",
    "signal",
    "start_workflow",
]

_HOMES = {"install": "installation", "is_cancelled": "actions.cancellation", "register": "api", "start_workflow": "api"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `orchestrator check` starts quickly and a team's own app is the only one."""
    if name == "app":
        return import_module("orchestrator.ready").ready_app()
    if name in __all__:
        return getattr(import_module(f"orchestrator.{_HOMES.get(name, 'operations')}"), name)
    raise AttributeError(f"module 'orchestrator' has no attribute {name!r}")
