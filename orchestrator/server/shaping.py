"""Records as the SDKs accept them: inputs and outputs are objects, versions are whole numbers, and a definition is
Conductor's."""

import re
from collections.abc import Iterator

from orchestrator import conductor_shape
from orchestrator.api import current_engine
from orchestrator.dialects import conductor
from orchestrator.dialects.times import rfc3339
from orchestrator.engine import records
from orchestrator.values import Json

Shape = dict[str, Json]

_NUMBER = re.compile(r"\d{1,9}")
_PASSES = re.compile(r"(__\d+)+$")  # what loops add to a reference name


def as_object(value: Json, key: str) -> Shape:
    return value if isinstance(value, dict) else {} if value is None else {key: value}


def as_written(reference: str) -> str:
    return _PASSES.sub("", reference)


def version_number(version: str) -> int:
    """The first number in it, as 2 of 2.1.0."""
    return int(found[0]) if (found := _NUMBER.search(version)) else 1


def as_time(milliseconds: int) -> str | None:
    return rfc3339(milliseconds / 1000) if milliseconds else None


def without_nulls(shaped: Shape) -> Shape:
    return {key: value for key, value in shaped.items() if value is not None}


def definition(name: str, version: str, document: Json) -> Shape:
    """One of another format has no tasks, and has its own document under `metadata`."""
    known = {"name": name, "version": version_number(version), "schemaVersion": 2}
    if not conductor.recognise(document):
        return known | {"tasks": [], "metadata": {"version": version, "document": document}}
    if isinstance(document, list):  # a file of several
        workflows = (without_nulls(one) for one in document if isinstance(one, dict) and "tasks" in one)
        by_name = {(one.get("name"), str(one.get("version", 1))): one for one in workflows}
        document = by_name.get((name, version), {})
    return known | without_nulls(document)


def task(shaped: Shape) -> Shape:
    """From a step as `conductor_shape` gives it."""
    given, output = shaped.get("inputData"), shaped.get("outputData")
    return shaped | {"inputData": as_object(given, "input"), "outputData": as_object(output, "result")}


def read_run(run_id: str, *, with_tasks: bool = True) -> Shape:
    """Without its tasks, a run that is under way is read at a cost that does not grow with its forks."""
    history = records.open_history(current_engine(), run_id)
    record = history.record(records.WIDEST if history.is_live and not with_tasks else None)
    shaped, run = conductor_shape.run(record, with_tasks=with_tasks), record.summary
    whole = definition(run.name, run.version, record.definition)
    written = {one.get("taskReferenceName"): one for one in _tasks_in(whole.get("tasks"))}

    def listed(step: Shape) -> Shape:
        name = step["referenceTaskName"]
        more = {"workflowTask": written.get(name) or written.get(as_written(name))}
        return task(step) | without_nulls(more | {"correlationId": run.correlation_id})

    return shaped | {
        "workflowVersion": version_number(run.version),
        "workflowDefinition": whole,
        "input": as_object(shaped["input"], "input"),
        "output": as_object(shaped["output"], "result"),
        "variables": as_object(shaped["variables"], "variables"),
        "tasks": list(map(listed, shaped["tasks"])),
    }


def _tasks_in(written: Json) -> Iterator[Shape]:
    """At any depth. Masking may have put text in the place of any part."""
    for one in written if isinstance(written, list) else ():
        if isinstance(one, list):
            yield from _tasks_in(one)
        elif isinstance(one, dict) and isinstance(one.get("taskReferenceName"), str):
            yield one
            cases = list(as_object(one.get("decisionCases"), "").values())
            yield from _tasks_in([*cases, one.get("forkTasks"), one.get("defaultCase"), one.get("loopOver")])
