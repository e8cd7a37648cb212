"""A node's output as later nodes see it. That of a node that has not run is NOTHING."""

from orchestrator.dialects.parallelfork import memory
from orchestrator.dialects.parallelfork.node_types import DELAY
from orchestrator.dialects.times import rfc3339
from orchestrator.plan import Scope, StepFacts, StepStatus
from orchestrator.values import NOTHING, Json

PASS_MARK = "__"  # between the id of a node in a loop and the number of its pass


def of_last_node(scope: Scope) -> Json:
    id = memory.last_node(scope)
    output = _seen(id, scope.step(id + scope.suffix)) if id else {}
    return None if output is NOTHING else output


def of(scope: Scope, id: str, *, shared_loops: int, loops: int) -> Json:
    """The output from the current pass of the loops that are also around the reader, and the last of any others."""
    name = id + PASS_MARK.join(scope.suffix.split(PASS_MARK)[: shared_loops + 1])
    if loops == shared_loops:
        return _seen(id, scope.step(name))
    step = scope.step(id)
    return _seen(id, step) if step and step.record().name.startswith(name + PASS_MARK) else NOTHING


def _seen(id: str, step: StepFacts | None) -> Json:
    if step is None or step.status is StepStatus.CANCELED:
        return NOTHING
    output = step.output
    if not (step.status.is_successful or step.status.is_open):
        return {**output, "error": {"message": step.record().reason, "node": id}}
    if step.kind == DELAY and isinstance(output, dict):
        record = step.record()
        began, ended = record.started, record.ended
        return {**output, "resumed_at": rfc3339(ended / 1000), "actual_duration_ms": ended - began}
    return output
