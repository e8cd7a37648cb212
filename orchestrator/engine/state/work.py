"""Which steps do work, and so count in a run's progress and in the metrics."""

from typing import Literal

from orchestrator.plan import Call, Child, Node, StepStatus, Wait


def task_of(node: Node | None) -> str | None:
    """What a step that does work is counted under, which is empty if its input decides. None for any other node."""
    if isinstance(node, Call):
        return node.task or node.kind
    return node.kind if isinstance(node, Child | Wait) and node.name else None


def count_of(status: StepStatus) -> Literal["completed", "failed", "cancelled"]:
    """Where a step that has ended is counted. One that is still open as stored was cancelled with its lane."""
    if status.is_successful:
        return "completed"
    return "cancelled" if status is StepStatus.CANCELED or status.is_open else "failed"
