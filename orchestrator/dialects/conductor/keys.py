"""The keys of Conductor's that we do not run. Each is refused by name, or cannot change a result."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from orchestrator.dialects.conductor.models import Model
from orchestrator.dialects.dialect import Problems, within
from orchestrator.values import Json

POLICIES = ("maxParallelism", "compete", "failFast", "maxFailures")  # our own

_ABOUT = ("description", "metadata", "tags", "overwriteTags")
_AUDIT = ("ownerEmail", "ownerApp", "createTime", "updateTime", "createdBy", "updatedBy")

# These describe, notify, or tune a Conductor server.
INERT: dict[str, tuple[str, ...]] = {
    "workflow": (
        *_ABOUT,
        *_AUDIT,
        *("workflowStatusListenerEnabled", "workflowStatusListenerSink", "cacheConfig"),
    ),
    "task": (
        *_ABOUT,
        *("joinMode", "joinStatus", "rateLimited", "scriptExpression", "sink", "onStateChange", "cacheConfig"),
    ),
    "task definition": (
        *_ABOUT,
        *_AUDIT,
        *("inputKeys", "outputKeys", "baseType", "isolationGroupId", "executionNameSpace"),
        "taskStatusListenerEnabled",
    ),
    "subWorkflowParam": ("priority", "idempotencyStrategy"),
    "startWorkflow": ("priority", "idempotencyStrategy", "createdBy"),
    "HTTP": ("hedgingConfig", "vipAddress", "appName"),
    "WAIT": ("yield",),
    "HUMAN": ("displayName", "userFormTemplate", "assignments", "autoClaim"),
}

# Of those, the ones whose author expects something to happen outside the run.
_WARNINGS = {
    "cacheConfig": "nothing is cached, so the work is done every time",
    "onStateChange": "no event is published",
    "workflowStatusListenerEnabled": "no event is published",
}

_OF_A_START = {
    "idempotencyKey": "start such a run from a task, with the key as its task_id",
}
REFUSED: dict[str, dict[str, str]] = {
    "task definition": {"runtimeMetadata": "pass ${workflow.secrets.NAME} as an input"},
    "subWorkflowParam": _OF_A_START,
    "startWorkflow": _OF_A_START | {"externalInputPayloadStoragePath": "write the input itself"},
    "HUMAN": {"taskTriggers": "put a START_WORKFLOW before or after the task"},
}

_EXPORTED = ("completed", "complete")  # what some SDKs write from a getter


def refusals(part: str, written: Mapping[str, Json]) -> Iterator[tuple[str, str]]:
    """Each refused key that is set, and why. Exports hold them empty."""
    for key, advice in REFUSED.get(part, {}).items():
        if written.get(key):
            yield key, f"we do not run {key}; {advice}"


def refuse(problems: Problems, part: str, written: Mapping[str, Json], location: str) -> None:
    for key, cause in refusals(part, written):
        problems.add_unless_stored(within(location, [key]), cause)


def check(problems: Problems, part: str, model: Model, location: str) -> None:
    """Conductor ignores unknown keys, so a near miss is a warning. One of our policies is too costly to miss."""
    extra = model.model_extra or {}
    refuse(problems, part, extra, location)
    known = [field.alias or name for name, field in type(model).model_fields.items()]
    for key, value in extra.items():
        at = within(location, [key])
        if key in (*INERT[part], *REFUSED.get(part, ()), *_EXPORTED):
            if value and key in _WARNINGS:
                problems.warnings.append((at, f"has no effect: {_WARNINGS[key]}"))
        elif close := get_close_matches(key, known, n=1, cutoff=0.8):
            cause = f"unknown key; did you mean {close[0]!r}?"
            if close[0] in POLICIES:
                problems.add(at, cause)
            else:
                problems.warnings.append((at, cause))
