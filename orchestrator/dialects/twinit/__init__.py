"""Twinit's workflows: `_taskDefs` of scripts and forks."""

from collections.abc import Sequence

from orchestrator.dialects.twinit import workflow
from orchestrator.plan import Workflow
from orchestrator.values import Json

NAMES = ("twinit",)


def recognise(document: Json) -> str | None:
    return NAMES[0] if isinstance(document, dict) and "_taskDefs" in document else None


def contents(name: str, document: Json) -> Sequence[str]:
    return [""]


def build(name: str, document: Json, entry: str) -> Workflow:
    return workflow.build(document)
