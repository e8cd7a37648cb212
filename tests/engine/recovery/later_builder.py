"""Included in a worker, this stands for a release whose Conductor builder makes other nodes."""

import os
from dataclasses import replace

from orchestrator.dialects.conductor import workflow
from orchestrator.plan import Sequence

CHANGES = {
    "wrap": lambda body: Sequence(steps=[Sequence(steps=[]), body]),
    "reorder": lambda body: Sequence(steps=body.steps[::-1]),
}


def _build(document, place, *, stock=workflow.build):
    plan = stock(document, place)
    for node in plan.nodes.values():
        node.following = None
    return replace(plan, body=CHANGES[os.environ["TEST_BUILDER"]](plan.body))


workflow.build = _build
