"""The Serverless Workflow DSL 1.0, and Zigflow, which gives the same syntax a meaning of its own.

Every file is offered to this module, so it imports a flavour only once it has one to build.
"""

from collections.abc import Sequence

from orchestrator.dialects.serverless.flavours import SPECIFICATION, ZIGFLOW
from orchestrator.plan import Workflow
from orchestrator.values import Json

NAMES = (SPECIFICATION, ZIGFLOW)


def recognise(document: Json) -> str | None:
    if not isinstance(document, dict):
        return None
    header = document.get("document")
    if not isinstance(header, dict):
        return SPECIFICATION if "do" in document else None
    is_zigflow = "workflowType" in header or "taskQueue" in header or header.get("namespace") == "zigflow"
    return ZIGFLOW if is_zigflow else SPECIFICATION


def contents(name: str, document: Json) -> Sequence[str]:
    if name == SPECIFICATION:
        return [""]
    from orchestrator.dialects.serverless.zigflow import lists

    return lists.entries(document)


def build(name: str, document: Json, entry: str) -> Workflow:
    if name == SPECIFICATION:
        from orchestrator.dialects.serverless.specification import workflow as specification

        return specification.build(document)
    from orchestrator.dialects.serverless.zigflow import workflow as zigflow

    return zigflow.build(document, entry)
