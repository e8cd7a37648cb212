"""Records as the SDKs accept them. They refuse an input or an output that is not an object."""

from orchestrator import conductor_shape
from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.values import Json


def as_object(value: Json, key: str) -> dict[str, Json]:
    return value if isinstance(value, dict) else {} if value is None else {key: value}


def task(shaped: dict[str, Json]) -> dict[str, Json]:
    """From a step as `conductor_shape` gives it."""
    given, output = shaped.get("inputData"), shaped.get("outputData")
    return shaped | {"inputData": as_object(given, "input"), "outputData": as_object(output, "result")}


def read_run(run_id: str, *, with_tasks: bool = True) -> dict[str, Json]:
    shaped = conductor_shape.run(records.open_history(current_engine(), run_id).record())
    return shaped | {
        "input": as_object(shaped["input"], "input"),
        "output": as_object(shaped["output"], "result"),
        "tasks": list(map(task, shaped["tasks"])) if with_tasks else [],
    }
