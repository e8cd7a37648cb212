"""BizFirst's node graphs, with ParallelFork and ParallelJoin."""

from collections.abc import Sequence

from orchestrator.dialects.parallelfork import workflow
from orchestrator.plan import Workflow
from orchestrator.values import Json

NAMES = ("parallelfork",)


def recognise(document: Json) -> str | None:
    return NAMES[0] if isinstance(document, dict) and "nodes" in document else None


def contents(name: str, document: Json) -> Sequence[str]:
    return [""]


def build(name: str, document: Json, entry: str) -> Workflow:
    return workflow.build(document)
