"""The plan that a run goes into when it has failed and has something to undo."""

from dataclasses import dataclass

from orchestrator.plan.forks import Fanout, Fork, Gathered
from orchestrator.plan.nodes import no_input
from orchestrator.plan.workflow import Workflow

UNDO = "undo"  # in place of a digest


@dataclass(kw_only=True, eq=False)
class UndoFork(Fork):
    """The engine gives it its members."""


UNDO_PLAN = Workflow(
    name=UNDO,
    body=UndoFork(
        name=UNDO, kind="UNDO", fanout=lambda *_: Fanout(), gather=lambda *_: Gathered({}), numbered=frozenset()
    ),
    output=no_input,
)
